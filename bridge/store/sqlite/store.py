"""One process writes the file, and within it only the shard that was opened last."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager, closing
from functools import partial
from pathlib import Path

from bridge.events import Record
from bridge.store.seam import (
    Entry,
    Fenced,
    Host,
    Log,
    Ownership,
    Partition,
    Refused,
    Shard,
    Store,
    Topic,
    Unavailable,
)
from bridge.store.sqlite.append import MAX_RECORD_BYTES, append, create_topic, ensure_room
from bridge.store.sqlite.database import Database, DiskFull, path_of
from bridge.store.sqlite.erasure import Scrubber, erase_step
from bridge.store.sqlite.lock import StoreLock
from bridge.store.sqlite.log import SqliteLog
from bridge.store.sqlite.retention import prune
from bridge.store.sqlite.schema import connect_to_write
from bridge.topics import OwnTopics

COMMANDS_SECONDS = 90 * 86_400.0  # at least: they are the audit log


@asynccontextmanager
async def open_store(name: str, data_dir: Path, retention: float) -> AsyncIterator[Store]:
    """Raises `Refused` if another gateway has the store. `retention` is in seconds."""
    path = path_of(name, data_dir)
    with closing(StoreLock(path)) as lock:
        lock.hold()

        def connect(path: Path) -> sqlite3.Connection:
            lock.hold()
            return connect_to_write(path)

        async with (
            aclosing(Database(path, connect)) as database,
            aclosing(SqliteLog(path, poll_seconds=None)) as log,
        ):
            store = SqliteStore(database, log, OwnTopics(name), retention)
            await store.prepare()
            yield store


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
        self._scrubber = Scrubber((topics.notes, topics.content))
        self._was_full = False

    async def prepare(self) -> None:
        self._created.clear()
        self.created_at, self.secret = await self._database.run(_birth)
        for name in self._topics.always:
            await self.topic(name)

    async def topic(self, name: str, *, fresh: bool = False) -> Topic:
        """Its settings never change, and it lasts as long as the file."""
        if name not in self._created:
            compacted = name in self._topics.compacted
            await self._database.run(lambda db: create_topic(db, name, compacted))
            self._created.add(name)
        return Topic(1, MAX_RECORD_BYTES, repr(self.created_at), self._retention_of(name))

    async def topic_ids(self, names: Collection[str]) -> dict[str, str]:
        created_at, _ = await self._database.run(_birth)
        return dict.fromkeys(self._created.intersection(names), repr(created_at))

    async def is_in_use(self) -> bool:
        return False  # the lock has decided it

    async def erase(self, unwanted: Callable[[str, Entry], bool]) -> bool:
        def rebuild(db: sqlite3.Connection) -> None:
            db.commit()
            self._scrubber.rebuild(db)

        query = "SELECT name FROM topics WHERE NOT compacted"
        for (topic,) in await self._database.run(lambda db: db.execute(query).fetchall()):
            after: int | None = 0
            while after is not None:  # in steps, between which commits go on
                step = partial(erase_step, topic=topic, after=after, unwanted=unwanted)
                after = await self._database.run(step)
        await self._database.run(rebuild)
        return True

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
        shard.connection = await self._database.run(lambda db: db)
        if self._was_full:  # a small commit may still fit, and would let the tasks start again
            await self._database.run(ensure_room)
            self._was_full = False
        yield shard

    async def commit(
        self, writer: "SqliteShard", records: Mapping[Partition, Sequence[Record]]
    ) -> None:
        if writer is not self._writer:
            raise Fenced("the shard was opened again")
        try:
            await self._append(records, writer.connection)
        except DiskFull:
            self._was_full = True
            raise

    def _retention_of(self, topic: str) -> float:
        if topic in self._topics.compacted:
            return 0.0
        return max(self._retention, COMMANDS_SECONDS if topic == self._topics.commands else 0.0)

    async def _append(
        self, records: Mapping[Partition, Sequence[Record]], expected: object = None
    ) -> None:
        loop = asyncio.get_running_loop()

        def write(db: sqlite3.Connection) -> None:
            if expected not in (None, db):
                raise Unavailable("the store's file was deleted or replaced")
            now = time.time()
            added = sum(append(db, *part, now) for part in records.items())
            prune(db, now, self._retention_of, added, self._needs.values())
            db.commit()
            # From the thread, because a commit whose caller was cancelled may still land.
            loop.call_soon_threadsafe(self._wake_readers)
            self._scrubber.after_commit(db, records)

        await self._database.run(write)


def _birth(db: sqlite3.Connection) -> tuple[float, bytes]:
    created_at, secret = db.execute("SELECT created_at, secret FROM store").fetchone()
    return created_at, secret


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
        self.connection: sqlite3.Connection | None = None  # to the file whose state it has read
        self._store = store

    async def commit(self, records: Mapping[Partition, Sequence[Record]]) -> None:
        await self._store.commit(self, records)
