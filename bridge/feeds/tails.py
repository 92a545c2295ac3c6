"""What feeds have in the log, for those whose state may not match it. Askers share one scan."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field

from bridge.events import source_of
from bridge.store.scan import scan
from bridge.store.seam import Chunk, Extent, Log, Partition, Store
from bridge.task import Published, Tail

GATHER_SECONDS = 0.1  # for the other feeds that are starting


@dataclass(eq=False)
class _Question:
    source: bytes
    after: int
    since: float
    most_ids: int
    last: Published | None = None
    ids: list[bytes] = field(default_factory=list)
    answered: bool = False

    def note(self, partition: int, sequence: int, event_id: bytes) -> None:
        if self.last is None or sequence > self.last.sequence:
            self.last = Published(partition, sequence)
        if sequence > self.after:
            self.ids.append(event_id)
            if len(self.ids) > 2 * self.most_ids:
                del self.ids[: len(self.ids) - self.most_ids]


class FeedTails:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = asyncio.Lock()
        self._waiting: dict[str, set[_Question]] = defaultdict(set)
        self._inherited: dict[tuple[str, float], dict[bytes, Published]] = {}

    async def tail(self, topic: str, feed: str, after: int, since: float, most_ids: int) -> Tail:
        question = _Question(source_of(feed), after, since, most_ids)
        self._waiting[topic].add(question)
        try:
            async with self._lock:
                if not question.answered:
                    await asyncio.sleep(GATHER_SECONDS)
                    await self._answer(topic, [q for q in self._waiting[topic] if not q.answered])
        finally:
            self._waiting[topic].discard(question)
        return Tail(question.last, question.ids)

    async def before_state(self, topic: str, feed: str) -> Published | None:
        key = topic, self._store.created_at
        async with self._lock:
            if key not in self._inherited:
                self._inherited[key] = await self._read_inherited(*key)
        return self._inherited[key].get(source_of(feed))

    async def _answer(self, topic: str, questions: Sequence[_Question]) -> None:
        log, by_source = self._store.log, defaultdict(list)
        for question in questions:
            question.last, question.ids = None, []  # an earlier scan may have broken off
            by_source[question.source].append(question)
        firsts = await log.offsets_at(topic, min(question.since for question in questions))
        ends = await log.extents(topic)
        extents = {p: Extent(firsts[p], ends[p].end) for p in firsts.keys() & ends.keys()}
        async for partition, numbered in _scan_numbered(log, extents):
            for source, sequence, event_id in numbered:
                for question in by_source.get(source, ()):
                    question.note(partition, sequence, event_id)
        for question in questions:
            question.answered = True

    async def _read_inherited(self, topic: str, before: float) -> dict[bytes, Published]:
        log, last = self._store.log, dict[bytes, Published]()
        ends = await log.offsets_at(topic, before)
        firsts = await log.extents(topic)
        extents = {p: Extent(firsts[p].first, ends[p]) for p in firsts.keys() & ends.keys()}
        async for partition, numbered in _scan_numbered(log, extents):
            for source, sequence, _ in numbered:
                if source not in last or sequence > last[source].sequence:
                    last[source] = Published(partition, sequence)
        return last


_Numbered = list[tuple[bytes, int, bytes]]  # the source, sequence and ID of each event


async def _scan_numbered(
    log: Log, extents: Mapping[Partition, Extent]
) -> AsyncIterator[tuple[int, _Numbered]]:
    async with aclosing(scan(log, extents)) as chunks:
        async for chunk in chunks:
            yield chunk.partition.number, _numbered(chunk)


def _numbered(chunk: Chunk) -> _Numbered:
    return [
        (headers["ce_source"], int(sequence), entry.key)
        for entry in chunk.entries
        if "ce_source" in (headers := dict(entry.headers))
        and (sequence := headers.get("ce_sequence") or b"").isdigit()
    ]
