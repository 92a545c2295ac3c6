"""An account's mirrored notes. Each change is one commit to both topics, with the mirror's state.

The content topic has a record for each account and note. The notes topic has one for each note,
which the main file's accounts share, so one of them removes it only if no other has the note.
"""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from bridge.events import Record, own_event, source_of, to_records
from bridge.log.content import PARTS, ContentIndex, NoteVersion, Reason, to_record
from bridge.log.content.packed_table import short_hash
from bridge.outlets.mirror.settings import NOTE_CHECK, mirror_task
from bridge.outlets.mirror.state import KEY, MirrorState
from bridge.store.seam import Partition, Store
from bridge.task import Commit, TaskId, Writer
from bridge.topics import OwnTopics

UNINDEXED_WRITES = 2_000  # with more, the mirror waits for the index


class TooLarge(Exception):
    """The message names the topic that does not take the note."""


class Read(NamedTuple):
    """What ThreadPage answered for a note that exists."""

    note_id: str
    body: bytes
    feed: str
    at: float  # when the call began
    thread: str | None = None  # None: as before


@dataclass(frozen=True)
class MirrorServices:
    store: Store
    topics: OwnTopics
    contents: ContentIndex
    writer: Writer
    task: TaskId
    is_configured: Callable[[TaskId], bool]


