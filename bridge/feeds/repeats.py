"""The repeat window: the IDs that a feed published lately.

It is stored in numbered chunks, of which a page changes only the newest and the oldest, so a commit
grows with its page and not with the window. New chunks are small, and are merged and compressed
once they add up to a full one. A chunk leaves whole, and only once the window is full without it:
the window is never smaller than configured.

The chunks are also the only copy of the IDs in memory. An index of three bytes an ID says which
chunk may hold one, and a search of that chunk decides.
"""

from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import repeat
from operator import and_

from bridge.config import RepeatWindow
from bridge.events import Event, Events
from bridge.feeds.chunks import Chunk

SMALL_CHUNK = 16  # takes the next page's IDs too, so that single events do not cost a key each
FULL_CHUNK = 250
HURRIED_PAGE = 50  # IDs. Compressing them would slow a backlog down by a tenth

_TAGS = 256
_BUCKET_IDS = 600  # on average, at most
_MOST_BUCKETS = 2**16

Changes = dict[str, bytes | None]
_IsKnown = Callable[[bytes, Iterator[int]], bool]


class _Index:
    """For each ID, oldest first in its bucket: a mark from its hash, and the tag of its chunk."""

    def __init__(self, buckets: int) -> None:
        self.size = buckets
        self._marks = [""] * buckets  # a character each, since text is searched fastest
        self._tags = [bytearray() for _ in range(buckets)]

    def add(self, ids: Sequence[bytes], tag: int, is_known: _IsKnown | None = None) -> list[bytes]:
        """Returns those left out: their mark is there, and `is_known` confirms them."""
        marks, tags, last, known = self._marks, self._tags, self.size - 1, []
        words = _hash_words(ids)
        for event_id, bucket, mark in zip(ids, words[0::4], map(chr, words[1::4]), strict=True):
            present = marks[bucket := bucket & last]
            if mark in present and is_known and is_known(event_id, self._tags_of(bucket, mark)):
                known.append(event_id)
            else:
                marks[bucket] = present + mark
                tags[bucket].append(tag)
        return known

    def remove_oldest(self, ids: Sequence[bytes]) -> None:
        buckets = map(and_, _hash_words(ids)[0::4], repeat(self.size - 1))
        for bucket, count in Counter(buckets).items():
            self._marks[bucket] = self._marks[bucket][count:]
            self._tags[bucket] = self._tags[bucket][count:]

    def _tags_of(self, bucket: int, mark: str) -> Iterator[int]:
        """Newest first."""
        at = len(self._marks[bucket])
        while (at := self._marks[bucket].rfind(mark, 0, at)) >= 0:
            yield self._tags[bucket][at]


def _hash_words(ids: Sequence[bytes]) -> Sequence[int]:
    """Four numbers of 16 bits for each ID."""
    return array("H", array("q", list(map(hash, ids))).tobytes())


