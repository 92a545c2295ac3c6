"""Reading. Each read sees one snapshot, and a position moves only as its entries are returned."""

import asyncio
import sqlite3
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, closing, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from bridge.store.seam import Chunk, Entry, Extent, Log, Partition, PositionLost, Reader
from bridge.store.sqlite.database import Database, path_of
from bridge.store.sqlite.schema import NotCreated, connect_to_read, extent_of, unpack

T = TypeVar("T")

CHUNK_BYTES = 1024 * 1024
POLL_SECONDS = 0.05  # how soon a commit of another process is seen


@asynccontextmanager
async def open_log(name: str, data_dir: Path) -> AsyncIterator[Log]:
    async with aclosing(SqliteLog(path_of(name, data_dir), POLL_SECONDS)) as log:
        yield log


class SqliteLog:
    def __init__(self, path: Path, poll_seconds: float | None) -> None:
        """Without `poll_seconds`, waiting readers rely on `wake` alone."""
        self._database = Database(path, connect_to_read)
        self._poll_seconds = poll_seconds
        self._next_commit = asyncio.Event()

    async def extents(self, topic: str) -> Mapping[Partition, Extent]:
        return await self._describe(topic, extent_of)

    async def offsets_at(self, topic: str, time: float) -> Mapping[Partition, int]:
        return await self._describe(topic, partial(_offset_at, time=time))

    @asynccontextmanager
    async def reader(self, positions: Mapping[Partition, int]) -> AsyncIterator[Reader]:
        yield SqliteReader(self, dict(positions))

    async def fetch(self, partition: Partition, position: int, sought: bytes = b"") -> Chunk:
        chunks = await self._query_chunks({partition: position})
        return chunks[0] if chunks else Chunk(partition, [], position)

    async def open_transactions(self, topic: str) -> Mapping[Partition, int]:
        return {}

    async def chunks_from(self, positions: Mapping[Partition, int], wait: float) -> list[Chunk]:
        clock = asyncio.get_running_loop().time
        deadline = clock() + wait
        while True:
            next_commit = self._next_commit  # taken first, or a commit during the query is missed
            chunks = await self._query_chunks(positions)
            left = deadline - clock()
            if chunks or left <= 0:
                return chunks
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, self._poll_seconds or left)):
                    await next_commit.wait()

    def wake(self) -> None:
        self._next_commit.set()
        self._next_commit = asyncio.Event()

    async def aclose(self) -> None:
        await self._database.aclose()

    async def _describe(
        self, topic: str, query: Callable[[sqlite3.Connection, Partition], T | None]
    ) -> dict[Partition, T]:
        partition = Partition(topic, 0)
        try:
            found = await self._database.run(lambda db: query(db, partition))
        except NotCreated:
            return {}
        return {} if found is None else {partition: found}

    async def _query_chunks(self, positions: Mapping[Partition, int]) -> list[Chunk]:
        if not positions:
            return []
        try:
            chunks = await self._database.run(
                lambda db: [_chunk_from(db, *position) for position in positions.items()]
            )
        except NotCreated:
            raise PositionLost(next(iter(positions))) from None
        return [chunk for chunk in chunks if chunk.position > positions[chunk.partition]]


class SqliteReader:
    was_interrupted = False

    def __init__(self, log: SqliteLog, positions: Mapping[Partition, int]) -> None:
        self._log = log
        self._positions = positions

    async def read(self, wait: float) -> Sequence[Chunk]:
        chunks = await self._log.chunks_from(self._positions, wait)
        self._positions = {**self._positions, **{c.partition: c.position for c in chunks}}
        return chunks


def _offset_at(db: sqlite3.Connection, partition: Partition, time: float) -> int | None:
    extent = extent_of(db, partition)
    if extent is None:
        return None
    query = "SELECT first_offset FROM batches WHERE topic = ? AND time >= ? ORDER BY end_offset"
    row = db.execute(f"{query} LIMIT 1", (partition.topic, time)).fetchone()
    return int(row[0]) if row else extent.end


def _chunk_from(db: sqlite3.Connection, partition: Partition, position: int) -> Chunk:
    extent = extent_of(db, partition)
    if extent is None or not extent.first <= position <= extent.end:
        raise PositionLost(partition)
    query = (
        "SELECT first_offset, time, records FROM batches"
        " WHERE topic = ? AND end_offset > ? ORDER BY end_offset"
    )
    entries: list[Entry] = []
    size = 0
    with closing(db.execute(query, (partition.topic, position))) as batches:
        for first, time, packed in batches:
            size += len(packed)
            if entries and size > CHUNK_BYTES:
                return Chunk(partition, entries, first)
            entries += unpack(packed, first, time)[max(0, position - first) :]
    return Chunk(partition, entries, extent.end)
