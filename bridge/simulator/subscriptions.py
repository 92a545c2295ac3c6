"""A subscription answers its events in order, and says so with a 410 when it cannot."""

import asyncio
import uuid
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection
from typing import Literal

from .cursors import Cursors
from .errors import MANAGE_URL, ApiError
from .settings import Settings

_REPEAT_REACH = 200  # a chance repeat is one of this many latest events


class Subscription:
    def __init__(self, settings: Settings, event_types: Collection[str] | None) -> None:
        self.id = str(uuid.uuid4())
        self.event_types = event_types  # None hears everything
        self.paused: Literal["subscription_paused", "paused_by_owner"] | None = None
        self.started = False  # whether a reader has been given a first cursor
        self.heard = 0  # how many IDs have ever entered the ledger
        self._settings = settings
        self._cursors = Cursors()
        self._poll: asyncio.Event | None = None
        # Three columns, one row an event. A position is a row's index plus `_base`.
        self._ids: list[str | None] = []  # None for a repeat, or a raw event without an ID
        self._bodies: list[bytes] = []
        self._due = array("d")  # never decreases, so a settling event holds later ones back
        self._base = 0
        self._dropped = 0  # leading rows that are past retention and await removal

    @property
    def ledger(self) -> list[str]:
        """The IDs that a reader is meant to get, once each and in order."""
        return [id for id in self._ids[self._dropped :] if id is not None]

    @property
    def waiting(self) -> bool:
        """Whether a long poll is waiting."""
        return self._poll is not None

    def body(self, event_id: str) -> bytes:
        return self._bodies[self._ids.index(event_id)]

    def pause(self, *, by_owner: bool = False) -> None:
        self.paused = "paused_by_owner" if by_owner else "subscription_paused"
        self.wake()

    def resume(self) -> None:
        """Lift any pause, as the owner can."""
        self.paused = None

    def expire_cursors(self) -> None:
        """Answer 410 to every cursor issued so far."""
        self._cursors = Cursors()
        self.wake()

    def end_poll(self) -> None:
        """Make the waiting poll answer at once with no events, as a takeover does."""
        self.wake()
        self._poll = None

    def wake(self) -> None:
        if self._poll:
            self._poll.set()

    def hears(self, type: str) -> bool:
        return self.event_types is None or type in self.event_types

    def append(self, id: str | None, body: bytes, due: float) -> None:
        self._add_row(id, body, due)
        if id is None:
            return
        self.heard += 1
        random, repeats = self._settings.random, self._settings.repeats
        if repeats and random.random() < repeats:
            reach = min(_REPEAT_REACH, len(self._bodies) - self._dropped)
            self._add_row(None, self._bodies[-random.randint(1, reach)], due)

    def repeat(self, event_id: str) -> bool:
        """Announce an event again. False if this subscription does not hold it."""
        if event_id not in self._ids:
            return False
        self._add_row(None, self.body(event_id), self._settings.clock.now())
        return True

    def trim(self) -> None:
        """Drop what is past retention. Rows go in bulk, which keeps the cost per event flat."""
        settings = self._settings
        if settings.keep_events is not None:
            self._dropped = max(self._dropped, len(self._ids) - settings.keep_events)
        if settings.retention is not None:
            oldest = settings.clock.now() - settings.retention
            self._dropped = bisect_left(self._due, oldest, self._dropped)
        if self._dropped > len(self._ids) // 8:
            for column in self._ids, self._bodies, self._due:
                del column[: self._dropped]
            self._base += self._dropped
            self._dropped = 0

    async def read(self, after: str | None, wait: float, authorize: Callable[[], None]) -> bytes:
        """One page. `authorize` raises if the caller has lost access while waiting."""
        clock = self._settings.clock
        self._check_pause()
        if after is None:
            self.started = True
            return _page([], self._cursor(self._announced()))
        deadline = clock.now() + wait
        start = self._locate(after)
        if wait and start >= self._announced():
            self.end_poll()
            poll = self._poll = asyncio.Event()
            try:
                while start >= self._announced() and clock.now() < deadline:
                    due = self._due[start] if start < len(self._due) else deadline
                    await clock.sleep(min(due, deadline), poll)
                    if self._poll is not poll:
                        return _page([], after)
                    authorize()
                    self._check_pause()
                    start = self._locate(after)
            finally:
                if self._poll is poll:
                    self._poll = None
        announced = self._announced()
        end = min(start + self._settings.page_size, announced)
        return _page(self._bodies[start:end], self._cursor(end), has_more=end < announced)

    def _add_row(self, id: str | None, body: bytes, due: float) -> None:
        self._ids.append(id)
        self._bodies.append(body)
        self._due.append(max(due, self._due[-1]) if self._due else due)
        self.wake()

    def _announced(self) -> int:
        """The index after the last row that has settled."""
        return bisect_right(self._due, self._settings.clock.now(), self._dropped)

    def _cursor(self, index: int) -> str:
        return self._cursors.issue(self._base + index, self._settings.clock.now())

    def _locate(self, cursor: str) -> int:
        self.trim()
        position = self._cursors.position(cursor, self._settings.clock.now())
        if position is None or position < self._base + self._dropped:
            raise ApiError("cursor_expired", {"resync_cursor": self._cursor(self._announced())})
        return position - self._base

    def _check_pause(self) -> None:
        if self.paused:
            raise ApiError(self.paused, {"manage_url": MANAGE_URL})


def _page(bodies: list[bytes], cursor: str, *, has_more: bool = False) -> bytes:
    parts = b",".join(bodies), cursor.encode(), b"true" if has_more else b"false"
    return b'{"events":[%b],"cursor":"%b","has_more":%b}' % parts
