"""What only the embedded store does: its file, its lock, its compaction and its retention."""

import asyncio
import sqlite3
import stat
import sys
from contextlib import asynccontextmanager, closing
from types import SimpleNamespace

import pytest

from bridge.events import Record
from bridge.store.seam import Partition, PositionLost, Refused, Unavailable
from bridge.store.sqlite import open_log, open_store, schema
from bridge.store.sqlite.retention import STEP_BATCHES, TOMBSTONE_SECONDS
from tests.store.test_contract import entries_of, keys_of, next_entries, records, state_of

EVENTS = Partition("gateway.events", 0)
STATE = Partition("gateway.state", 0)
RETENTION = 100

ENDLESS_WRITER = """
import asyncio, itertools, pathlib, sys
from bridge.events import Record
from bridge.store.seam import Partition
from bridge.store.sqlite import open_store

async def main():
    async with open_store("gateway", pathlib.Path(sys.argv[1]), 3600) as store:
        await store.topic("gateway.events")
        async with store.open_shard(0) as shard:
            for end in itertools.count(10, 10):
                page = [Record(b"%d" % n, b"") for n in range(end - 10, end)]
                await shard.commit({
                    Partition("gateway.events", 0): page,
                    Partition("gateway.state", 0): [Record(b"count", b"%d" % end)],
                })
                print(end, flush=True)

asyncio.run(main())
"""


@asynccontextmanager
async def writing(folder):
    async with open_store("gateway", folder, RETENTION) as store, store.open_shard(0) as shard:
        await store.topic(EVENTS.topic)
        yield store.log, shard


@pytest.fixture
def file(tmp_path):
    return tmp_path / "gateway.sqlite3"


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1e9, time=lambda: clock.now)
    monkeypatch.setattr("bridge.store.sqlite.store.time", clock)
    return clock


def execute(file, script):
    with closing(sqlite3.connect(file)) as db:
        db.executescript(script)


async def assert_refused_untouched(file, message):
    before = file.read_bytes()
    with pytest.raises(Refused, match=message):
        async with writing(file.parent):
            pass
    with pytest.raises(Refused, match=message):
        async with open_log("gateway", file.parent) as log:
            await log.extents(EVENTS.topic)
    assert file.read_bytes() == before


async def test_the_folder_and_every_file_are_private(tmp_path):
    folder = tmp_path / "odd ?#% name"
    async with writing(folder):
        modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}

    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    assert modes["gateway.sqlite3"] == modes["gateway.sqlite3-wal"] == 0o600
    assert set(modes.values()) == {0o600}


async def test_a_killed_writer_frees_the_lock_and_leaves_whole_commits(tmp_path):
    writer = await asyncio.create_subprocess_exec(
        sys.executable, "-c", ENDLESS_WRITER, tmp_path, stdout=asyncio.subprocess.PIPE
    )
    try:
        await writer.stdout.readline()
        with pytest.raises(Refused, match="another gateway is using"):
            async with writing(tmp_path):
                pass
        async with open_log("gateway", tmp_path) as log:
            _, end = (await log.extents(EVENTS.topic))[EVENTS]
            async with log.reader({EVENTS: end}) as reader:
                assert (await next_entries(reader))[0].key == b"%d" % end
    finally:
        writer.kill()
        acknowledged, _ = await writer.communicate()

    async with writing(tmp_path) as (log, _):
        count = int((await state_of(log, STATE))[b"count"])
        assert await keys_of(log, EVENTS) == [b"%d" % number for number in range(count)]
    assert count >= max(map(int, acknowledged.split()), default=10)


async def test_a_log_creates_nothing_and_finds_a_file_that_appears_later(tmp_path):
    folder = tmp_path / "data"
    async with open_log("gateway", folder) as log:
        assert await log.extents(EVENTS.topic) == {}
        assert not folder.exists()
        async with writing(folder) as (_, shard):
            await shard.commit({EVENTS: records(b"a")})
        assert await keys_of(log, EVENTS) == [b"a"]

    assert {path.name for path in folder.iterdir()} <= {"gateway.sqlite3", "gateway.lock"}


async def test_a_newer_format_is_refused(file):
    async with writing(file.parent):
        pass
    execute(file, f"PRAGMA user_version = {schema.VERSION + 1}")

    await assert_refused_untouched(file, "upgrade threadpage-bridge")


async def test_another_programs_database_is_refused(file):
    execute(file, "CREATE TABLE recipes (name)")

    await assert_refused_untouched(file, "not a threadpage-bridge store")


async def test_a_file_that_is_no_database_is_refused(file):
    file.write_text("a shopping list\n" * 100)

    await assert_refused_untouched(file, "not a threadpage-bridge store")


