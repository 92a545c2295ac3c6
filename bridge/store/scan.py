"""Reading a part of the log that has an end, on any store."""

from collections.abc import AsyncGenerator, Mapping

from bridge.store.seam import Chunk, Extent, Log, Partition, Unavailable

# Longer than a transaction may stay open, which is what holds a healthy reader back.
STALL_SECONDS = 30.0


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
