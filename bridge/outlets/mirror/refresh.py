"""Finds the changes that no event announces: others' edits, trashed threads, withdrawn access.

A refresh lists all threads and notes, to find those that the mirror lacks. Then it reads each note
that the mirror has, listed or not: lists are live, so only a read shows that a note is gone. It
stores how far it has come, publishes no snapshot events, and lets events go first.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from bridge.backoff import Backoff
from bridge.concurrency import within
from bridge.feeds import conditions
from bridge.feeds.lists import ListCall, ListStopped, keep_trying, read_page
from bridge.log.content import PARTS
from bridge.outlets.mirror.notes import MirroredNotes
from bridge.outlets.mirror.state import RefreshState
from bridge.outlets.mirror.updater import NoteUpdater, Update
from bridge.task import Condition, Context
from bridge.threadpage import Client, Failure
from bridge.threadpage.budget import TRICKLE_SECONDS
from bridge.threadpage.failure import UNREACHABLE

T = TypeVar("T")

RETRY = Backoff(first=60.0, longest=6 * 3_600.0)  # of a refresh that could not read a list
QUIET_SECONDS = 0.1  # without an event, before the refresh makes a call

_NOT_ALLOWED = "read_not_allowed"  # the owner has taken the right to read from the whole token
_ADVICE = (
    "The mirror cannot list all notes, so it may lack some that other people added. It tries again "
    "by itself. If this lasts, check the token's access, api_url and any proxy."
)


class Refresher:
    def __init__(
        self,
        context: Context,
        notes: MirroredNotes,
        updater: NoteUpdater,
        clients: Mapping[str, Client],
        interval: float | None,
    ) -> None:
        self._context = context
        self._notes = notes
        self._state = notes.state
        self._updater = updater
        self._clients = clients
        self._interval = interval or math.inf
        self._asked = asyncio.Event()
        self._quiet_at = 0.0
        self._error: str | None = None

    def ask(self, since: float, *, lists: bool, rewrite: bool = False) -> None:
        """Have every note read that has not been read `since`. It includes a pass under way."""
        state = self._state
        if earlier := state.refresh:
            if since <= earlier.since and lists <= earlier.lists and rewrite <= earlier.rewrite:
                return
            since = max(since, earlier.since)
            lists, rewrite = lists or earlier.lists, rewrite or earlier.rewrite
        state.refresh = RefreshState(since, lists, rewrite)
        self._notes.save()
        self._asked.set()

    @contextmanager
    def giving_way(self) -> Iterator[None]:
        """For the time that an event is being handled."""
        self._quiet_at = math.inf
        try:
            yield
        finally:
            self._quiet_at = time.monotonic() + QUIET_SECONDS

    def condition(self) -> Condition | None:
        if self._error is None:
            return None
        return Condition("refresh_failing", "operator", _ADVICE, self._error)

    def figures(self) -> dict[str, float]:
        return {"refreshing": int(self._state.refresh is not None)}

    async def run(self) -> None:
        state, failures = self._state, 0
        while True:
            self._asked.clear()
            if refresh := state.refresh:
                await self._carry_out(refresh)
                if state.refresh is refresh:
                    self._end(refresh)
                    failures = failures + 1 if refresh.error else 0
                    if failures:
                        await self._wait(RETRY.after(failures))
            else:
                await self._wait(math.inf)

    async def _wait(self, longest: float) -> None:
        """Until a pass is asked for, or the next refresh is due, which is then begun."""
        due_in = self._state.refreshed_at + self._interval - time.time()
        # A laptop's timers stand still while it sleeps, so the clock is read again each minute.
        until = time.time() + min(longest, due_in)
        while (left := until - time.time()) > 0:
            if await within(min(left, 60.0), self._asked.wait()):
                return
        if due_in <= longest:
            self._state.refreshed_at = time.time()
            self.ask(time.time(), lists=True)

    def _end(self, refresh: RefreshState) -> None:
        state = self._state
        if refresh.error:
            state.refresh = RefreshState(refresh.since, True, refresh.rewrite)
        else:
            state.refresh = None
            if refresh.lists:
                state.refreshed_at = time.time()
                self._context.log.info("mirror refreshed", notes=state.notes)
        self._show(refresh.error)
        self._notes.save()

    def _show(self, error: str | None) -> None:
        if error and not self._error:
            self._context.log.warning("mirror cannot list notes", error=error)
        self._error = error
        self._context.on_change()

    async def _carry_out(self, refresh: RefreshState) -> None:
        """It gives up as soon as another pass has taken its place."""
        async for update in self._updates(refresh):
            if self._state.refresh is not refresh:
                return
            if update:
                await self._read(update._replace(rewrite=refresh.rewrite))

    async def _updates(self, refresh: RefreshState) -> AsyncIterator[Update | None]:
        """Each step's note to read, if any. The progress is stored when the next is asked for."""
        for feed in self._clients if refresh.lists else ():
            for thread in await self._threads_left(refresh, feed):
                for note_id in await self._live_notes(refresh, feed, thread):
                    version = self._notes.version(note_id)
                    if version.thread != thread if version else self._is_due(refresh, note_id):
                        yield Update(note_id, "updated" if version else "snapshot", feed, thread)
                refresh.listed[feed] = thread
                self._notes.save()
                yield None
            refresh.listed[feed] = None
        await self._notes.settle()
        for part in range(refresh.part, PARTS):
            due = [each for each in self._notes.indexed_ids(part) if self._is_due(refresh, each)]
            for note_id in due:
                if (version := self._notes.version(note_id)) and self._is_due(refresh, note_id):
                    yield Update(note_id, "updated", version.feed)
            refresh.part = part + 1
            if due:
                self._notes.save()
            await asyncio.sleep(0)

    def _is_due(self, refresh: RefreshState, note_id: str) -> bool:
        version = self._notes.version(note_id)
        read_at = max(self._updater.last_read(note_id), version.read_at if version else 0.0)
        return read_at < refresh.since

    async def _threads_left(self, refresh: RefreshState, feed: str) -> list[str]:
        """In the order of their IDs, so that one ID says how far the pass has come."""
        if (after := refresh.listed.get(feed, "")) is None:
            return []
        threads = self._items(refresh, self._clients[feed].list_threads, must_exist=True)
        return sorted({each.id async for each in threads if each.id > after and not each.trashed})

    async def _live_notes(self, refresh: RefreshState, feed: str, thread: str) -> list[str]:
        """The whole list first, because reading its notes may outlast its cursor."""
        notes = self._items(refresh, partial(self._clients[feed].list_notes, thread))
        return [each.id async for each in notes if not each.trashed]

    async def _items(
        self, refresh: RefreshState, call: ListCall[T], *, must_exist: bool = False
    ) -> AsyncIterator[T]:
        """A list that fails ends early, and does not hold up the other lists."""
        cursor = None
        try:
            while True:
                await self._let_events_pass()
                page = await read_page(call, cursor, _concerns_one_call)
                if page is None and must_exist:
                    raise ListStopped("GET /threads answers not_found")
                for item in page.items if page else ():
                    yield item
                if not (cursor := page.next_cursor if page else None):
                    return
        except ListStopped as stopped:
            refresh.error = str(stopped)
            self._show(refresh.error)

    async def _read(self, update: Update) -> None:
        async def attempt() -> Failure | None:
            await self._let_events_pass()
            return await self._updater.update(update, ("not_found", _NOT_ALLOWED))

        if await keep_trying(attempt, _concerns_one_call):
            self._notes.check_later(update.note_id, self._state.feeds[0], update.thread)

    async def _let_events_pass(self) -> None:
        """But not for ever: beside a mirror that is always behind, it still makes some calls."""
        latest = time.monotonic() + TRICKLE_SECONDS
        while time.monotonic() < min(self._quiet_at, latest):
            await asyncio.sleep(QUIET_SECONDS)


def _concerns_one_call(failure: Failure) -> bool:
    """Other failures stop the account's feeds as well, which show them. They are waited out."""
    if failure.code == UNREACHABLE or failure.status == 429:
        return False
    condition = conditions.condition_of(failure)
    return failure.code == _NOT_ALLOWED or not condition.who or condition.state == "rejected"
