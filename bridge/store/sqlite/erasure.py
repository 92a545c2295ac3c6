"""Removing records for good: from the file's free space and from its write-ahead log too.

SQLite overwrites what it deletes, since `secure_delete` is on. Two kinds of copies stay: pages in
the write-ahead log, until that is truncated, and fragments that were left where rows have moved,
until the file is rebuilt. A rebuild holds up all commits, so a large file gets few.
"""

import sqlite3
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby

from bridge.events import Record
from bridge.store.seam import Entry, Partition
from bridge.store.sqlite.append import insert_batch
from bridge.store.sqlite.schema import unpack

SMALL_FILE_BYTES = 64 * 2**20  # it is rebuilt for a single removal
MANY_REMOVALS = 100  # a file of any size is rebuilt for these
_PAUSE_PER_REBUILD = 50  # times as long as the rebuild took
_STEP_BATCHES = 50


class Scrubber:
    """Sees to it that what a tombstone removes from a private topic leaves the disk."""

    def __init__(self, private_topics: Sequence[str]) -> None:
        self._topics = private_topics
        self._removals: int | None = None  # since the last rebuild
        self._in_wal = False
        self._rebuild_from = 0.0

    def after_commit(
        self, db: sqlite3.Connection, records: Mapping[Partition, Sequence[Record]]
    ) -> None:
        """What fails, as a rebuild does on a nearly full disk, is tried after a later commit."""
        removed = sum(
            record.value is None
            for partition, some in records.items()
            if partition.topic in self._topics
            for record in some
        )
        if self._removals is None:  # the last process may have ended before it got to them
            removed, self._removals = self._count(db, tombstones=True), 0
        self._removals += removed
        self._in_wal |= removed > 0
        with suppress(sqlite3.OperationalError):
            if self._is_rebuild_due(db, self._removals, removed > 0):
                self.rebuild(db)
        with suppress(sqlite3.OperationalError):
            if self._in_wal:
                self._truncate_wal(db)

    def rebuild(self, db: sqlite3.Connection) -> None:
        started = time.monotonic()
        try:
            db.execute("VACUUM")
        finally:
            self._rebuild_from = started + _PAUSE_PER_REBUILD * (time.monotonic() - started)
        self._removals, self._in_wal = 0, True
        self._truncate_wal(db)

    def _is_rebuild_due(self, db: sqlite3.Connection, removals: int, just_removed: bool) -> bool:
        if just_removed and not self._count(db, tombstones=False, most=1):
            return True
        if not removals or time.monotonic() < self._rebuild_from:
            return False
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return removals >= MANY_REMOVALS or db.execute(query).fetchone()[0] <= SMALL_FILE_BYTES

    def _truncate_wal(self, db: sqlite3.Connection) -> None:
        blocked, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        self._in_wal = bool(blocked)

    def _count(self, db: sqlite3.Connection, *, tombstones: bool, most: int = MANY_REMOVALS) -> int:
        query = "SELECT 1 FROM batches WHERE topic = ? AND tombstone = ? LIMIT ?"
        found = (db.execute(query, (topic, tombstones, most)).fetchall() for topic in self._topics)
        return sum(map(len, found))


def erase_step(
    db: sqlite3.Connection, topic: str, after: int, unwanted: Callable[[str, Entry], bool]
) -> int | None:
    """Delete records from a few batches past the offset `after`. The others keep their offsets.

    Returns where to go on, or None at the end.
    """
    is_erased = partial(unwanted, topic)
    rows = db.execute(
        "SELECT rowid, first_offset, end_offset, time, records FROM batches"
        " WHERE topic = ? AND end_offset > ? ORDER BY end_offset LIMIT ?",
        (topic, after, _STEP_BATCHES),
    ).fetchall()
    for rowid, first, _, published, packed in rows:
        entries = unpack(packed, first, published)
        if any(map(is_erased, entries)):
            db.execute("DELETE FROM batches WHERE rowid = ?", (rowid,))
            for erased, run in groupby(entries, is_erased):
                if not erased:
                    kept = list(run)
                    batch = [Record(each.key, each.value, each.headers) for each in kept]
                    insert_batch(db, topic, kept[0].offset, published, batch, compacted=False)
    return rows[-1][2] if rows else None
