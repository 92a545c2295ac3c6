"""The file's format. A file of another program, or of a newer format, is refused untouched."""

import sqlite3
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec

from bridge.events import EventRecords, Record
from bridge.store.seam import Entry, Extent, Partition, Refused
from bridge.store.sqlite.database import foreign

APPLICATION_ID = int.from_bytes(b"TPBr")
VERSION = 1

_CREATE = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};

CREATE TABLE store (created_at REAL NOT NULL, secret BLOB NOT NULL);
INSERT INTO store VALUES ({{now}}, randomblob(32));

-- The extent is kept apart from the records, so that dropping them never frees an offset.
CREATE TABLE topics (
    name TEXT PRIMARY KEY,
    compacted INTEGER NOT NULL,
    first_offset INTEGER NOT NULL DEFAULT 0,
    end_offset INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

-- Consecutive records of one commit. In a compacted topic a batch is one record, and has its key.
CREATE TABLE batches (
    topic TEXT NOT NULL,
    first_offset INTEGER NOT NULL,
    end_offset INTEGER NOT NULL,
    time REAL NOT NULL,
    key BLOB,
    tombstone INTEGER NOT NULL,
    records BLOB NOT NULL
);
CREATE INDEX in_order ON batches (topic, end_offset, time);
CREATE UNIQUE INDEX newest ON batches (topic, key) WHERE key IS NOT NULL;
CREATE INDEX tombstones ON batches (time) WHERE tombstone;
COMMIT;
"""

_WRITER_SETTINGS = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;  -- on macOS a plain fsync stops at the drive's cache
PRAGMA secure_delete = ON;  -- see erasure.py
PRAGMA journal_size_limit = 16777216;
"""

_decoder = msgspec.msgpack.Decoder(list[tuple[bytes, bytes | None, list[tuple[str, bytes]]]])


class NotCreated(Exception):
    """No gateway has set the file up yet."""


def connect_to_write(path: Path) -> sqlite3.Connection:
    """Set the file up if it is new. The caller holds the lock."""
    if not path.exists():
        for leftover in "-wal", "-shm":  # of a file that was deleted while it was open
            path.with_name(path.name + leftover).unlink(missing_ok=True)
        path.touch(mode=0o600)  # SQLite gives the files beside it the same mode
    with ExitStack() as on_error:
        db = on_error.enter_context(closing(_connect(path)))
        created = _is_created(db, path)
        db.executescript(_WRITER_SETTINGS)
        if not created:
            db.executescript(_CREATE.format(now=time.time()))
        on_error.pop_all()
    return db


def connect_to_read(path: Path) -> sqlite3.Connection:
    if not path.exists():
        raise NotCreated
    with ExitStack() as on_error:
        db = on_error.enter_context(closing(_connect(path)))
        db.execute("PRAGMA query_only = ON")
        if not _is_created(db, path):
            raise NotCreated
        on_error.pop_all()
    return db


def _connect(path: Path) -> sqlite3.Connection:
    # Readers too: under mode=ro they could not remove the -wal and -shm files that they create.
    return sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, isolation_level=None)


def _is_created(db: sqlite3.Connection, path: Path) -> bool:
    application, version, tables = db.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if not (application or tables):
        return False
    if application != APPLICATION_ID:
        raise foreign(path)
    if version > VERSION:
        raise Refused(
            f"{path} has format {version}, and this version reads up to {VERSION}; "
            "upgrade threadpage-bridge"
        )
    return True


def extent_of(db: sqlite3.Connection, partition: Partition) -> Extent | None:
    """None for a partition that does not exist."""
    query = "SELECT first_offset, end_offset FROM topics WHERE name = ?"
    row = db.execute(query, (partition.topic,)).fetchone()
    return Extent(*row) if row and partition.number == 0 else None


def pack(records: Sequence[Record]) -> bytes:
    if isinstance(records, EventRecords):
        events = records.events
        bodies = [memoryview(body) for body in events.bodies]  # a slice of a page is not bytes
        return msgspec.msgpack.encode([*zip(events.ids, bodies, records.headers(), strict=True)])
    return msgspec.msgpack.encode([(r.key, r.value, [*r.headers]) for r in records])


def unpack(packed: bytes, first_offset: int, published: float) -> list[Entry]:
    records = enumerate(_decoder.decode(packed), first_offset)
    return [Entry(offset, published, *record) for offset, record in records]