class MirroredNotes:
    def __init__(self, services: MirrorServices, account: str, state: MirrorState) -> None:
        self.account = account
        self.state = state
        self._services = services
        self._index = services.contents
        self._notes_topic = Partition(services.topics.notes, 0)
        self._largest: dict[Partition, int] = {}
        # Its own writes and their sequences, oldest first, until the index has them.
        self._unindexed: OrderedDict[str, tuple[int, NoteVersion | None]] = OrderedDict()

    async def open(self) -> None:
        for partition in self._index.partition, self._notes_topic:
            if partition != self._notes_topic or not self.state.customer:
                topic = await self._services.store.topic(partition.topic)
                self._largest[partition] = topic.max_record_bytes
        await self.settle()

    async def settle(self) -> None:
        """Wait until the index has all of its writes."""
        await self._services.writer.flush()
        await self._index.catch_up()
        # The topic is ahead of the state if that was lost.
        self.state.sequence = max(self.state.sequence, self._index.sequence(self.account))

    async def room(self) -> None:
        await self._services.writer.room()
        self._drop_indexed()
        if len(self._unindexed) >= UNINDEXED_WRITES:
            await self.settle()

    def version(self, note_id: str) -> NoteVersion | None:
        if note_id in self._unindexed:
            return self._unindexed[note_id][1]
        return self._index.version(self.account, note_id)

    def indexed_ids(self, part: int) -> list[str]:
        return self._index.note_ids(self.account, part)

    def put(self, read: Read, reason: Reason, *, rewrite: bool = False) -> None:
        """Write what has changed. With `rewrite`, the notes topic gets the note in any case."""
        before, shares = self.version(read.note_id), not self.state.customer
        version = self._version_after(before, read, reason, shares)
        records: dict[Partition, Record] = {}
        if not before or replace(before, read_at=read.at) != version:
            reason = "updated" if reason == "created" and before and before.announced else reason
            records[self._index.partition] = self._content(read.note_id, version, reason, read.body)
        is_there = before and before.in_notes_topic and before.digest == version.digest
        if shares and (rewrite or not (before and is_there and before.feed == version.feed)):
            records[self._notes_topic] = _notes_record(read.note_id, read.body, version.feed)
        self._check_sizes(records)
        if not shares and before and before.in_notes_topic:
            records |= self._release(read.note_id, before.feed, read.at)
        self._queue(read.note_id, version, records)

    def adopt(self, read: Read) -> None:
        """Give a note of the notes topic its content event, unless it has one."""
        if not self.version(read.note_id):
            version = self._version_after(None, read, "snapshot", shares=True)
            record = self._content(read.note_id, version, "snapshot", read.body)
            self._check_sizes(records := {self._index.partition: record})
            self._queue(read.note_id, version, records)

    def remove(self, note_id: str, now: float, *, trashed: bool = False) -> None:
        """A trashed note is gone for all accounts, whoever else could read it."""
        before, records = self.version(note_id), dict[Partition, Record]()
        feed = before.feed if before and before.feed in self.state.feeds else self.state.feeds[0]
        if before:
            removal = NoteVersion(feed, now, thread=before.thread)
            records[self._index.partition] = self._content(note_id, removal, "updated", None)
        if not self.state.customer or (before and before.in_notes_topic):
            records |= self._release(note_id, feed, now, trashed=trashed)
        self._queue(note_id, None, records)

    async def remove_all(self, now: float) -> int:
        await self.settle()
        if count := self._index.count(self.account):
            await self.open()  # someone may have deleted the notes topic
        for part in range(PARTS):
            for note_id in self.indexed_ids(part):
                await self.room()
                self.remove(note_id, now)
        await self.settle()
        return count

    def release(self, note_id: str, feed: str, now: float) -> None:
        """Give up a record of the notes topic that has no content event."""
        self._queue(note_id, None, self._release(note_id, feed, now))

    def check_later(self, note_id: str, feed: str, thread: str | None) -> None:
        """Hand a note to the endpoint task, which retries it or makes it a dead letter."""
        self._queue(note_id, None, self._check(note_id, feed, thread, self.account))

    def save(self) -> None:
        self._services.writer.queue(self._services.task, Commit(state=self._stored_state()))

    def _version_after(
        self, before: NoteVersion | None, read: Read, reason: Reason, shares: bool
    ) -> NoteVersion:
        keeps_feed = before and before.feed in self.state.feeds
        return NoteVersion(
            feed=before.feed if before and keeps_feed else read.feed,
            read_at=read.at,
            digest=short_hash(read.body),
            thread=read.thread or (before.thread if before else None),
            announced=reason == "created" or bool(before and before.announced),
            in_notes_topic=shares,
        )

    def _release(
        self, note_id: str, feed: str, now: float, *, trashed: bool = False
    ) -> dict[Partition, Record]:
        """If another account has the note, that one reads it again and decides in its turn."""
        for other in [] if trashed else self._index.holders(note_id):
            version = self._index.version(other, note_id)
            if other != self.account and version and self._is_mirroring(other):
                return self._check(note_id, version.feed, None, now)
        return {self._notes_topic: _notes_record(note_id, None, feed)}

    def _is_mirroring(self, account: str) -> bool:
        return self._services.is_configured(mirror_task(account))

    def _check(
        self, note_id: str, feed: str, thread: str | None, identity: object
    ) -> dict[Partition, Record]:
        # During a rolling upgrade, a replica that writes format 1 reads `route`.
        event = own_event(NOTE_CHECK, {"route": [], "thread": {"id": thread}}, note_id, identity)
        [record] = to_records([replace(event, subject=note_id.encode())], source_of(feed), 0)
        return {Partition(self._services.topics.commands, 0): record}

    def _content(
        self, note_id: str, version: NoteVersion, reason: Reason, body: bytes | None
    ) -> Record:
        return to_record(self.account, note_id, self.state.sequence + 1, version, reason, body)

    def _check_sizes(self, records: dict[Partition, Record]) -> None:
        for partition, record in records.items():
            if record.size() > self._largest[partition]:
                raise TooLarge(f"the note is too large for topic {partition.topic}")

    def _queue(
        self, note_id: str, version: NoteVersion | None, records: dict[Partition, Record]
    ) -> None:
        """It is queued before the position that passes its event, and so is durable no later."""
        if not records:
            return
        state = self.state
        state.written += self._notes_topic in records
        if self._index.partition in records:
            state.sequence += 1
            state.notes += bool(version) - bool(self.version(note_id))
            self._unindexed[note_id] = state.sequence, version
            self._unindexed.move_to_end(note_id)
        commit = Commit(
            {partition: [record] for partition, record in records.items()},
            self._stored_state(),
            unhurried=True,
        )
        self._services.writer.queue(self._services.task, commit)

    def _stored_state(self) -> dict[str, bytes | None]:
        return {KEY: msgspec.json.encode(self.state)}

    def _drop_indexed(self) -> None:
        indexed, writes = self._index.sequence(self.account), self._unindexed
        while writes and next(iter(writes.values()))[0] <= indexed:
            writes.popitem(last=False)


def _notes_record(note_id: str, body: bytes | None, feed: str) -> Record:
    headers = [("ce_source", source_of(feed)), ("content-type", b"application/json")]
    return Record(note_id.encode(), body, headers)
