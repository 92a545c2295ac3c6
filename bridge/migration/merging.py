"""Reads several partitions as one, by time, with one chunk of each in memory."""

import heapq
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import AsyncExitStack, aclosing

from bridge.store.scan import scan
from bridge.store.seam import Chunk, Entry, Extent, Log, Partition

_RUN = 1_000  # entries that are handed over at once


async def by_time(
    log: Log, extents: Mapping[Partition, Extent]
) -> AsyncGenerator[list[tuple[int, Entry]]]:
    """Runs of entries, each with its partition's number. Every partition keeps its own order."""
    heads: list[tuple[float, int, Entry, Iterator[Entry]]] = []
    scans: dict[int, AsyncGenerator[Chunk]] = {}

    async def read_on(number: int) -> None:
        async for chunk in scans[number]:
            if first := next(rest := iter(chunk.entries), None):
                heapq.heappush(heads, (first.time, number, first, rest))
                return

    async with AsyncExitStack() as stack:
        for partition, extent in extents.items():
            chunks = aclosing(scan(log, {partition: extent}))
            scans[partition.number] = await stack.enter_async_context(chunks)
            await read_on(partition.number)
        run = []
        while heads:
            _, number, entry, rest = heads[0]
            run.append((number, entry))
            if following := next(rest, None):
                heapq.heapreplace(heads, (following.time, number, following, rest))
            else:
                heapq.heappop(heads)
                await read_on(number)
            if len(run) >= _RUN or not heads:
                yield run
                run = []
