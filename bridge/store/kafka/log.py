"""Offsets of topics. An end counts open transactions, so that none can hide what follows it."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, aclosing

from aiokafka.consumer.fetcher import READ_COMMITTED, READ_UNCOMMITTED, UNKNOWN_OFFSET
from aiokafka.protocol.offset import OffsetRequest, OffsetResetStrategy

from bridge.store.kafka.brokers import Address, Brokers, by_leader, persist
from bridge.store.kafka.failures import check
from bridge.store.kafka.lookup import SharedLookup
from bridge.store.kafka.reader import KafkaReader, chunks_of, fetch_request
from bridge.store.seam import Chunk, Extent, Partition, PositionLost, Reader

_NOT_A_REPLICA = -1


class KafkaLog:
    def __init__(self, brokers: Brokers) -> None:
        self._brokers = brokers
        self._leaders: dict[Partition, Address] = {}  # as `fetch` last found them
        self._extents = SharedLookup(self._look_up_extents)

    async def extents(self, topic: str) -> Mapping[Partition, Extent]:
        return await self._extents(topic)

    async def offsets_at(self, topic: str, time: float) -> Mapping[Partition, int]:
        # The ends come first, or a record published between the two questions would be skipped.
        ends, found = await self._offsets(
            topic, OffsetResetStrategy.LATEST, max(0, int(time * 1000))
        )
        return {p: ends[p] if offset == UNKNOWN_OFFSET else offset for p, offset in found.items()}

    def reader(self, positions: Mapping[Partition, int]) -> AbstractAsyncContextManager[Reader]:
        return aclosing(KafkaReader(self._brokers, positions))

    async def fetch(self, partition: Partition, position: int, sought: bytes = b"") -> Chunk:
        async def attempt() -> Chunk:
            leader = self._leaders.pop(partition, None) or await self._leader_of(partition)
            answer = await self._brokers.send(leader, fetch_request({partition: position}, 0))
            chunks = chunks_of(answer, {partition: position}, sought)
            self._leaders[partition] = leader
            return chunks[0] if chunks else Chunk(partition, [], position)

        return await persist(f"read {partition.topic}", attempt)

    async def open_transactions(self, topic: str) -> Mapping[Partition, int]:
        async def attempt() -> dict[Partition, int]:
            leaders = by_leader(await self._brokers.placements(topic))
            ends = await self._ask(leaders, topic, OffsetResetStrategy.LATEST)
            stable = await self._ask(leaders, topic, OffsetResetStrategy.LATEST, READ_COMMITTED)
            return {partition: at for partition, at in stable.items() if at < ends[partition]}

        return await persist(f"read the offsets of {topic}", attempt)

    async def _leader_of(self, partition: Partition) -> Address:
        placements = await self._brokers.placements(partition.topic)
        if partition not in placements:
            raise PositionLost(partition)
        return next(iter(by_leader({partition: placements[partition]})))

    async def _look_up_extents(self, topic: str) -> Mapping[Partition, Extent]:
        firsts, ends = await self._offsets(
            topic, OffsetResetStrategy.EARLIEST, OffsetResetStrategy.LATEST
        )
        return {partition: Extent(firsts[partition], ends[partition]) for partition in sorted(ends)}

    async def _offsets(self, topic: str, *times: int) -> list[dict[Partition, int]]:
        """The offsets of all partitions for each of `times`, asked in that order."""

        async def attempt() -> list[dict[Partition, int]]:
            leaders = by_leader(await self._brokers.placements(topic))
            return [await self._ask(leaders, topic, time) for time in times]

        return await persist(f"read the offsets of {topic}", attempt)

    async def _ask(
        self,
        leaders: Mapping[Address, list[Partition]],
        topic: str,
        time: int,
        isolation: int = READ_UNCOMMITTED,
    ) -> dict[Partition, int]:
        offsets = {}
        for leader, partitions in leaders.items():
            wanted = [(topic, [(partition.number, time) for partition in partitions])]
            request = OffsetRequest(_NOT_A_REPLICA, isolation, wanted)
            [(_, rows)] = (await self._brokers.send(leader, request)).topics
            for number, code, _, offset in rows:
                check(code, topic)
                offsets[Partition(topic, number)] = offset
        return offsets
