"""The topics and rights that a configuration needs, for creating, verifying and printing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from bridge.config import KafkaConfig
from bridge.topics import OwnTopics

SAFE_REPLICAS = 3

# Opening a shard reads all that the cleaner has left, and it never touches the newest segment.
_QUICK_COMPACTION = {
    "segment.bytes": str(16 * 2**20),
    "segment.ms": "3600000",
    "min.cleanable.dirty.ratio": "0.2",
    "delete.retention.ms": "3600000",  # also how long transaction markers stay
}
_SMALL_SEGMENTS = {"segment.bytes": str(2**20)}  # every replica reads the status as it starts


@dataclass(frozen=True)
class PlannedTopic:
    name: str
    partitions: int
    replication_factor: int
    settings: Mapping[str, str]

    @property
    def compacted(self) -> bool:
        return self.settings["cleanup.policy"] == "compact"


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


def shard_id_prefix(name: str) -> str:
    """With a shard's number appended, its transactional ID."""
    return f"{name}.shard-"


def commands_id(name: str) -> str:
    """The transactional ID under which replicas take turns to post commands."""
    return f"{name}.commands"


def layout_id(name: str) -> str:
    """The transactional ID under which the layout is written."""
    return f"{name}.layout"


def plan_topic(name: str, config: KafkaConfig, topic: str, brokers: int) -> PlannedTopic:
    """A topic that is not one of the gateway's own is for events."""
    own = OwnTopics(name)
    replicas = config.replication_factor or min(SAFE_REPLICAS, brokers)
    settings = {
        "cleanup.policy": "compact" if topic in own.compacted else "delete",
        "min.insync.replicas": "2" if replicas >= SAFE_REPLICAS else "1",
        "unclean.leader.election.enable": "false",
    }
    if topic == own.state:
        return PlannedTopic(topic, config.shards, replicas, settings | _QUICK_COMPACTION)
    if topic == own.status:
        return PlannedTopic(topic, 1, replicas, settings | _QUICK_COMPACTION | _SMALL_SEGMENTS)
    partitions = 1 if topic in own.reserved else config.partitions
    return PlannedTopic(topic, partitions, replicas, settings)


def plan(
    name: str, config: KafkaConfig, event_topics: Iterable[str], brokers: int = SAFE_REPLICAS
) -> ClusterPlan:
    topics = dict.fromkeys([*OwnTopics(name).always, *sorted(event_topics)])
    operations = ("Read", "Write", "DescribeConfigs", *(["Create"] if config.create_topics else []))
    return ClusterPlan(
        topics=tuple(plan_topic(name, config, topic, brokers) for topic in topics),
        acls=(
            *(Acl("topic", topic, "literal", operations) for topic in topics),
            Acl("group", name, "literal", ("Read",)),
            Acl("transactionalId", shard_id_prefix(name), "prefix", ("Write",)),
            Acl("transactionalId", layout_id(name), "literal", ("Write",)),
            Acl("transactionalId", commands_id(name), "literal", ("Write",)),
        ),
    )
