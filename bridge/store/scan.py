"""Reading the log on any store: a stretch that has an end, or a topic for good."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping

from bridge.store.seam import Chunk, Extent, Log, Partition, PositionLost, StoreError, Unavailable

# Longer than a transaction may stay open, which is what holds a healthy reader back.
STALL_SECONDS = 30.0
RETRY_SECONDS = 1.0


async def scan(log: Log, extents: Mapping[Partition, Extent]) -> AsyncGenerator[Chunk]:
    """Every entry of `extents`, and perhaps some newer ones. Use it with `aclosing`."""
    unread = {
        partition: extent for partition, extent in extents.items() if extent.first < extent.end
    }
    if not unread:
        return
    async with log.reader({partition: e.first for partition, e in unread.items()}) as reader:
        while unread:
            chunks = await reader.read(STALL_SECONDS)
            if not chunks:
                raise Unavailable(f"reading {next(iter(unread)).topic} makes no progress")
            for chunk in chunks:
                if chunk.partition in unread:
                    if chunk.position >= unread[chunk.partition].end:
                        del unread[chunk.partition]
                    yield chunk


async def follow(log: Log, topic: str, handle: Callable[[Chunk], None]) -> None:
    """Hand over all of a topic and what comes later, through any error of the store."""
    positions: dict[Partition, int] = {}
    while True:
        try:
            positions = positions or {p: e.first for p, e in (await log.extents(topic)).items()}
            async with log.reader(positions) as reader:
                while positions:
                    for chunk in await reader.read(STALL_SECONDS):
                        positions[chunk.partition] = chunk.position
                        handle(chunk)
        except PositionLost:
            positions = {}
        except StoreError:
            pass
        await asyncio.sleep(RETRY_SECONDS)