class Repeats:
    def __init__(
        self, window: RepeatWindow, state: Mapping[str, bytes], prefix: str = "seen/"
    ) -> None:
        self._prefix = prefix
        self._window = window
        self._full_size = min(FULL_CHUNK, window.ids)
        # Each group but the last is one chunk. The last has the small chunks that are to be merged.
        self._groups: list[list[Chunk]] = [[]]
        self._first_tag = 0  # tags count the groups
        self._unread: Mapping[str, bytes] | None = state  # until the first page
        self._size = 0
        self._open_size = 0  # of the last group
        self._index: _Index | None = None  # until the first page: an idle feed needs none
        self.stored_bytes = sum(len(each) for key, each in state.items() if key.startswith(prefix))

    @classmethod
    def compact(cls, window: RepeatWindow, state: Mapping[str, bytes]) -> Changes:
        """Merge and compress the small chunks in a feed's state, which format 1 never did."""
        return cls(window, state)._read_chunks(state, compress=True)

    def admit(self, events: Sequence[Event], now: float) -> tuple[Events, Changes]:
        """The events that are new, and the state changes that remember them."""
        events = Events.of(events)
        fresh, changes = self.remember(events.ids, now)
        if len(fresh) < len(events.ids):
            unseen = dict.fromkeys(fresh, True)
            events = events.where([unseen.pop(each, False) for each in events.ids])
        return events, changes

    def remember(self, ids: Sequence[bytes], now: float) -> tuple[list[bytes], Changes]:
        """The IDs that are new, and the state changes that remember them."""
        changes = {} if self._unread is None else self._read_chunks(self._unread, compress=False)
        while self._size and self._groups[0][0].time < now - self._window.age:
            self._drop_oldest(changes)
        index = self._index_for(self._size + min(len(ids), self._window.ids))
        distinct, fresh, start = list(dict.fromkeys(ids)), [], 0
        while start < len(distinct):
            if self._open_size >= self._full_size:
                self._close_group(changes, compress=len(ids) < HURRIED_PAGE)
            some = distinct[start : start + self._full_size - self._open_size]
            start += len(some)
            tag = (self._first_tag + len(self._groups) - 1) % _TAGS
            if known := set(index.add(some, tag, self._holds)):
                some = [event_id for event_id in some if event_id not in known]
            if some:
                self._append(some, int(now + 1), changes)
                fresh += some
        while self._size and self._size - self._groups[0][0].size >= self._window.ids:
            self._drop_oldest(changes)
        return fresh, changes

    def _holds(self, event_id: bytes, tags: Iterator[int]) -> bool:
        return any(
            chunk.holds(event_id)
            for tag in tags
            for group in self._groups[(tag - self._first_tag) % _TAGS :: _TAGS]
            for chunk in reversed(group)
        )

    def _read_chunks(self, state: Mapping[str, bytes], compress: bool) -> Changes:
        changes: Changes = {}
        chunks = [
            Chunk.read(int(key.removeprefix(self._prefix)), stored)
            for key, stored in state.items()
            if key.startswith(self._prefix)
        ]
        self._size = sum(chunk.size for chunk in chunks)
        for chunk in sorted(chunks, key=lambda chunk: chunk.number):
            if self._open_size and self._open_size + chunk.size > self._full_size:
                self._close_group(changes, compress=compress)
            self._groups[-1].append(chunk)
            self._open_size += chunk.size
        self._unread = None
        return changes

    def _index_for(self, size: int) -> _Index:
        buckets = self._index.size if self._index else 1
        while buckets < _MOST_BUCKETS and size > buckets * _BUCKET_IDS:
            buckets *= 4
        if self._index is None or buckets > self._index.size:
            self._index = _Index(buckets)
            for tag, group in enumerate(self._groups, self._first_tag):
                for chunk in group:
                    self._index.add(chunk.ids(), tag % _TAGS)
        return self._index

    def _append(self, ids: list[bytes], time: int, changes: Changes) -> None:
        group = self._groups[-1]
        newest = group or (self._groups[-2] if len(self._groups) > 1 else None)
        number, lines, size = newest[-1].number + 1 if newest else 0, ids, len(ids)
        if group and group[-1].size < SMALL_CHUNK:
            self._delete(small := group.pop(), changes)
            number, lines, size = small.number, [small.lines(), *ids], small.size + len(ids)
        group.append(self._store(Chunk.of(number, time, size, lines), changes))
        self._size += len(ids)
        self._open_size += len(ids)

    def _close_group(self, changes: Changes, *, compress: bool) -> None:
        group = self._groups[-1]
        if len(group) > 1:
            for chunk in group:
                self._delete(chunk, changes)
            lines, time = [chunk.lines() for chunk in group], max(chunk.time for chunk in group)
            merged = Chunk.of(group[0].number, time, self._open_size, lines)
            group[:] = [self._store(merged.compressed() if compress else merged, changes)]
        self._groups.append([])
        self._open_size = 0

    def _drop_oldest(self, changes: Changes) -> None:
        self._delete(chunk := self._groups[0].pop(0), changes)
        if self._index:
            self._index.remove_oldest(chunk.ids())
        self._size -= chunk.size
        if len(self._groups) == 1:
            self._open_size -= chunk.size
        else:
            del self._groups[0]
            self._first_tag += 1

    def _store(self, chunk: Chunk, changes: Changes) -> Chunk:
        changes[f"{self._prefix}{chunk.number}"] = chunk.stored
        self.stored_bytes += len(chunk.stored)
        return chunk

    def _delete(self, chunk: Chunk, changes: Changes) -> None:
        changes[f"{self._prefix}{chunk.number}"] = None
        self.stored_bytes -= len(chunk.stored)
