"""One process writes the file, and within it only the shard that was opened last."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, contextmanager
from pathlib import Path

import filelock

from bridge.events import Record
from bridge.store.seam import Fenced, Host, Log, Ownership, Partition, Refused, Shard, Store, Topic
from bridge.store.sqlite.append import MAX_RECORD_BYTES, append, create_topic
from bridge.store.sqlite.database import Database, path_of, translated_errors
from bridge.store.sqlite.log import SqliteLog
from bridge.store.sqlite.retention import prune
from bridge.store.sqlite.schema import connect_to_write
from bridge.topics import OwnTopics


@asynccontextmanager
async def open_store(name: str, data_dir: Path, retention: float) -> AsyncIterator[Store]:
    """Raises `Refused` if another gateway has the store. `retention` is in seconds."""
    path = path_of(name, data_dir)
    with _exclusively(path):
        async with (
            aclosing(Database(path, connect_to_write)) as database,
            aclosing(SqliteLog(path, poll_seconds=None)) as log,
        ):
            store = SqliteStore(database, log, OwnTopics(name), retention)
            await store.prepare()
            yield store


@contextmanager
def _exclusively(path: Path) -> Iterator[None]:
    """Hold the operating system's lock, which ends with the process however that ends."""
    lock = filelock.FileLock(path.with_suffix(".lock"), blocking=False, mode=0o600)
    with translated_errors(path):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise Refused(
                f"another gateway is using {path}; stop it, or set another name or data_dir"
            ) from None
    try:
        yield
    finally:
        lock.release()


class SqliteStore:
    shard_count = 1

    def __init__(
        self, database: Database, log: SqliteLog, topics: OwnTopics, retention: float
    ) -> None:
        self.log: Log = log
        self.created_at = 0.0
        self.secret = b""
        self._database = database
        self._wake_readers = log.wake
        self._topics = topics
        self._retention = retention
        self._needs: dict[str, Mapping[Partition, int] | None] = {}
        self._writer: SqliteShard | None = None
        self._created: set[str] = set()

    async def prepare(self) -> None:
        self._created.clear()
        for name in self._topics.always:
            await self.topic(name)
        self.created_at, self.secret = await self._database.run(
            lambda db: db.execute("SELECT created_at, secret FROM store").fetchone()
        )

    async def topic(self, name: str) -> Topic:
        if name not in self._created:
            compacted = name in self._topics.compacted
            await self._database.run(lambda db: create_topic(db, name, compacted))
            self._created.add(name)
        return Topic(partitions=1, max_record_bytes=MAX_RECORD_BYTES)

    async def post(self, partition: Partition, record: Record) -> None:
        await self._append({partition: [record]})

    def ownership(self, replica: str) -> Ownership:
        return SoleOwnership()

    def keep(self, holder: str, positions: Mapping[Partition, int] | None) -> None:
        self._needs = self._needs | {holder: positions}  # a new one: the old is read by a thread

    @asynccontextmanager
    async def open_shard(self, number: int) -> AsyncIterator[Shard]:
        if number != 0:
            raise Refused(f"the embedded store has one shard, so there is no shard {number}")
        self._writer = shard = SqliteShard(self)
        # Transactions run in order: after this one, the last writer's commit has been settled.
        await self._database.run(lambda _: None)
        yield shard

    async def commit(self, writer: Shard, records: Mapping[Partition, Sequence[Record]]) -> None:
        if writer is not self._writer:
            raise Fenced("the shard was opened again")
        await self._append(records)

    async def _append(self, records: Mapping[Partition, Sequence[Record]]) -> None:
        loop = asyncio.get_running_loop()

        def write(db: sqlite3.Connection) -> None:
            now = time.time()
            added = sum(append(db, *part, now) for part in records.items())
            prune(db, now, self._retention, added, self._needs.values())
            db.commit()
            # From the thread, because a commit whose caller was cancelled may still land.
            loop.call_soon_threadsafe(self._wake_readers)

        await self._database.run(write)


class SoleOwnership:
    """The lock on the file has decided it."""

    async def run(self, host: Host) -> None:
        host.own({0})
        await asyncio.Future()

    def holds(self) -> bool:
        return True

    async def confirm(self) -> None:
        pass


class SqliteShard:
    def __init__(self, store: SqliteStore) -> None:
        self._store = store

    async def commit(self, records: Mapping[Partition, Sequence[Record]]) -> None:
        await self._store.commit(self, records)
