"""The repeat window: the IDs that a feed published lately.

It is stored in numbered chunks, of which a page changes only the newest and the oldest, so a commit
grows with its page and not with the window. A chunk leaves whole, and only once the window is full
without it: the window is never smaller than configured.
"""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from bridge.config import RepeatWindow
from bridge.events import Event

SMALL_CHUNK = 16  # takes the next page's IDs too, so that single events do not cost a key each
LARGEST_CHUNK = 500  # fits a record even with the longest IDs


class _Chunk(NamedTuple):
    number: int
    time: int  # of its newest ID, rounded up
    size: int
    stored: bytes  # the time, then the IDs, a line each

    @classmethod
    def of(cls, number: int, stored: bytes) -> "_Chunk":
        return cls(number, int(stored[: stored.index(b"\n")]), stored.count(b"\n"), stored)

    def ids(self) -> list[bytes]:
        return self.stored.split(b"\n")[1:]


class Repeats:
    def __init__(
        self, window: RepeatWindow, state: Mapping[str, bytes], prefix: str = "seen/"
    ) -> None:
        self._prefix = prefix
        self._window = window
        self._chunks = deque(
            sorted(
                _Chunk.of(int(key.removeprefix(prefix)), stored)
                for key, stored in state.items()
                if key.startswith(prefix)
            )
        )
        self._seen: set[bytes] = set()
        for chunk in self._chunks:
            self._seen.update(chunk.ids())

    def admit(
        self, events: Iterable[Event], now: float
    ) -> tuple[list[Event], dict[str, bytes | None]]:
        """The events that are new, and the state changes that remember them."""
        changes: dict[str, bytes | None] = {}
        while self._chunks and self._chunks[0].time < now - self._window.age:
            self._drop_oldest(changes)
        seen, fresh = self._seen, []
        for event in events:
            if event.id not in seen:
                seen.add(event.id)
                fresh.append(event)
        if fresh:
            self._append([event.id for event in fresh], now, changes)
        while self._chunks and len(seen) - self._chunks[0].size >= self._window.ids:
            self._drop_oldest(changes)
        return fresh, changes

    def _append(self, ids: Sequence[bytes], now: float, changes: dict[str, bytes | None]) -> None:
        number = self._chunks[-1].number + 1 if self._chunks else 0
        if self._chunks and self._chunks[-1].size < SMALL_CHUNK:
            newest = self._chunks.pop()
            number, ids = newest.number, [*newest.ids(), *ids]
        for start in range(0, len(ids), LARGEST_CHUNK):
            lines = [b"%d" % (now + 1), *ids[start : start + LARGEST_CHUNK]]
            chunk = _Chunk.of(number, b"\n".join(lines))
            self._chunks.append(chunk)
            changes[f"{self._prefix}{chunk.number}"] = chunk.stored
            number += 1

    def _drop_oldest(self, changes: dict[str, bytes | None]) -> None:
        chunk = self._chunks.popleft()
        self._seen.difference_update(chunk.ids())
        changes[f"{self._prefix}{chunk.number}"] = None
