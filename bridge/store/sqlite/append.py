"""Appending. Offsets only grow, and a compacted topic holds at most one record for each key."""

import sqlite3
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from bridge.events import ROOM_FOR_HEADERS, EventRecords, Record, parts_of
from bridge.store.seam import Partition, Refused
from bridge.store.sqlite.schema import pack

MAX_RECORD_BYTES = 1024 * 1024
BATCH_BYTES = 256 * 1024  # a reader unpacks a whole batch to start in its middle
ROOM_BYTES = 4 * 2**20
_USUAL_HEADER_BYTES = 300


def create_topic(db: sqlite3.Connection, name: str, compacted: bool) -> None:
    db.execute("INSERT OR IGNORE INTO topics (name, compacted) VALUES (?, ?)", (name, compacted))


def append(
    db: sqlite3.Connection, partition: Partition, records: Sequence[Record], now: float
) -> int:
    """Returns the number of batches written."""
    topic = partition.topic
    row = db.execute("SELECT compacted, end_offset FROM topics WHERE name = ?", (topic,)).fetchone()
    if row is None or partition.number != 0:
        raise Refused(f"{topic}[{partition.number}] does not exist")
    compacted, offset = row
    written = 0
    for part in parts_of(records):
        for batch, time in _batches(topic, part, 0 if compacted else BATCH_BYTES):
            insert_batch(db, topic, offset, time or now, batch, compacted=compacted)
            offset += len(batch)
            written += 1
    db.execute("UPDATE topics SET end_offset = ? WHERE name = ?", (offset, topic))
    return written


def insert_batch(
    db: sqlite3.Connection,
    topic: str,
    offset: int,
    time: float,
    batch: Sequence[Record],
    *,
    compacted: bool,
) -> None:
    """Replacing the row that has the same key is the compaction."""
    key = batch[0].key if compacted else None
    tombstone = compacted and batch[0].value is None
    row = topic, offset, offset + len(batch), time, key, tombstone, pack(batch)
    db.execute("INSERT OR REPLACE INTO batches VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def ensure_room(db: sqlite3.Connection) -> None:
    """Fails unless the disk takes a transaction of the usual largest size."""
    db.execute("CREATE TABLE IF NOT EXISTS room (filler BLOB)")
    db.execute("INSERT INTO room VALUES (randomblob(?))", (ROOM_BYTES,))
    db.commit()
    db.execute("DROP TABLE room")


def _batches(
    topic: str, records: Sequence[Record], limit: int
) -> Iterator[tuple[Sequence[Record], float | None]]:
    """Runs of records with their own time if they have one: one record, or about `limit` bytes."""
    if isinstance(records, EventRecords):
        sizes = list(map(len, records.events.bodies))
        if max(sizes, default=0) <= MAX_RECORD_BYTES - ROOM_FOR_HEADERS:
            ends, start = list(accumulate(map(_USUAL_HEADER_BYTES.__add__, sizes), initial=0)), 0
            while start < len(sizes):
                stop = max(bisect_right(ends, ends[start] + limit) - 1, start + 1)
                yield records[start:stop], None
                start = stop
            return
    batch: list[Record] = []
    filled = 0
    for record in records:
        size = record.size()
        if size > MAX_RECORD_BYTES:
            raise Refused(f"a record of {size} bytes is over {topic}'s limit, {MAX_RECORD_BYTES}")
        if batch and (filled + size > limit or record.time != batch[0].time):
            yield batch, batch[0].time
            batch, filled = [], 0
        batch.append(record)
        filled += size
    if batch:
        yield batch, batch[0].time
