"""Which notes the content topic holds, and where. Their text is read only when it is asked for.

A replica has one index for all accounts, so the topic is read once however many mirrors there are.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, NamedTuple

from bridge.concurrency import race, within
from bridge.events import Message
from bridge.log.content.packed_table import PackedTable, short_hash
from bridge.log.content.records import (
    UPDATED,
    NoteVersion,
    Stored,
    brought_up_to_date,
    is_creation,
    stored_of,
)
from bridge.store.scan import STALL_SECONDS
from bridge.store.seam import Chunk, Entry, Log, Partition, Unavailable

PARTS = 128  # of an account's notes. A refresh stores which part it has reached
_PARTS_OF_ALL_NOTES = 4_096
_TRIES = 5  # to find a note's newest record before compaction does

_Watch = Callable[[str, Callable[[Chunk], None]], Coroutine[Any, Any, None]]
_Traits = tuple[str, str | None, bool, bool]  # what the notes of a thread mostly have in common


class _Row(NamedTuple):
    offset: int
    sequence: int
    version: NoteVersion


class _AccountNotes:
    def __init__(self) -> None:
        self.sequence = 0
        self.rows = PackedTable(PARTS)
        self._traits: list[_Traits] = []
        self._numbers: dict[_Traits, int] = {}

    def put(self, note_id: str, offset: int, version: NoteVersion) -> None:
        """Its record is the account's newest."""
        traits = version.feed, version.thread, version.announced, version.in_notes_topic
        number = self._numbers.setdefault(traits, len(self._traits))
        if number == len(self._traits):
            self._traits.append(traits)
        numbers = offset, self.sequence, number, int(version.read_at * 1_000)
        self.rows.set(note_id, " ".join([*(f"{each:x}" for each in numbers), version.digest]))

    def get(self, note_id: str) -> _Row | None:
        if (row := self.rows.get(note_id)) is None:
            return None
        offset, sequence, number, read_at, digest = row.split(" ")
        traits = self._traits[int(number, 16)]
        version = NoteVersion(traits[0], int(read_at, 16) / 1_000, digest, *traits[1:])
        return _Row(int(offset, 16), int(sequence, 16), version)


class ContentIndex:
    def __init__(self, log: Log, topic: str) -> None:
        self.partition = Partition(topic, 0)
        self._log = log
        self._wanted = asyncio.Event()
        self._outdated = asyncio.Event()
        self._cleared = asyncio.Event()
        self._moved = asyncio.Event()
        self._fetching = asyncio.Lock()
        self.clear()

    def clear(self) -> None:
        """Start again, because the topic was recreated."""
        self._accounts: dict[str, _AccountNotes] = defaultdict(_AccountNotes)
        self._holders = PackedTable(_PARTS_OF_ALL_NOTES)
        self._fetched: Mapping[int, Entry] = {}  # the last chunk, since its neighbours come next
        self._position = 0
        self._is_loaded = False
        self._outdated.set()
        self._cleared.set()
        self._cleared.clear()

    async def until_cleared(self) -> None:
        await self._cleared.wait()

    async def run(self, watch: _Watch) -> None:
        """Follow the topic, once someone has asked for it: without a mirror there is none."""
        await self._wanted.wait()
        while True:
            self._outdated.clear()
            await race(watch(self.partition.topic, self.note), self._outdated.wait())

    def note(self, chunk: Chunk) -> None:
        if chunk.position < self._position or (
            chunk.entries and chunk.entries[0].offset < self._position
        ):
            self.clear()
        if self._outdated.is_set():
            return
        for entry in chunk.entries:
            if stored := stored_of(entry):
                self._note_record(stored, entry)
        self._position = chunk.position
        self._moved.set()
        self._moved.clear()

    async def catch_up(self) -> None:
        """Wait until the index has all that is committed now."""
        self._wanted.set()
        reached = self._position
        extent = (await self._log.extents(self.partition.topic)).get(self.partition)
        if reached > (extent.end if extent else 0):
            self.clear()
        while extent and max(self._position, extent.first) < extent.end:
            if not await within(STALL_SECONDS, self._moved.wait()):
                raise self._stalled()
        self._is_loaded = True

    async def wait_until_loaded(self) -> None:
        """From then on it follows the topic, a moment behind."""
        if not self._is_loaded:
            await self.catch_up()

    def is_replaced(self, message: Message) -> bool:
        """Whether a content event only waits for compaction, and so its text must not be sent.

        A creation is replaced only by the note's removal.
        """
        notes, sequence = self._of(message.account or ""), int(message.sequence or 0)
        if message.type != UPDATED or sequence >= notes.sequence:
            return False
        row = notes.get(message.subject or "")
        return row is None or (row.sequence > sequence and not is_creation(message))

    def version(self, account: str, note_id: str) -> NoteVersion | None:
        found = self._of(account).get(note_id)
        return found.version if found else None

    def count(self, account: str) -> int:
        return len(self._of(account).rows)

    def sequence(self, account: str) -> int:
        """That of the account's newest record."""
        return self._of(account).sequence

    def note_ids(self, account: str, part: int) -> list[str]:
        return self._of(account).rows.keys_in(part)

    def holders(self, note_id: str) -> list[str]:
        """The accounts that keep this note in the notes topic, where they share one record."""
        return (self._holders.get(short_hash(note_id.encode())) or "").split()

    async def current(self, reference: Message) -> Message:
        """A content event without its body, filled with the note as it is now, or its removal.

        It keeps its ID, and a creation stays a creation. Raises a `StoreError`.
        """
        for _ in range(_TRIES):
            await self.catch_up()
            found = self._of(reference.account or "").get(reference.subject or "")
            if found is None:
                return brought_up_to_date(reference, None)
            if entry := await self._entry_at(found.offset):
                return brought_up_to_date(reference, entry)
        raise Unavailable(f"a note in {self.partition.topic} keeps changing while it is read")

    def _note_record(self, stored: Stored, entry: Entry) -> None:
        _, account, note_id, sequence, version = stored
        notes = self._accounts[account]
        notes.sequence = sequence
        if entry.value is None:
            notes.rows.set(note_id, None)
        else:
            notes.put(note_id, entry.offset, version)
        holders = self.holders(note_id)
        if (entry.value is not None and version.in_notes_topic) != (account in holders):
            changed = " ".join({*holders} ^ {account})
            self._holders.set(short_hash(note_id.encode()), changed or None)

    async def _entry_at(self, offset: int) -> Entry | None:
        async with self._fetching:
            if offset not in self._fetched:
                chunk = await self._log.fetch(self.partition, offset)
                self._fetched = {entry.offset: entry for entry in chunk.entries}
            return self._fetched.get(offset)

    def _of(self, account: str) -> _AccountNotes:
        return self._accounts.get(account, _NO_NOTES)

    def _stalled(self) -> Unavailable:
        return Unavailable(f"reading {self.partition.topic} makes no progress")


_NO_NOTES = _AccountNotes()
