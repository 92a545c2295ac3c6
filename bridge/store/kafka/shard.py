"""One transactional writer. It commits only what the brokers took, and never outlives an error."""

import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, closing, suppress
from typing import Protocol

from bridge.events import Record
from bridge.store.kafka.batches import Batch, encode
from bridge.store.kafka.brokers import Brokers
from bridge.store.kafka.producer import Producer
from bridge.store.seam import Partition, Refused, Shard, Throttle, Topic, Unavailable

_BATCH_BYTES = 2**20  # a reader gets whole batches, however much a topic allows


class Describe(Protocol):
    async def __call__(self, name: str, *, fresh: bool = False) -> Topic: ...


class KafkaShard:
    def __init__(self, producer: Producer, describe: Describe, compression: str) -> None:
        self._producer = producer
        self._describe = describe
        self._compression = compression
        self._usable = True

    async def commit(self, records: Mapping[Partition, Sequence[Record]]) -> Throttle | None:
        producer = self._producer
        if not self._usable:
            raise Unavailable(f"an earlier commit of {producer.id} did not end well: open it again")
        self._usable = False
        try:
            # All that can wait or be refused comes first: an open transaction holds readers back.
            if batches := {p: await self._pack(p, some) for p, some in records.items() if some}:
                await producer.commit(batches)
        except BaseException:
            producer.close()  # or what lies in a socket's buffer would still be sent
            raise
        self._usable = True
        return producer.quota.throttle(time.monotonic())

    async def _pack(self, partition: Partition, records: Sequence[Record]) -> list[Batch]:
        topic = await self._describe(partition.topic)
        with suppress(Refused):
            return self._pack_within(topic, partition, records)
        # An operator may have raised the topic's limits since they were looked up.
        topic = await self._describe(partition.topic, fresh=True)
        return self._pack_within(topic, partition, records)

    def _pack_within(
        self, topic: Topic, partition: Partition, records: Sequence[Record]
    ) -> list[Batch]:
        if partition.number not in range(topic.partitions):
            raise Refused(
                f"the topic {partition.topic} has no partition {partition.number}: "
                "restore the number of partitions that it had"
            )
        limit, now_ms = topic.max_record_bytes, int(time.time() * 1000)
        batches = list(encode(records, min(limit, _BATCH_BYTES), now_ms, self._compression))
        if (largest := max([batch.size for batch in batches])) > limit:
            raise Refused(
                f"a record of {largest} bytes is too large for {partition.topic}, which takes "
                f"{limit}: raise the topic's max.message.bytes"
            )
        return batches


@asynccontextmanager
async def open_writer(
    brokers: Brokers, transactional_id: str, describe: Describe, compression: str
) -> AsyncIterator[Shard]:
    """Fences whoever wrote under this ID before, and waits until their transaction is settled."""
    with closing(Producer(brokers, transactional_id)) as producer:
        await producer.open()
        yield KafkaShard(producer, describe, compression)
