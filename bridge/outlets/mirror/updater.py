"""Reads a note from ThreadPage and stores the answer. An event only says which note to read.

A note is removed when a read says that it is trashed, or when no feed of the account can read it.
"""

import asyncio
import time
from collections.abc import Collection, Mapping
from typing import NamedTuple

from bridge.log.content import PARTS, Reason
from bridge.log.content.packed_table import PackedTable, short_hash
from bridge.outlets.mirror.notes import MirroredNotes, Read, TooLarge
from bridge.threadpage import Client, Failure

TOO_LARGE = "too_large"  # a code of our own


class Update(NamedTuple):
    note_id: str
    reason: Reason
    feed: str  # whose token to try first
    thread: str | None = None
    rewrite: bool = False  # the notes topic gets the note even if it has not changed


class NoteUpdater:
    def __init__(self, notes: MirroredNotes, clients: Mapping[str, Client]) -> None:
        self._notes = notes
        self._clients = clients
        self._reading = asyncio.Lock()  # so that an older read never overwrites a newer one
        self._read_at = PackedTable(PARTS)

    def last_read(self, note_id: str) -> float:
        """When this task's last read of the note began, by this replica's clock. 0 for never."""
        return int(self._read_at.get(short_hash(note_id.encode())) or "0", 16) / 1e6

    async def update(
        self, update: Update, unreadable: Collection[str] = ("not_found",)
    ) -> Failure | None:
        """`unreadable` has the codes which mean that a token has no access to the note."""
        async with self._reading:
            await self._notes.room()
            began, failures = time.time(), list[Failure]()
            for feed in sorted(self._clients, key=lambda feed: feed != update.feed):
                note = await self._clients[feed].read_note(update.note_id)
                if isinstance(note, Failure):
                    failures.append(note)
                    continue
                if note.trashed:
                    self._notes.remove(update.note_id, began, trashed=True)
                    self._remember(update.note_id, began)
                    return None
                read = Read(update.note_id, note.body, feed, began, update.thread)
                return self._store(read, update)
            if doubt := next((each for each in failures if each.code not in unreadable), None):
                return doubt
            self._notes.remove(update.note_id, began)
            if all(each.code == "not_found" for each in failures):  # other refusals get lifted
                self._remember(update.note_id, began)
            return None

    def _store(self, read: Read, update: Update) -> Failure | None:
        try:
            self._notes.put(read, update.reason, rewrite=update.rewrite)
        except TooLarge as error:
            self._notes.remove(read.note_id, read.at)  # the older text is wrong now
            return Failure(TOO_LARGE, str(error))
        self._remember(read.note_id, read.at)
        return None

    def _remember(self, note_id: str, began: float) -> None:
        self._read_at.set(short_hash(note_id.encode()), f"{int(began * 1e6):x}")
