"""Appending. Offsets only grow, and a compacted topic holds at most one record for each key."""

import sqlite3
from collections.abc import Iterator, Sequence

from bridge.events import Record
from bridge.store.seam import Partition, Refused
from bridge.store.sqlite.schema import pack

MAX_RECORD_BYTES = 1024 * 1024
BATCH_BYTES = 256 * 1024  # a reader unpacks a whole batch to start in its middle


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
    rows = []
    for batch in _batches(topic, records, 0 if compacted else BATCH_BYTES):
        key = batch[0].key if compacted else None
        tombstone = compacted and batch[0].value is None
        rows.append((topic, offset, offset + len(batch), now, key, tombstone, pack(batch)))
        offset += len(batch)
    # Replacing the row that has the same key is the compaction.
    db.executemany("INSERT OR REPLACE INTO batches VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    db.execute("UPDATE topics SET end_offset = ? WHERE name = ?", (offset, topic))
    return len(rows)


def _batches(topic: str, records: Sequence[Record], limit: int) -> Iterator[list[Record]]:
    """Runs of records, each of one record or within `limit` bytes."""
    batch: list[Record] = []
    filled = 0
    for record in records:
        size = record.size()
        if size > MAX_RECORD_BYTES:
            raise Refused(f"a record of {size} bytes is over {topic}'s limit, {MAX_RECORD_BYTES}")
        if batch and filled + size > limit:
            yield batch
            batch, filled = [], 0
        batch.append(record)
        filled += size
    if batch:
        yield batch
