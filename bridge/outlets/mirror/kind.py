"""Keeps an account's notes in the store. To the endpoint task it is one more receiver."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import partial

import msgspec

from bridge.concurrency import race
from bridge.delivery.kind import Answer, AttemptOutcome, EndpointKind, Sender
from bridge.events import GAP, NOTE_SNAPSHOT, SNAPSHOT_COMPLETED, Message
from bridge.feeds import state as feed_state
from bridge.feeds.calls import client_of
from bridge.log.content import Reason
from bridge.outlets.mirror.adoption import Adoption
from bridge.outlets.mirror.notes import MirroredNotes, MirrorServices
from bridge.outlets.mirror.refresh import Refresher
from bridge.outlets.mirror.settings import NOTE_CHECK, MirrorSettings
from bridge.outlets.mirror.state import MirrorState, load
from bridge.outlets.mirror.updater import TOO_LARGE, NoteUpdater, Update
from bridge.store.seam import Unavailable
from bridge.task import PAUSED, Condition, Context, TaskId
from bridge.threadpage import Failure
from bridge.threadpage.failure import INVALID_ANSWER
from bridge.threadpage.page import MAX_FIELD_BYTES

_DONE = Answer("delivered")
# Only an answer in an unknown shape, or too large, is the note's fault. All else is an outage.
_OUTCOMES: dict[str, AttemptOutcome] = {INVALID_ANSWER: "rejected", TOO_LARGE: "hopeless"}


class MirrorKind(EndpointKind):
    def __init__(self, context: Context, settings: MirrorSettings) -> None:
        self._context = context
        self._account = settings.lives_with()
        self._is_customer = settings.customer is not None
        self._clients = {feed.name: client_of(context, feed) for feed in settings.mirrored}
        stored, now, feeds = load(context.state), time.time(), tuple(self._clients)
        self._state = stored or MirrorState(
            0, feeds, adopted=True, customer=self._is_customer, began=now
        )
        self._state.refreshed_at = self._state.refreshed_at or now
        self._needs_first_load = not stored and not all(map(self._expects_snapshot, feeds))
        services = MirrorServices(
            context.store,
            context.topics,
            context.contents,
            context.writer,
            context.id,
            context.rename_guard.is_configured,
        )
        self._notes = MirroredNotes(services, self._account, self._state)
        self._updater = NoteUpdater(self._notes, self._clients)
        self._refresher = Refresher(
            context, self._notes, self._updater, self._clients, settings.refresh_seconds
        )

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Sender]:
        await self._prepare()
        async with asyncio.TaskGroup() as group:
            refreshing = group.create_task(self._refresh(), name=f"{self._context.id} refresh")
            yield self
            refreshing.cancel()

    def condition(self) -> Condition | None:
        return self._refresher.condition()

    def figures(self) -> dict[str, float]:
        return {"mirrored_notes": self._state.notes, **self._refresher.figures()}

    async def send(self, message: Message) -> Answer:
        data = _data_of(message)
        if message.type == SNAPSHOT_COMPLETED:
            since = data.get("started_at")  # the notes that the snapshot lacked are read again
            self._refresher.ask(since if isinstance(since, float) else message.time, lists=False)
        elif message.type == GAP and message.sequence is None:  # the mirror's own, not its feed's
            self._refresher.ask(time.time(), lists=True)
        elif note_id := message.subject:
            reason, is_check = self._reason(message), message.type == NOTE_CHECK
            update = Update(note_id, reason, message.feed, _thread_in(data), rewrite=is_check)
            if is_check or message.replay or self._needs_reading(update, message, data):
                with self._refresher.giving_way():
                    return _answer(await self._updater.update(update))
        return _DONE

    def _reason(self, message: Message) -> Reason:
        if message.type == NOTE_SNAPSHOT or message.time < self._state.began:
            return "snapshot"
        return "created" if message.type == "note.created" else "updated"

    def _needs_reading(self, update: Update, message: Message, data: Mapping[str, object]) -> bool:
        version = self._notes.version(update.note_id)
        # A read that began after an event was published has seen its change. Both times are from
        # this shard's clock. Kafka rounds the event's down.
        is_covered = self._updater.last_read(update.note_id) > message.time + 0.001
        if version is None:
            return not is_covered and not (message.type == NOTE_SNAPSHOT and _is_trashed(data))
        has_moved = update.thread not in (None, version.thread)
        return not is_covered or has_moved or (update.reason == "created" and not version.announced)

    def _expects_snapshot(self, feed: str) -> bool:
        """A feed takes one when it begins to mirror, but not when only its mirror is new."""
        stored = self._context.writer.state_of(TaskId("feed", feed)).get(feed_state.KEY)
        state = msgspec.json.decode(stored, type=feed_state.FeedState) if stored else None
        return not state or not state.mirrored or bool(state.snapshot_due or state.walk)

    async def _prepare(self) -> None:
        """Repair whatever has changed under the stored state. Each step can be repeated."""
        context, state, notes = self._context, self._state, self._notes
        outdated = state.customer != self._is_customer or not {*state.feeds} <= {*self._clients}
        state.customer = self._is_customer
        await notes.open()
        extents = await context.store.log.extents(context.topics.notes) if state.written else {}
        if was_deleted := sum(extent.end for extent in extents.values()) < state.written:
            state.written = 0
        if state.notes != (count := context.contents.count(self._account)):
            state.notes, state.adopted, outdated = count, False, True
        if outdated or was_deleted or self._needs_first_load:
            self._refresher.ask(time.time(), lists=True, rewrite=was_deleted)
        if not state.adopted and state.written:
            make = partial(Adoption, context.store.log, context.topics.notes)
            await context.common.get(Adoption, make).adopt_into(notes)
        state.adopted, state.feeds = True, tuple(self._clients)
        notes.save()

    async def _refresh(self) -> None:
        if PAUSED not in self._context.state:
            contents = self._context.contents
            await race(self._refresher.run(), contents.until_cleared())
            raise Unavailable(
                f"{contents.partition.topic} was recreated, and is being filled again"
            )


def _data_of(message: Message) -> Mapping[str, object]:
    with suppress(ValueError):
        match json.loads(message.body):  # the standard library reads lone surrogates
            case {"data": dict(data)}:
                return data
    return {}


def _thread_in(data: Mapping[str, object]) -> str | None:
    match data:
        case {"thread": {"id": str(id_)}} if id_.isprintable() and len(id_) <= MAX_FIELD_BYTES:
            return id_ or None
    return None


def _is_trashed(data: Mapping[str, object]) -> bool:
    match data:
        case {"note": {"trashed": True}} | {"thread": {"trashed": True}}:
            return True
    return False


def _answer(failure: Failure | None) -> Answer:
    if failure is None:
        return _DONE
    outcome = _OUTCOMES.get(failure.code, "unavailable")
    return Answer(outcome, failure.status, f"{failure.code}: {failure.message}")
