"""The store on Kafka. No topic is written to before its settings have been verified."""

import asyncio
import random
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial

import structlog
from aiokafka import errors

from bridge.config import KafkaConfig
from bridge.events import Record
from bridge.store.kafka.admin import create_topic, describe_topic, topic_ids
from bridge.store.kafka.brokers import Brokers, persist
from bridge.store.kafka.coordinator import Coordinator, has_members
from bridge.store.kafka.layout import settle_layout
from bridge.store.kafka.log import KafkaLog
from bridge.store.kafka.lookup import SharedLookup
from bridge.store.kafka.ownership import KafkaOwnership
from bridge.store.kafka.plan import commands_id, layout_id, plan_topic, shard_id_prefix
from bridge.store.kafka.rules import Finding, judge, left_out, without_history
from bridge.store.kafka.security import Security
from bridge.store.kafka.shard import open_writer
from bridge.store.seam import Entry, Fenced, Log, Ownership, Partition, Refused, Shard, Topic
from bridge.topics import OwnTopics

_POST_TRIES = 8

logger = structlog.get_logger()


class KafkaStore:
    shard_count: int
    created_at: float
    secret: bytes

    def __init__(self, name: str, config: KafkaConfig, history: float | None) -> None:
        self._name = name
        self._config = config
        self._history = history
        self._brokers = Brokers(config.bootstrap_servers, Security(config))
        self._topics: dict[str, Topic] = {}
        self._look_up = SharedLookup(self._recall)
        self._look_up_again = SharedLookup(self._remember)
        self._posting = asyncio.Lock()
        self._warned: set[Finding] = set()
        self.log: Log = KafkaLog(self._brokers)

    async def aclose(self) -> None:
        self._brokers.close()

    async def prepare(self) -> None:
        self._topics = {}
        own = OwnTopics(self._name)
        topics = {name: await self.topic(name) for name in own.always}
        writer = partial(self._open_writer, layout_id(self._name))
        layout = await settle_layout(self.log, own.state, topics[own.state].partitions, writer)
        self.shard_count, self.created_at = layout.shards, layout.created_at
        self.secret = layout.secret

    async def topic(self, name: str, *, fresh: bool = False) -> Topic:
        if fresh:
            return await self._look_up_again(name)
        return self._topics.get(name) or await self._look_up(name)

    async def topic_ids(self, names: Collection[str]) -> dict[str, str]:
        return await persist("look the topics up", partial(topic_ids, self._brokers, names))

    async def erase(self, unwanted: Callable[[str, Entry], bool]) -> bool:
        """Kafka removes such records only by their age."""
        return False

    async def is_in_use(self) -> bool:
        ask = partial(has_members, self._brokers, self._name)
        return await persist(f"look at the group {self._name}", ask)

    async def post(self, partition: Partition, record: Record) -> None:
        """Replicas that post at the same moment fence each other, and try again."""
        async with self._posting:
            for tries_left in reversed(range(_POST_TRIES)):
                try:
                    async with self._open_writer(commands_id(self._name)) as writer:
                        await writer.commit({partition: [record]})
                    return
                except Fenced:
                    if not tries_left:
                        raise
                    await asyncio.sleep(random.uniform(0, 0.3))

    def ownership(self, replica: str) -> Ownership:
        coordinator = Coordinator(self._brokers, self._name, replica)
        return KafkaOwnership(coordinator, lambda: self.shard_count, self.created_at)

    def keep(self, holder: str, positions: Mapping[Partition, int] | None) -> None:
        """The brokers apply a topic's retention whoever has read it."""

    def open_shard(self, number: int) -> AbstractAsyncContextManager[Shard]:
        return self._open_writer(f"{shard_id_prefix(self._name)}{number}")

    def _open_writer(self, transactional_id: str) -> AbstractAsyncContextManager[Shard]:
        return open_writer(self._brokers, transactional_id, self.topic, self._config.compression)

    async def _recall(self, name: str) -> Topic:
        return self._topics.get(name) or await self._remember(name)

    async def _remember(self, name: str) -> Topic:
        topics = self._topics  # a lookup that `prepare` overtakes must not fill the new cache
        try:
            topics[name] = await persist(f"prepare the topic {name}", partial(self._ensure, name))
        except Refused as error:
            if name == OwnTopics(self._name).history:
                raise Refused(without_history(str(error))) from None
            raise
        return topics[name]

    async def _ensure(self, name: str) -> Topic:
        size = await self._brokers.size()
        planned = plan_topic(self._name, self._config, name, size, self._history)
        found = await describe_topic(self._brokers, name)
        if found is None and self._config.create_topics:
            if refusals := await create_topic(self._brokers, planned):
                self._warn(left_out(name, refusals))
            found = await describe_topic(self._brokers, name)
            if found is None:
                raise errors.UnknownTopicOrPartitionError("the brokers do not know it yet")
        for finding in judge(planned, found):
            if finding.level == "error":
                raise Refused(finding.message)
            self._warn(finding)
        assert found, "a missing topic is an error"
        if (topic_id := (await topic_ids(self._brokers, [name])).get(name)) is None:
            raise errors.UnknownTopicOrPartitionError("it has just been deleted")
        return Topic(found.partitions, found.max_batch_bytes, topic_id, found.retention)

    def _warn(self, finding: Finding) -> None:
        if finding not in self._warned:
            self._warned.add(finding)
            logger.warning(finding.message)
