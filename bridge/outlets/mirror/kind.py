"""Keeps `<name>.notes` equal to an account's notes. To the endpoint task it is one more receiver.

An event only says which note to read: what is written is always what a read just gave. A tombstone
needs a read that says `trashed`, or `not_found` from every mirroring feed.
"""

import random
import time
import uuid
from collections import OrderedDict
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager

import orjson
from msgspec.structs import replace

from bridge.commands import Command, Home, Snapshot, TaskId, to_record
from bridge.delivery.breaker import MANY
from bridge.delivery.kind import Answer, AttemptOutcome, EndpointKind, Sender
from bridge.events import GAP, SNAPSHOT_COMPLETED, Message, Record, own_event, source_of, to_records
from bridge.feeds.calls import client_of
from bridge.outlets.mirror.settings import NOTE_CHECK, MirrorSettings
from bridge.store.scan import scan
from bridge.store.seam import Partition
from bridge.task import Commit, Context
from bridge.threadpage import Failure
from bridge.threadpage.failure import INVALID_ANSWER

REMEMBERED_READS = 100_000
_KEY = "mirror"  # how many records it has written, and for which feeds
_DONE = Answer("delivered")


class MirrorKind(EndpointKind):
    def __init__(self, context: Context, settings: MirrorSettings) -> None:
        self._context = context
        self._ours = tuple(feed.name for feed in settings.mirrored)
        self._others = settings.others
        self._clients = {feed.name: client_of(context, feed) for feed in settings.mirrored}
        self._notes = Partition(context.topics.notes, 0)
        self._largest = self._written = 0
        self._read_at: OrderedDict[str, float] = OrderedDict()  # oldest first

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Sender]:
        self._largest = (await self._context.store.topic(self._notes.topic)).max_record_bytes
        written, feeds = orjson.loads(self._context.state.get(_KEY, b"[0, []]"))
        extent = (await self._context.store.log.extents(self._notes.topic)).get(self._notes)
        was_deleted = (extent.end if extent else 0) < written
        self._written = 0 if was_deleted else written
        if was_deleted or not set(feeds) <= set(self._ours):
            self._ask_for_snapshots()
        self._context.queue(Commit(state=self._state()))
        yield self

    def _ask_for_snapshots(self) -> None:
        context, expires = self._context, time.time() + 86_400
        homes = (Home(TaskId("feed", name), context.shard) for name in self._ours)
        asked = [to_record(Command(str(uuid.uuid4()), home, Snapshot(), expires)) for home in homes]
        context.queue(Commit({Partition(context.topics.commands, 0): asked}))

    def _state(self) -> dict[str, bytes | None]:
        return {_KEY: orjson.dumps([self._written, self._ours])}

    async def send(self, message: Message) -> Answer:
        if message.type == SNAPSHOT_COMPLETED:
            return await self._sweep(message.feed, orjson.loads(message.body)["data"]["started_at"])
        if message.type == GAP and message.sequence is None:  # the mirror's own: retention
            self._ask_for_snapshots()
        if not message.subject:
            return _DONE
        if message.type == NOTE_CHECK:
            route = orjson.loads(message.body)["data"]["route"]
            return await self._refresh(message.subject, message.feed, route)
        # A read that began after an event was published has seen its change. Both times are from
        # this shard's clock. Kafka rounds the event's down.
        if self._read_at.get(message.subject, 0.0) > message.time + 0.001 and not message.replay:
            return _DONE
        while self._read_at and next(iter(self._read_at.values())) < message.time:
            self._read_at.popitem(last=False)
        return await self._refresh(message.subject, message.feed)

    async def _refresh(
        self, note_id: str, first_feed: str, route: Sequence[str] | None = None
    ) -> Answer:
        await self._context.writer.room()
        began, doubt = time.time(), None
        for feed in sorted(self._clients, key=lambda feed: feed != first_feed):
            note = await self._clients[feed].read_note(note_id)
            if not isinstance(note, Failure):
                answer = self._write(note_id, None if note.trashed else note.body, feed)
                break
            if note.code != "not_found":
                doubt = note
        else:
            answer = _failure(doubt) if doubt else self._not_found(note_id, route)
        if answer is _DONE:
            self._read_at[note_id] = began
            self._read_at.move_to_end(note_id)
            if len(self._read_at) > REMEMBERED_READS:
                self._read_at.popitem(last=False)
        return answer

    def _not_found(self, note_id: str, route: Sequence[str] | None) -> Answer:
        """The question goes round the other accounts, and back: it may have waited for hours."""
        ours, others = self._ours, self._others
        if route is None:
            route = [*others, ours[0]] if others else []
        route = [feed for feed in route if feed in (*ours, *others)]
        if not route:
            return self._write(note_id, None, ours[0])
        check = own_event(NOTE_CHECK, {"route": route[1:]}, note_id, time.time())
        records = to_records([replace(check, subject=note_id.encode())], source_of(route[0]), 0)
        self._context.queue(Commit({Partition(self._context.topics.commands, 0): records}))
        return _DONE

    def _write(self, note_id: str, body: bytes | None, feed: str) -> Answer:
        """It is queued before the position that passes its event, and so is durable no later."""
        headers = [("ce_source", source_of(feed)), ("content-type", b"application/json")]
        record = Record(note_id.encode(), body, headers)
        if record.size() > self._largest:
            return Answer("hopeless", text=f"the note is too large for topic {self._notes.topic}")
        self._written += 1
        self._context.queue(Commit({self._notes: [record]}, self._state(), unhurried=True))
        return _DONE

    async def _sweep(self, feed: str, began: float) -> Answer:
        """Lists are live, so a note that a snapshot missed is read before it counts as gone."""
        await self._context.writer.flush()
        # A note that was last read by a feed that no longer mirrors is anyone's to check.
        theirs = {source_of(each) for each in (*self._ours, *self._others)}
        theirs.discard(source_of(feed))
        log, unconfirmed = self._context.store.log, set[bytes]()
        async with aclosing(scan(log, await log.extents(self._notes.topic))) as chunks:
            async for chunk in chunks:
                for entry in chunk.entries:
                    ours = dict(entry.headers).get("ce_source") not in theirs
                    if entry.value and ours and entry.time < began:
                        unconfirmed.add(entry.key)
                    else:
                        unconfirmed.discard(entry.key)
        worst, outage = _DONE, 0
        for key in random.sample([*unconfirmed], len(unconfirmed)):  # no one note holds up the rest
            answer = await self._refresh(key.decode(), feed)
            worst = worst if answer.outcome in ("delivered", "hopeless") else answer
            outage = outage + 1 if answer.outcome == "unavailable" else 0
            if outage == MANY:
                break
        return worst


def _failure(failure: Failure) -> Answer:
    """Only an answer in an unknown shape is the note's fault. All else passes, or is mended."""
    outcome: AttemptOutcome = "rejected" if failure.code == INVALID_ANSWER else "unavailable"
    return Answer(outcome, failure.status, f"{failure.code}: {failure.message}")
