"""Judges a topic against its plan. What loses data by itself is an error, a risk is a warning."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from bridge.store.kafka.plan import PlannedTopic


@dataclass(frozen=True)
class Finding:
    level: Literal["ok", "warning", "error"]
    message: str  # names the remedy, unless all is well


@dataclass(frozen=True)
class FoundTopic:
    partitions: int
    replication_factor: int
    settings: Mapping[str, str]

    @property
    def max_batch_bytes(self) -> int:
        """A batch must also fit in a segment. Some hosted clusters do not tell their size."""
        limit = self.settings["max.message.bytes"]
        return min(int(limit), int(self.settings.get("segment.bytes", limit)))


def judge(planned: PlannedTopic, found: FoundTopic | None) -> Iterator[Finding]:
    """What is wrong with the topic, errors first."""
    topic = f"the topic {planned.name}"
    if found is None:
        yield Finding(
            "error",
            f"{topic} does not exist: create it as `threadpage-bridge kafka plan` shows, "
            "or set kafka.create_topics to true",
        )
        return

    policy, wanted = found.settings["cleanup.policy"], planned.settings["cleanup.policy"]
    policies = {part.strip() for part in policy.split(",")}
    if policies != {"compact"} if planned.compacted else "compact" in policies:
        harm = (
            "it must be compacted and never expire" if planned.compacted else "events would vanish"
        )
        yield Finding(
            "error", f"{topic} has cleanup.policy={policy}, but {harm}: set cleanup.policy={wanted}"
        )

    in_sync = planned.settings["min.insync.replicas"]
    if found.replication_factor < planned.replication_factor:
        yield Finding(
            "warning",
            f"{topic} has a replication factor of {found.replication_factor}: "
            f"raise it to {planned.replication_factor}, so that it survives the loss of a broker",
        )
    elif int(found.settings["min.insync.replicas"]) < int(in_sync):
        yield Finding(
            "warning",
            f"{topic} accepts commits that only one broker holds: "
            f"set min.insync.replicas={in_sync}",
        )
    if found.settings.get("unclean.leader.election.enable") == "true":
        yield Finding(
            "warning",
            f"{topic} can lose commits to a leader that is behind: "
            "set unclean.leader.election.enable=false",
        )
