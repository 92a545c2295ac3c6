"""Which dead letters there are. Only their offsets are in memory: the rest is read on demand."""

import asyncio
import heapq
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Iterable
from contextlib import aclosing
from itertools import islice
from typing import NamedTuple

import msgspec

from bridge.concurrency import within
from bridge.events import Record
from bridge.log.dead_letters.records import DESCRIPTION_HEADER, Letter, letter_id
from bridge.store.scan import STALL_SECONDS
from bridge.store.seam import Chunk, Entry, Log, Partition, Unavailable

BATCH_BYTES = 8 * 2**20


class Kept(NamedTuple):
    id: str
    offset: int
    letter: Letter
    body: bytes

    def tombstones(self) -> list[Record]:
        return [Record(self.letter.key(part), None) for part in range(self.letter.parts)]


class LetterIndex:
    def __init__(self, log: Log, topic: str) -> None:
        self.partition = Partition(topic, 0)
        self._log = log
        self._offsets: dict[str, dict[str, int]] = defaultdict(dict)  # by task and ID, oldest first
        self._later_parts: dict[bytes, int] = {}
        self._position = 0
        self._moved = asyncio.Event()

    def note(self, chunk: Chunk) -> None:
        for entry in chunk.entries:
            if b"\t" in entry.key:
                self._later_parts[entry.key] = entry.offset
                if entry.value is None:
                    del self._later_parts[entry.key]
                continue
            task = b"/".join(entry.key.split(b"/", 2)[:2]).decode(errors="replace")
            offsets, id_ = self._offsets[task], letter_id(entry.key)
            offsets.pop(id_, None)
            if entry.value is not None and DESCRIPTION_HEADER in dict(entry.headers):
                offsets[id_] = entry.offset
            if not offsets:
                del self._offsets[task]
        self._position = chunk.position
        self._moved.set()
        self._moved.clear()

    async def catch_up(self) -> None:
        extent = (await self._log.extents(self.partition.topic)).get(self.partition)
        while extent and max(self._position, extent.first) < extent.end:
            if not await within(STALL_SECONDS, self._moved.wait()):
                raise Unavailable(f"reading {self.partition.topic} makes no progress")

    def count(self, task: str) -> int:
        return len(self._offsets.get(task, ()))

    def counts(self) -> dict[str, int]:
        """By task, for those that have any."""
        return {task: len(offsets) for task, offsets in self._offsets.items()}

    def task_of(self, id_: str) -> str | None:
        return next((task for task, offsets in self._offsets.items() if id_ in offsets), None)

    def newest(self, tasks: Iterable[str], before: float, limit: int) -> list[str]:
        """IDs, from the offset `before` downwards."""
        backwards = (reversed(self._offsets[task].items()) for task in tasks)
        merged = heapq.merge(*backwards, key=lambda item: item[1], reverse=True)
        return list(islice((id_ for id_, offset in merged if offset < before), limit))

    def oldest(self, task: str, limit: int) -> list[str]:
        return list(islice(self._offsets.get(task, ()), limit))

    async def load(self, ids: Collection[str], *, bodies: bool) -> AsyncGenerator[Kept]:
        """Those that still exist, oldest first."""
        wanted = set(ids)
        offsets = {each[id_] for each in self._offsets.values() for id_ in each.keys() & wanted}
        async for entry in self._entries_at(offsets):
            letter = msgspec.json.decode(dict(entry.headers)[DESCRIPTION_HEADER], type=Letter)
            body = await self._body(letter, entry) if bodies else b""
            yield Kept(letter_id(entry.key), entry.offset, letter, body)

    async def batch(self, ids: Collection[str]) -> list[Kept]:
        """As many of these as one commit should carry, as they are now, with their bodies."""
        await self.catch_up()
        batch, size = [], 0
        async with aclosing(self.load(ids, bodies=True)) as letters:
            async for kept in letters:
                batch.append(kept)
                if (size := size + len(kept.body)) > BATCH_BYTES:
                    break
        return batch

    async def _body(self, letter: Letter, first: Entry) -> bytes:
        keys = map(letter.key, range(1, letter.parts))
        offsets = [self._later_parts[key] for key in keys if key in self._later_parts]
        later = [entry async for entry in self._entries_at(offsets)]
        body = b"".join(entry.value or b"" for entry in [first, *later])
        if len(body) != letter.size:
            raise Unavailable("a dead letter changed while it was being read: try again")
        return body

    async def _entries_at(self, offsets: Iterable[int]) -> AsyncIterator[Entry]:
        wanted = set(offsets)
        while wanted:
            async with self._log.reader({self.partition: min(wanted)}) as reader:
                chunks = await reader.read(STALL_SECONDS)
            if not chunks:
                raise Unavailable(f"reading {self.partition.topic} makes no progress")
            for entry in chunks[0].entries:
                if entry.offset in wanted:
                    yield entry
            wanted = {offset for offset in wanted if offset >= chunks[0].position}
