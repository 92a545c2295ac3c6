"""Reads committed records. A position moves only in the step that hands its entries over.

Each leader has at most one fetch under way, and only `read` starts one. So a caller that stops
reading holds one answer per broker, and a cancelled `read` finds its answer the next time.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from aiokafka import errors
from aiokafka.consumer.fetcher import READ_COMMITTED
from aiokafka.protocol.fetch import FetchRequest

from bridge.store.kafka import failures
from bridge.store.kafka.brokers import Address, Brokers, by_leader, persist
from bridge.store.kafka.committed import unpack
from bridge.store.seam import Chunk, Partition, PositionLost

_PARTITION_BYTES = 2**20
_FETCH_BYTES = 8 * 2**20
_LONG_POLL_MS = 5000  # well within the time that a request may take


class KafkaReader:
    def __init__(self, brokers: Brokers, positions: Mapping[Partition, int]) -> None:
        self.was_interrupted = False
        self._brokers = brokers
        self._pollers = brokers.apart()
        self._positions = dict(positions)
        self._topics = sorted({partition.topic for partition in positions})
        self._doing = f"read {', '.join(self._topics)}"
        self._leaders: dict[Address, list[Partition]] = {}
        # Fetches outlive a call of `read`, so `aclose` ends them where a TaskGroup would.
        self._fetches: dict[Address, asyncio.Task[Any]] = {}
        self._failing_since: dict[Partition, float] = {}

    async def read(self, wait: float) -> Sequence[Chunk]:
        until = time.monotonic() + wait
        if not self._positions:
            await asyncio.sleep(wait)
            return []
        while True:
            if not self._leaders:
                self._leaders = await persist(self._doing, self._find_leaders)
            for leader in self._leaders.keys() - self._fetches.keys():
                self._fetches[leader] = asyncio.create_task(self._fetch(leader), name="kafka-fetch")
            await asyncio.wait(
                self._fetches.values(),
                timeout=max(0, until - time.monotonic()),
                return_when=asyncio.FIRST_COMPLETED,
            )
            # The oldest fetch goes first, so that no busy broker starves another.
            if answered := next((a for a, fetch in self._fetches.items() if fetch.done()), None):
                try:
                    if chunks := self._take(answered):
                        return chunks
                except Exception as error:
                    await self._recover(self._leaders[answered], error)
            if time.monotonic() >= until:
                return []

    async def aclose(self) -> None:
        fetches, self._fetches, self._leaders = self._fetches.values(), {}, {}
        for fetch in fetches:
            fetch.cancel()
        self._pollers.close()
        await asyncio.gather(*fetches, return_exceptions=True)

    async def _find_leaders(self) -> dict[Address, list[Partition]]:
        placements = {}
        for topic in self._topics:
            placements.update(await self._brokers.placements(topic))
        if gone := self._positions.keys() - placements.keys():
            raise PositionLost(min(gone))
        return by_leader({partition: placements[partition] for partition in self._positions})

    async def _fetch(self, leader: Address) -> Any:
        partitions = self._leaders[leader]
        # Take turns at the front: only there is a batch above the limits certain to be returned.
        partitions.append(partitions.pop(0))
        positions = {partition: self._positions[partition] for partition in partitions}
        return await self._pollers.send(leader, fetch_request(positions, _LONG_POLL_MS))

    def _take(self, leader: Address) -> list[Chunk]:
        """All of a finished fetch, or on any error none of it."""
        chunks = chunks_of(self._fetches.pop(leader).result(), self._positions)
        self._positions.update((chunk.partition, chunk.position) for chunk in chunks)
        if self._failing_since:
            for partition in self._leaders[leader]:
                self._failing_since.pop(partition, None)
        return chunks

    async def _recover(self, partitions: list[Partition], error: Exception) -> None:
        """Start over with fresh leaders, unless that cannot help or has not helped for too long."""
        self.was_interrupted, now = True, time.monotonic()
        since = min([self._failing_since.setdefault(partition, now) for partition in partitions])
        await self.aclose()
        if not failures.is_transient(error) or now - since > failures.DEADLINE_SECONDS:
            raise failures.translate(error, self._doing)
        await asyncio.sleep(failures.RETRY_SECONDS)


def fetch_request(positions: Mapping[Partition, int], wait_ms: int) -> FetchRequest:
    wanted = defaultdict(list)
    for (topic, number), position in positions.items():
        wanted[topic].append((number, position, _PARTITION_BYTES))
    return FetchRequest(wait_ms, 1, _FETCH_BYTES, READ_COMMITTED, [*wanted.items()])


def chunks_of(answer: Any, positions: Mapping[Partition, int], sought: bytes = b"") -> list[Chunk]:
    """Those that move a position."""
    failures.check(answer.error_code)
    chunks = []
    for topic, rows in answer.topics:
        for number, code, _end, _stable, _first, aborted, *_, data in rows:
            partition = Partition(topic, number)
            if code == errors.OffsetOutOfRangeError.errno:
                raise PositionLost(partition)
            failures.check(code, topic)
            if data:
                chunk = unpack(partition, positions[partition], data, aborted, sought)
                if chunk.position > positions[partition]:
                    chunks.append(chunk)
    return chunks
