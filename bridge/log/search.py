"""Searches the log from its newest records to its oldest, with no index and in bounded memory.

A log can only be read forwards, so each partition is read in stretches, from the last one back.
The partition whose unread records are the newest goes next.
"""

import asyncio
import math
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from bridge.byte_budget import ByteBudget
from bridge.store.seam import Entry, Extent, Log, Partition, PositionLost

T = TypeVar("T")

LONGEST_STRETCH = 65_536  # offsets
STRETCH_BYTES = 32 * 2**20  # a stretch is not held in memory, so this only bounds its time
_FETCH_BYTES = 4 * 2**20
_AGAIN_SECONDS = 0.1

Pick = Callable[[Partition, Sequence[Entry]], Iterable[tuple[Entry, T]]]
"""Given consecutive entries, gives those that are wanted, each with what to keep of it."""


class _Match(NamedTuple):
    offset: int
    time: float


@dataclass
class _Track(Generic[T]):
    """One partition. What lies from `first` to `end` has not been read."""

    partition: Partition
    first: int
    end: int
    stretch: int
    read_back_to: float = math.inf
    matches: deque[tuple[_Match, T]] = field(default_factory=deque)  # oldest first

    def newest_possible(self) -> float:
        return self.matches[-1][0].time if self.matches else self.read_back_to


async def spans_since(log: Log, topics: Iterable[str], since: float) -> dict[Partition, Extent]:
    """What these topics hold that can be read, and was published from `since` on."""
    spans = {}
    for topic in sorted(topics):
        starts = await log.offsets_at(topic, since) if since else {}
        extents, held_back = await log.extents(topic), await log.open_transactions(topic)
        for partition, (first, end) in extents.items():
            start = max(first, starts.get(partition, 0))
            spans[partition] = Extent(start, min(end, held_back.get(partition, end)))
    return spans


class Search(Generic[T]):
    def __init__(
        self,
        log: Log,
        budget: ByteBudget,
        spans: Mapping[Partition, Extent],
        pick: Pick[T],
        first_stretch: int,
        sought: bytes = b"",
    ) -> None:
        """Knowing bytes that every match contains, `sought`, the store need not decode the rest."""
        self.records = 0  # that have been decoded
        self._log = log
        self._budget = budget
        self._pick = pick
        self._sought = sought
        self._tracks = [_Track[T](each, *span, first_stretch) for each, span in spans.items()]

    async def newest(self, limit: int, seconds: float) -> list[T]:
        """The next matches, newest first. Fewer if the log or the time runs out."""
        found: list[T] = []
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while len(found) < limit and (tracks := list(self._unfinished())):
                    track = max(tracks, key=_Track.newest_possible)
                    if track.matches:
                        found.append(track.matches.pop()[1])
                    else:
                        await self._read_stretch(track, limit - len(found))
        return found

    def remaining(self) -> dict[Partition, int]:
        """Where a later search goes on: for each partition, the end of what is left."""
        return {
            track.partition: track.matches[-1][0].offset + 1 if track.matches else track.end
            for track in self._unfinished()
        }

    def reached(self) -> float | None:
        """The time back to which everything has been searched. None if nothing has been."""
        times = [track.newest_possible() for track in self._unfinished()]
        oldest = min((track.read_back_to for track in self._tracks), default=math.inf)
        time = max(times, default=oldest)
        return None if time == math.inf else time

    def _unfinished(self) -> Iterator[_Track[T]]:
        return (track for track in self._tracks if track.matches or track.first < track.end)

    async def _read_stretch(self, track: _Track[T], wanted: int) -> None:
        """Changes nothing unless it reads the whole stretch."""
        start, end = max(track.first, track.end - track.stretch), track.end
        matches: deque[tuple[_Match, T]] = deque(maxlen=wanted)
        oldest, records, size = track.read_back_to, 0, 1
        try:
            async for entries in self._read(track.partition, start, end):
                oldest, records = min(oldest, entries[0].time), records + len(entries)
                size += len(entries[0].value or b"") * len(entries)
                picked = self._pick(track.partition, entries)
                matches.extend((_Match(each.offset, each.time), it) for each, it in picked)
        except PositionLost:  # retention has just taken the start of the stretch
            extent = (await self._log.extents(track.partition.topic)).get(track.partition)
            track.first = extent.first if extent and extent.first > start else end
            return
        self.records += records
        track.matches, track.read_back_to = matches, oldest
        # If it was full, older matches were dropped: the next stretch begins before those kept.
        track.end = matches[0][0].offset if len(matches) == wanted else start
        track.stretch = min(
            2 * track.stretch, LONGEST_STRETCH, (end - start) * STRETCH_BYTES // size + 1
        )

    async def _read(
        self, partition: Partition, position: int, end: int
    ) -> AsyncIterator[Sequence[Entry]]:
        while position < end:
            async with self._budget.reserve(_FETCH_BYTES):
                _, entries, following = await self._log.fetch(partition, position, self._sought)
            if following == position:  # a broker that enforces a quota answers with nothing
                await asyncio.sleep(_AGAIN_SECONDS)
            if following > end:
                entries = [each for each in entries if each.offset < end]
            if entries:
                yield entries
            position = following
