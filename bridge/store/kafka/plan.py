"""The topics and rights that a configuration needs, for creating, verifying and printing."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, replace
from typing import Literal

from bridge.config import KafkaConfig
from bridge.topics import OwnTopics

SAFE_REPLICAS = 3
ESSENTIAL = "cleanup.policy"  # the one setting without which the gateway does not use a topic

_HOUR_MS = 3_600_000
_DAY_MS = 24 * _HOUR_MS
# Kafka never cleans a topic's newest segment. Confluent Cloud refuses a smaller size than this.
_SHORT_SEGMENTS = {"segment.bytes": 50 * 2**20, "segment.ms": 4 * _HOUR_MS}
# These topics are read whole. The setting also says how long transaction markers stay.
_QUICK_COMPACTION = _SHORT_SEGMENTS | {"delete.retention.ms": _HOUR_MS}
# For topics with notes' text. MSK's Express brokers refuse a shorter lag.
_BOUNDED_COMPACTION = {"max.compaction.lag.ms": 7 * _DAY_MS, "delete.retention.ms": _DAY_MS}
_AUDIT_MS = 90 * _DAY_MS

_EVERY_SERVICE = frozenset({ESSENTIAL, "retention.ms"})
_CLEANING = frozenset(_BOUNDED_COMPACTION)
SERVICES: Mapping[str, Set[str] | None] = {
    "aiven": None,
    "confluent-cloud": _EVERY_SERVICE | _CLEANING | {"min.insync.replicas", *_SHORT_SEGMENTS},
    "msk": None,
    "msk-express": _EVERY_SERVICE | _CLEANING,
    "msk-serverless": _EVERY_SERVICE,
    "redpanda": _EVERY_SERVICE | _CLEANING | {*_SHORT_SEGMENTS},
}
"""Which of the planned settings each service lets its users set. None stands for all of them."""


@dataclass(frozen=True)
class PlannedTopic:
    name: str
    partitions: int
    replication_factor: int
    settings: Mapping[str, str]
    optional: bool = False  # the gateway runs without it

    @property
    def compacted(self) -> bool:
        return self.settings[ESSENTIAL] == "compact"

    def with_only(self, keys: Set[str]) -> "PlannedTopic":
        return replace(self, settings={k: v for k, v in self.settings.items() if k in keys})


@dataclass(frozen=True)
class Acl:
    """Operations to allow, spelled as Kafka and Strimzi do. Read and Write imply Describe."""

    resource: Literal["topic", "group", "transactionalId"]
    name: str
    pattern: Literal["literal", "prefix"]
    operations: tuple[str, ...]


@dataclass(frozen=True)
class ClusterPlan:
    topics: tuple[PlannedTopic, ...]
    acls: tuple[Acl, ...]

    def on(self, service: str) -> "ClusterPlan":
        """Without the settings that one of `SERVICES` keeps to itself."""
        keys = SERVICES[service]
        return replace(self, topics=tuple(t.with_only(keys) if keys else t for t in self.topics))


def shard_id_prefix(name: str) -> str:
    """With a shard's number appended, its transactional ID."""
    return f"{name}.shard-"


def commands_id(name: str) -> str:
    """The transactional ID under which replicas take turns to post commands."""
    return f"{name}.commands"


def layout_id(name: str) -> str:
    """The transactional ID under which the layout is written."""
    return f"{name}.layout"


def plan_topic(
    name: str, config: KafkaConfig, topic: str, brokers: int, history: float | None = None
) -> PlannedTopic:
    """A topic that is not one of the gateway's own is for events. `history` is in seconds."""
    own = OwnTopics(name)
    replicas = config.replication_factor or min(SAFE_REPLICAS, brokers)
    history_ms = {"retention.ms": round(history * 1000)} if history else {}
    further = {
        own.state: _QUICK_COMPACTION,
        own.status: _QUICK_COMPACTION,
        own.commands: {"retention.ms": _AUDIT_MS},
        own.notes: _BOUNDED_COMPACTION,
        own.content: _BOUNDED_COMPACTION,
        own.history: history_ms | _SHORT_SEGMENTS,
    }
    settings = {
        ESSENTIAL: "compact" if topic in own.compacted else "delete",
        "min.insync.replicas": "2" if replicas >= SAFE_REPLICAS else "1",
        "unclean.leader.election.enable": "false",
        **{key: str(value) for key, value in further.get(topic, {}).items()},
    }
    own_partitions = config.shards if topic == own.state else 1
    partitions = own_partitions if topic in own.reserved else config.partitions
    return PlannedTopic(topic, partitions, replicas, settings, optional=topic == own.history)


def plan(
    name: str,
    config: KafkaConfig,
    event_topics: Iterable[str],
    brokers: int = SAFE_REPLICAS,
    history: float | None = None,
) -> ClusterPlan:
    own = OwnTopics(name)
    topics = dict.fromkeys([*own.always, *sorted(event_topics), *[own.history] * bool(history)])
    operations = ("Read", "Write", "DescribeConfigs", *(["Create"] if config.create_topics else []))
    return ClusterPlan(
        topics=tuple(plan_topic(name, config, topic, brokers, history) for topic in topics),
        acls=(
            *(Acl("topic", topic, "literal", operations) for topic in topics),
            Acl("group", name, "literal", ("Read",)),
            Acl("transactionalId", shard_id_prefix(name), "prefix", ("Write",)),
            Acl("transactionalId", layout_id(name), "literal", ("Write",)),
            Acl("transactionalId", commands_id(name), "literal", ("Write",)),
        ),
    )