async def test_a_truncated_file_is_refused(file):
    async with writing(file.parent) as (_, shard):
        await shard.commit({EVENTS: [Record(b"a", bytes(100_000))]})
    file.write_bytes(file.read_bytes()[:50_000])

    await assert_refused_untouched(file, "is damaged")


async def test_a_garbled_batch_is_reported_rather_than_skipped(file):
    async with writing(file.parent) as (log, shard):
        await shard.commit({EVENTS: records(b"a")})
        execute(file, "UPDATE batches SET records = x'c1'")

        with pytest.raises(Refused, match="is damaged"):
            await entries_of(log, EVENTS)


async def test_a_data_dir_that_is_a_file_names_the_setting(file):
    file.touch()

    with pytest.raises(Refused, match="set data_dir"):
        async with writing(file):
            pass


async def test_a_full_disk_fails_the_commit_whole_and_says_so(tmp_path, monkeypatch):
    # SQLite reports this limit with the same code as a full disk.
    settings = schema._WRITER_SETTINGS + "PRAGMA max_page_count = 50;"
    monkeypatch.setattr(schema, "_WRITER_SETTINGS", settings)
    async with writing(tmp_path) as (log, shard):
        with pytest.raises(Unavailable, match="is full; free some space"):
            await shard.commit({STATE: records(b"cursor"), EVENTS: [Record(b"a", bytes(500_000))]})

        assert await state_of(log, STATE) == {}


@pytest.mark.parametrize("partition", [Partition("unknown", 0), Partition(EVENTS.topic, 1)])
async def test_a_commit_to_a_missing_partition_is_refused(tmp_path, partition):
    async with writing(tmp_path) as (_, shard):
        with pytest.raises(Refused, match="does not exist"):
            await shard.commit({partition: records(b"a")})


async def test_compaction_keeps_the_newest_record_of_a_key_for_ever(tmp_path, clock):
    async with writing(tmp_path) as (log, shard):
        await shard.commit({STATE: records(b"a", b"b", b"a")})
        clock.now += 1000 * TOMBSTONE_SECONDS
        await shard.commit({STATE: records(b"b")})

        assert [(e.offset, e.key) for e in await entries_of(log, STATE)] == [(2, b"a"), (3, b"b")]


async def test_a_tombstone_is_purged_after_a_while_and_its_offset_stays_used(tmp_path, clock):
    async with writing(tmp_path) as (log, shard):
        await shard.commit({STATE: [Record(b"a", b"1"), Record(b"a", None)]})
        clock.now += TOMBSTONE_SECONDS - 1
        await shard.commit({EVENTS: records(b"traffic")})
        assert await keys_of(log, STATE) == [b"a"]

        clock.now += 2
        await shard.commit({EVENTS: records(b"traffic")})
        assert await keys_of(log, STATE) == []

        await shard.commit({STATE: records(b"b")})
        async with log.reader({STATE: 0}) as reader:
            assert [entry.offset for entry in await next_entries(reader)] == [2]


async def test_a_reader_that_retention_overtook_is_told(tmp_path, clock):
    async with writing(tmp_path) as (log, shard), log.reader({EVENTS: 0}) as reader:
        for key in (b"expired", b"kept", b"new"):
            await shard.commit({EVENTS: records(key)})
            clock.now += RETENTION * 0.6

        assert await keys_of(log, EVENTS) == [b"kept", b"new"]
        with pytest.raises(PositionLost):
            await reader.read(0)


async def test_a_clock_set_back_drops_nothing_early(tmp_path, clock):
    async with writing(tmp_path) as (log, shard):
        for key, step in [(b"a", -10 * RETENTION), (b"b", 10 * RETENTION), (b"c", 0)]:
            await shard.commit({EVENTS: records(key)})
            clock.now += step

        assert await keys_of(log, EVENTS) == [b"a", b"b", b"c"]


async def test_an_expired_backlog_goes_in_bounded_steps(tmp_path, clock):
    count = STEP_BATCHES + 10
    async with writing(tmp_path) as (log, shard):
        for _ in range(count):
            await shard.commit({EVENTS: records(b"old")})
        clock.now += 2 * RETENTION

        await shard.commit({STATE: records(b"cursor")})
        assert 0 < (await log.extents(EVENTS.topic))[EVENTS].first < count
        await shard.commit({STATE: records(b"cursor")})
        assert await log.extents(EVENTS.topic) == {EVENTS: (count, count)}


async def test_the_file_stops_growing_under_steady_traffic(file, clock):
    page = [Record(b"%d" % number, bytes(350)) for number in range(100)]

    async def size_after(commits):
        async with writing(file.parent) as (_, shard):
            for _ in range(commits):
                clock.now += RETENTION / 10
                await shard.commit({EVENTS: page, STATE: [Record(b"cursor", bytes(5000))]})
        return file.stat().st_size

    settled = await size_after(20)
    assert await size_after(100) < settled * 1.1
