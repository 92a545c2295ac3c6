"""Reads whole topics for a command that shows them."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import aclosing, suppress

from bridge.store.scan import scan
from bridge.store.seam import Chunk, Entry, Extent, Log, Partition, Unavailable

AWAIT_TOPIC_SECONDS = 0.25
NEW_PARTITION_SECONDS = 5.0


class Follower:
    """Hands each entry of some topics to `receive` once. A new partition is read from its start."""

    def __init__(
        self,
        log: Log,
        topics: Collection[str],
        receive: Callable[[Sequence[Entry]], Awaitable[None]],
    ) -> None:
        self._log = log
        self._topics = topics
        self._receive = receive
        self._positions: dict[Partition, int] = {}

    async def skip_to_end(self) -> None:
        self._positions = {partition: e.end for partition, e in (await self._extents()).items()}

    async def catch_up(self) -> None:
        async with aclosing(scan(self._log, await self._unread())) as chunks:
            async for chunk in chunks:
                await self._hand_over(chunk)

    async def follow(self) -> None:
        """Runs until it is cancelled."""
        while True:
            if unread := await self._unread():
                await self._follow({partition: e.first for partition, e in unread.items()})
            else:
                await asyncio.sleep(AWAIT_TOPIC_SECONDS)

    async def _follow(self, positions: Mapping[Partition, int]) -> None:
        """Returns once the topics have other partitions than these."""
        clock = asyncio.get_running_loop().time
        async with self._log.reader(positions) as reader:
            while True:
                look_again = clock() + NEW_PARTITION_SECONDS
                while (left := look_again - clock()) > 0:
                    for chunk in await reader.read(left):
                        await self._hand_over(chunk)
                with suppress(Unavailable):  # the reader outlasts a broker's restart
                    if (await self._extents()).keys() != positions.keys():
                        return

    async def _hand_over(self, chunk: Chunk) -> None:
        self._positions[chunk.partition] = chunk.position
        await self._receive(chunk.entries)

    async def _unread(self) -> dict[Partition, Extent]:
        return {
            partition: extent._replace(first=self._positions.get(partition, extent.first))
            for partition, extent in (await self._extents()).items()
        }

    async def _extents(self) -> dict[Partition, Extent]:
        found = [await self._log.extents(topic) for topic in self._topics]
        return {partition: extent for extents in found for partition, extent in extents.items()}
