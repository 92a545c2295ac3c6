"""Judges a topic against its plan. What loses data by itself is an error, a risk is a warning."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from bridge.store.kafka.plan import ESSENTIAL, PlannedTopic

_USUAL_BATCH_BYTES = 1_000_000  # a little under the default of every known service
_NO_LIMIT_MS = 2**53  # brokers report "never" as the largest number that they have


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "error"]
    message: str  # names the remedy, unless all is well


@dataclass(frozen=True)
class FoundTopic:
    """Services report only some of Kafka's settings, so any of them may be missing."""

    partitions: int
    replication_factor: int
    settings: Mapping[str, str]

    @property
    def max_batch_bytes(self) -> int:
        """A batch must also fit in a segment."""
        limit = self.number("max.message.bytes") or _USUAL_BATCH_BYTES
        return min(limit, self.number("segment.bytes") or limit)

    @property
    def retention(self) -> float:
        """For how many seconds a record stays; in a compacted topic, one that was replaced."""
        compacted = "compact" in self.settings.get(ESSENTIAL, "")
        limit = self.number("max.compaction.lag.ms" if compacted else "retention.ms")
        return limit / 1000 if limit and limit < _NO_LIMIT_MS else math.inf

    def number(self, key: str) -> int | None:
        """None if it is missing, or is not a count."""
        value = self.settings.get(key, "")
        return int(value) if value.isdecimal() else None


def left_out(topic: str, refusals: Mapping[str, str]) -> Finding:
    """`refusals` has the cluster's reason for each setting that it refused."""
    return Finding(
        "warning",
        f"the cluster refuses {', '.join(refusals)} for the topic {topic} "
        f"({next(iter(refusals.values()))}): the gateway goes on with the cluster's defaults",
    )


def without_history(cause: str) -> str:
    return f"no history of deliveries is kept, because {cause}. To do without, set `history: off`"


def judge(planned: PlannedTopic, found: FoundTopic | None) -> Iterator[Finding]:
    """What is wrong with the topic, errors first."""
    if found is None:
        yield Finding(
            "error",
            f"the topic {planned.name} does not exist: create it as `threadpage-bridge kafka plan` "
            "shows, or set kafka.create_topics to true",
        )
        return
    yield from _judge_policy(planned, found)
    for risk in (*_replication_risks(planned, found), *_retention_risks(planned, found)):
        yield Finding("warning", risk)


def _judge_policy(planned: PlannedTopic, found: FoundTopic) -> Iterator[Finding]:
    topic, wanted = f"the topic {planned.name}", planned.settings[ESSENTIAL]
    if (policy := found.settings.get(ESSENTIAL)) is None:
        yield Finding(
            "warning",
            f"the cluster does not report the cleanup.policy of {topic}: "
            f"make sure that it is {wanted}, or data will be lost",
        )
        return
    policies = {part.strip().lower() for part in policy.split(",")}
    if policies != {"compact"} if planned.compacted else "compact" in policies:
        harm = (
            "it must be compacted and never expire" if planned.compacted else "events would vanish"
        )
        yield Finding(
            "error", f"{topic} has cleanup.policy={policy}, but {harm}: set cleanup.policy={wanted}"
        )


def _replication_risks(planned: PlannedTopic, found: FoundTopic) -> Iterator[str]:
    topic, wanted = f"the topic {planned.name}", int(planned.settings["min.insync.replicas"])
    if found.replication_factor < planned.replication_factor:
        yield (
            f"{topic} has a replication factor of {found.replication_factor}: "
            f"raise it to {planned.replication_factor}, so that it survives the loss of a broker"
        )
    elif (in_sync := found.number("min.insync.replicas")) is None:
        yield (
            "the cluster does not report min.insync.replicas: make sure that it stores a commit on "
            "more than one broker. Redpanda does so without this setting"
        )
    elif in_sync < wanted:
        yield (
            f"{topic} accepts commits that only one broker holds: set min.insync.replicas={wanted}"
        )
    if found.settings.get("unclean.leader.election.enable") == "true":
        yield (
            f"{topic} can lose commits to a leader that is behind: "
            "set unclean.leader.election.enable=false"
        )


def _retention_risks(planned: PlannedTopic, found: FoundTopic) -> Iterator[str]:
    topic = f"the topic {planned.name}"
    if (lag := planned.settings.get("max.compaction.lag.ms")) and found.retention == math.inf:
        yield (
            f"{topic} may keep the old text of edited and removed notes for good: "
            f"set max.compaction.lag.ms={lag}, if the cluster allows it"
        )
    wanted = planned.settings.get("retention.ms")
    if planned.optional and wanted and found.settings.get("retention.ms", wanted) != wanted:
        yield (
            f"{topic} has retention.ms={found.settings['retention.ms']}, which is not what "
            f"`history` says: set retention.ms={wanted}"
        )
