"""Walks all notes of a feed: first the list of threads, then each thread's notes.

Each page is one commit, with its events, the notes seen and the list's cursor. So a walk resumes
midway, and a note that is listed again is not published again.
"""

import time
from collections.abc import Mapping
from functools import partial
from http import HTTPStatus
from typing import TypeVar

import msgspec

from bridge.config import Feed, RepeatWindow
from bridge.events import (
    NOTE_SNAPSHOT,
    SNAPSHOT_COMPLETED,
    SNAPSHOT_STARTED,
    Event,
    fingerprint,
    own_event,
)
from bridge.feeds import conditions
from bridge.feeds.lists import ListCall, ListStopped, read_page
from bridge.feeds.publisher import Publisher
from bridge.feeds.repeats import Repeats
from bridge.feeds.state import Walk
from bridge.task import Condition, Context
from bridge.threadpage import Client, Failure
from bridge.threadpage.failure import INVALID_ANSWER
from bridge.threadpage.notes import ListedNote, ListedThread, Listing

T = TypeVar("T")

_PREFIX = "snapshot/"
_THREADS = f"{_PREFIX}threads/"
_EVERYTHING = RepeatWindow(age="36500d", ids=2**62)
LASTING_SECONDS = 120.0  # a list that fails for this long needs a person


class Snapshots:
    def __init__(self, context: Context, feed: Feed, client: Client, publisher: Publisher) -> None:
        self._context = context
        self._feed = feed
        self._client = client
        self._publisher = publisher
        self._state = publisher.state
        self._pace: tuple[float, int] | None = None  # since when, and from which thread
        self._failing: tuple[float, str | None] | None = None  # since when, and how

    async def run(self) -> None:
        state = self._state
        while True:
            if state.walk and not state.walk.error:
                try:
                    await self._walk(state.walk)
                except ListStopped as stopped:
                    state.walk.error = str(stopped)
                    self._publisher.publish_own([], self._cleared())
                    self._context.log.error("snapshot stopped", error=state.walk.error)
                    self._context.on_change()
            elif state.snapshot_due:
                self._begin(state.snapshot_due)
            else:
                self._publisher.gap_announced.clear()
                await self._publisher.gap_announced.wait()

    def condition(self) -> Condition | None:
        """Of a snapshot that cannot go on."""
        if self._failing and time.monotonic() - self._failing[0] >= LASTING_SECONDS:
            advice = (
                "Events flow, but ThreadPage keeps failing to list notes. The snapshot tries again "
                "by itself. If this lasts, check the token's access and any proxy."
            )
            return Condition("snapshot_stopped", "operator", advice, self._failing[1])
        return None

    def figures(self) -> dict[str, float]:
        walk = self._state.walk
        if not walk or walk.error:
            return {}
        left = walk.threads - walk.threads_done
        figures: dict[str, float] = {"snapshot_notes": walk.notes, "snapshot_threads_left": left}
        if self._pace and (done := walk.threads_done - self._pace[1]):
            figures["snapshot_left_seconds"] = left * (time.monotonic() - self._pace[0]) / done
        return figures

    def _begin(self, reason: str) -> None:
        state, name = self._state, self._feed.name
        state.snapshot_due = None
        state.walk = walk = Walk(fingerprint(name, state.sequence), reason, time.time())
        self._publisher.publish_own([self._event(walk, SNAPSHOT_STARTED, {})], self._cleared())
        self._context.log.info("snapshot started", reason=reason)

    async def _walk(self, walk: Walk) -> None:
        if not walk.listed:
            await self._list_threads(walk)
        seen = Repeats(_EVERYTHING, self._context.state, f"{_PREFIX}seen/")
        self._pace = time.monotonic(), walk.threads_done
        for thread in self._threads()[walk.threads_done :]:
            await self._list_notes(walk, thread, seen)
        self._state.walk = self._pace = None
        totals = {"notes": walk.notes, "threads": walk.threads, "started_at": walk.began}
        self._publisher.publish_own(
            [self._event(walk, SNAPSHOT_COMPLETED, totals)], self._cleared()
        )
        self._context.log.info("snapshot completed", notes=walk.notes)

    async def _list_threads(self, walk: Walk) -> None:
        known = {thread.id for thread in self._threads()}
        while not walk.listed:
            page = await self._page(walk, self._client.list_threads)
            if page is None:
                raise ListStopped("GET /threads answers not_found")
            fresh = list({each.id: each for each in page.items if each.id not in known}.values())
            known.update(each.id for each in fresh)
            stored = {f"{_THREADS}{walk.threads:09}": msgspec.json.encode(fresh)} if fresh else {}
            walk.threads += len(fresh)
            walk.cursor, walk.listed = page.next_cursor, page.next_cursor is None
            self._publisher.publish_own([], stored)

    async def _list_notes(self, walk: Walk, thread: ListedThread, seen: Repeats) -> None:
        while True:
            # A thread that has gone since it was listed has no notes.
            page = await self._page(walk, partial(self._client.list_notes, thread.id))
            notes = [self._note_event(walk, thread, note) for note in page.items] if page else []
            fresh, remembered = seen.admit(notes, time.time())
            walk.notes += len(fresh)
            walk.cursor = page.next_cursor if page else None
            walk.threads_done += walk.cursor is None
            self._publisher.publish_own(fresh, remembered)
            if walk.cursor is None:
                return

    async def _page(self, walk: Walk, call: ListCall[T]) -> Listing[T] | None:
        await self._context.writer.room()
        try:
            return await read_page(call, walk.cursor, self._is_misunderstood)
        finally:
            self._failing = None

    def _is_misunderstood(self, failure: Failure) -> bool:
        """Any other failure is waited out, and shown if it lasts."""
        condition = conditions.condition_of(failure)
        if failure.status != HTTPStatus.TOO_MANY_REQUESTS:
            if not self._failing:
                self._context.log.warning("snapshot waits", error=condition.error)
            self._failing = self._failing[0] if self._failing else time.monotonic(), condition.error
            self._context.on_change()
        return failure.code == INVALID_ANSWER or condition.state == "rejected"

    def _threads(self) -> list[ListedThread]:
        state = self._context.state
        return [
            thread
            for key in sorted(key for key in state if key.startswith(_THREADS))
            for thread in msgspec.json.decode(state[key], type=list[ListedThread])
        ]

    def _note_event(self, walk: Walk, thread: ListedThread, note: ListedNote) -> Event:
        data = {"note": msgspec.to_builtins(note), "thread": msgspec.to_builtins(thread)}
        event = self._event(walk, NOTE_SNAPSHOT, data, note.id)
        return msgspec.structs.replace(event, subject=note.id.encode())

    def _event(self, walk: Walk, type_: str, data: Mapping[str, object], *identity: str) -> Event:
        about = {"feed": self._feed.name, "snapshot": {"id": walk.id, "reason": walk.reason}}
        return own_event(type_, {**about, **data}, walk.id, *identity)

    def _cleared(self) -> dict[str, bytes | None]:
        return dict.fromkeys(key for key in self._context.state if key.startswith(_PREFIX))
