"""One transactional writer. It commits only what the brokers took, and never outlives an error."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, closing

from aiokafka import errors
from aiokafka.producer.message_accumulator import BatchBuilder

from bridge.events import Record
from bridge.store.kafka.batches import pack
from bridge.store.kafka.brokers import Brokers
from bridge.store.kafka.failures import bounded
from bridge.store.kafka.workarounds import Producer
from bridge.store.seam import Partition, Refused, Shard, Topic, Unavailable

_BATCH_BYTES = 2**20  # a reader gets whole batches, however much a topic allows

Describe = Callable[[str], Awaitable[Topic]]


class KafkaShard:
    def __init__(self, transactional_id: str, producer: Producer, describe: Describe) -> None:
        self._id = transactional_id
        self._producer = producer
        self._describe = describe
        self._limits: dict[Partition, int] = {}
        self._usable = True

    async def commit(self, records: Mapping[Partition, Sequence[Record]]) -> None:
        if not self._usable:
            raise Unavailable(f"an earlier commit of {self._id} did not end well: open it again")
        self._usable = False
        try:
            async with bounded(f"commit as {self._id}"):
                await self._transact(records)
        except BaseException:
            await self._producer.discard()  # or it would go on retrying in the background
            raise
        self._usable = True

    async def _transact(self, records: Mapping[Partition, Sequence[Record]]) -> None:
        producer = self._producer
        # All that can wait or be refused comes first: an open transaction holds readers back.
        batches = [
            (partition, batch)
            for partition, some in records.items()
            if some
            for batch in await self._pack(partition, some)
        ]
        receipts = []
        try:
            await producer.begin_transaction()
            for (topic, number), batch in batches:
                receipts.append(await producer.send_batch(batch, topic, partition=number))
            # aiokafka commits even if a batch was rejected. Only its receipt tells.
            for receipt in receipts:
                await receipt
            await producer.commit_transaction()
        except Exception as error:
            raise producer.cause_of(error) from None
        finally:
            for receipt in receipts:
                receipt.cancel()  # also keeps asyncio from logging a failure that nobody awaited

    async def _pack(self, partition: Partition, records: Sequence[Record]) -> list[BatchBuilder]:
        limit = self._limits.get(partition) or await self._learn_limit(partition)
        batches = list(pack(records, min(limit, _BATCH_BYTES), int(time.time() * 1000)))
        if (largest := max(batch.size() for batch in batches)) > limit:
            raise Refused(
                f"a record of {largest} bytes is too large for {partition.topic}, which takes "
                f"{limit}: raise the topic's max.message.bytes"
            )
        return batches

    async def _learn_limit(self, partition: Partition) -> int:
        topic = await self._describe(partition.topic)
        if partition.number not in range(topic.partitions):
            raise Refused(
                f"the topic {partition.topic} has no partition {partition.number}: "
                "restore the number of partitions that it had"
            )
        await self._producer.locate(partition)
        self._limits[partition] = topic.max_record_bytes
        return topic.max_record_bytes


@asynccontextmanager
async def open_writer(
    brokers: Brokers, transactional_id: str, describe: Describe
) -> AsyncIterator[Shard]:
    """Fences whoever wrote under this ID before, and waits until their transaction is settled."""
    producer = Producer(
        transactional_id,
        bootstrap_servers=list(brokers.bootstrap_servers),
        **brokers.security.options(),
    )
    try:
        async with bounded(f"open {transactional_id}"):
            try:
                await producer.start()
            except errors.KafkaConnectionError:
                with closing(brokers.apart()) as probe:
                    await probe.count()  # raises the cause, which aiokafka only logs
                raise
        yield KafkaShard(transactional_id, producer, describe)
    finally:
        await producer.discard()
