"""What the gateway may assume of any store. Every test runs on SQLite and on a real Kafka."""

import asyncio
import os
import time
from contextlib import suppress

import pytest

from bridge.config import Config
from bridge.events import Record
from bridge.store import open_log, open_store
from bridge.store.scan import scan
from bridge.store.seam import Fenced, Partition, PositionLost, Refused
from bridge.topics import OwnTopics
from tests.store.ownership_support import FakeHost, running
from tests.store.support import entries_of, keys_of, records

PATIENCE = 30


async def state_of(log, partition):
    newest = {entry.key: entry.value for entry in await entries_of(log, partition)}
    newest.pop(b"layout", None)  # the Kafka store's own record
    return {key: value for key, value in newest.items() if value is not None}


async def next_entries(reader):
    async with asyncio.timeout(PATIENCE):
        while True:
            chunks = await reader.read(2 * PATIENCE)  # longer: only a commit can end this in time
            if entries := [entry for chunk in chunks for entry in chunk.entries]:
                return entries


@pytest.fixture(params=["sqlite", "kafka"])
def config(request, name, tmp_path):
    if request.param == "kafka":
        where = {"kafka": {"bootstrap_servers": request.getfixturevalue("kafka").bootstrap}}
    else:
        where = {"data_dir": str(tmp_path)}
    return Config.model_validate({"name": name, "accounts": {"a": {"token": "unused"}}, **where})


@pytest.fixture
def events(name):
    return Partition(f"{name}.events", 0)


@pytest.fixture
def state(name):
    return Partition(OwnTopics(name).state, 0)


@pytest.fixture
async def store(config, events):
    async with open_store(config) as store:
        await store.prepare()
        await store.topic(events.topic)
        yield store


@pytest.fixture
async def shard(store):
    async with store.open_shard(0) as shard:
        yield shard


async def test_records_come_back_unchanged_and_in_order(store, shard, events):
    written = [
        Record("ключ".encode(), b"\x00\xff\n", [("b", b"\xfe"), ("a", b""), ("b", b"again")]),
        Record(b"empty", b""),
        *records(b"same", b"same", *(b"%d" % n for n in range(50))),
    ]
    for start in range(0, len(written), 20):
        await shard.commit({events: written[start : start + 20]})

    read = await entries_of(store.log, events)

    assert [(e.key, e.value, list(e.headers)) for e in read] == [
        (r.key, r.value, list(r.headers)) for r in written
    ]
    assert [e.offset for e in read] == sorted({e.offset for e in read})


async def test_an_oversized_record_is_refused_with_its_whole_commit(store, shard, events, state):
    limit = (await store.topic(events.topic)).max_record_bytes
    await shard.commit({state: [Record(b"cursor", b"1")], events: records(b"kept")})
    with pytest.raises(Refused):
        await shard.commit(
            {
                state: [Record(b"cursor", b"2")],
                events: [*records(b"small"), Record(b"large", os.urandom(limit + 1))],
            }
        )

    async with store.open_shard(0):
        assert await state_of(store.log, state) == {b"cursor": b"1"}
        assert await keys_of(store.log, events) == [b"kept"]


async def test_a_record_of_exactly_the_stated_limit_is_accepted(store, shard, events):
    limit = (await store.topic(events.topic)).max_record_bytes
    value = os.urandom(limit - Record(b"k", b"").size())

    await shard.commit({events: [Record(b"k", value)]})

    assert [entry.value for entry in await entries_of(store.log, events)] == [value]


async def test_a_cancelled_commit_lands_whole_or_not_at_all(store, events, state):
    for number, delay in enumerate([0, 0.002, 0.02, PATIENCE]):
        page = records(*(b"%d-%d" % (number, n) for n in range(100)))
        async with store.open_shard(0) as shard:
            with suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await shard.commit({events: page, state: records(b"%d" % number)})

    async with store.open_shard(0):
        pages = await state_of(store.log, state)
        published = await keys_of(store.log, events)

    assert b"3" in pages
    assert published == [b"%s-%d" % (page, n) for page in pages for n in range(100)]


async def test_opening_a_shard_again_fences_its_earlier_writer(store, shard, events):
    await shard.commit({events: records(b"before")})

    async with store.open_shard(0) as successor:
        with pytest.raises(Fenced):
            await shard.commit({events: records(b"zombie")})
        await successor.commit({events: records(b"after")})

    assert await keys_of(store.log, events) == [b"before", b"after"]


async def test_state_outlives_the_store_that_wrote_it(config, state):
    async with open_store(config) as first:
        await first.prepare()
        async with first.open_shard(0) as shard:
            await shard.commit({state: records(b"kept", b"changed", b"deleted")})
            await shard.commit({state: [Record(b"changed", b"new"), Record(b"deleted", None)]})

    async with open_store(config) as second:
        await second.prepare()
        async with second.open_shard(0):
            assert await state_of(second.log, state) == {b"kept": b"value", b"changed": b"new"}
    assert second.shard_count == first.shard_count >= 1
    assert second.created_at == first.created_at > 0


async def test_a_follower_sees_a_tombstone(store, shard, name):
    letters = Partition(OwnTopics(name).dead_letters, 0)
    await shard.commit({letters: records(b"letter")})
    async with store.log.reader({letters: 0}) as reader:
        (letter,) = await next_entries(reader)
        await shard.commit({letters: [Record(b"letter", None)]})
        (tombstone,) = await next_entries(reader)

    assert (tombstone.key, tombstone.value) == (b"letter", None)
    assert tombstone.offset > letter.offset


async def test_extents_cover_every_partition_and_every_entry(store, shard, events):
    count = (await store.topic(events.topic)).partitions
    empty = {Partition(events.topic, number): (0, 0) for number in range(count)}
    assert await store.log.extents(events.topic) == empty

    await shard.commit({events: records(b"a", b"b", b"c")})

    first, end = (await store.log.extents(events.topic))[events]
    offsets = [entry.offset for entry in await entries_of(store.log, events)]
    assert len(offsets) == 3
    assert first <= offsets[0] < offsets[-1] < end


async def test_reading_can_start_in_the_middle_of_a_commit(store, shard, events):
    await shard.commit({events: records(b"a", b"b", b"c")})
    _, second, _ = await entries_of(store.log, events)

    async with store.log.reader({events: second.offset}) as reader:
        assert [entry.key for entry in await next_entries(reader)] == [b"b", b"c"]


async def test_a_time_gives_the_offset_of_what_was_published_since(store, shard, events):
    await shard.commit({events: records(b"old")})
    await asyncio.sleep(0.005)  # Kafka's times are whole milliseconds
    between = time.time()
    await asyncio.sleep(0.005)
    await shard.commit({events: records(b"new")})
    old, new = await entries_of(store.log, events)

    async def offset_at(moment):
        return (await store.log.offsets_at(events.topic, moment))[events]

    assert old.time < between < new.time
    assert await offset_at(between - 3600) == old.offset
    assert old.offset < await offset_at(between) <= new.offset
    assert await offset_at(between + 3600) > new.offset


async def test_a_read_waits_for_the_next_commit(store, shard, events):
    async with store.log.reader({events: 0}) as reader, asyncio.TaskGroup() as tasks:
        assert not await reader.read(0.05)
        waiting = tasks.create_task(next_entries(reader), name="reader")
        await shard.commit({events: records(b"awaited")})

    assert [entry.key for entry in waiting.result()] == [b"awaited"]


async def test_cancelled_reads_lose_nothing(store, shard, events):
    keys = [b"%d" % number for number in range(10)]
    seen = []
    async with store.log.reader({events: 0}) as reader:
        for number, key in enumerate(keys):
            await shard.commit({events: records(key)})
            with suppress(TimeoutError):
                async with asyncio.timeout(number / 2000):
                    seen += [e.key for chunk in await reader.read(1) for e in chunk.entries]
        while keys[-1] not in seen:
            seen += [entry.key for entry in await next_entries(reader)]

    assert seen == keys


async def test_a_backlog_arrives_in_bounded_chunks(store, shard, events):
    backlog = [Record(b"%d" % number, os.urandom(10_000)) for number in range(600)]
    await shard.commit({events: backlog})

    chunks = [chunk async for chunk in scan(store.log, await store.log.extents(events.topic))]

    assert [e.key for chunk in chunks for e in chunk.entries] == [r.key for r in backlog]
    assert max(sum(len(e.value) for e in chunk.entries) for chunk in chunks) < 2_200_000


async def test_a_position_past_the_end_is_lost_rather_than_reset(store, shard, events):
    await shard.commit({events: records(b"a")})

    with pytest.raises(PositionLost) as lost:
        async with store.log.reader({events: 1000}) as reader:
            await reader.read(PATIENCE)

    assert lost.value.partition == events


async def test_a_missing_topic_has_no_partitions_and_asking_does_not_create_it(config, events):
    async with open_log(config) as log:
        assert await log.offsets_at(events.topic, 0) == {}
        assert await log.extents(events.topic) == {}


async def test_a_separate_log_follows_the_writer_without_disturbing_it(config, shard, events):
    await shard.commit({events: records(b"before")})
    async with open_log(config) as log, log.reader({events: 0}) as reader:
        assert [entry.key for entry in await next_entries(reader)] == [b"before"]
        await shard.commit({events: records(b"after")})
        assert [entry.key for entry in await next_entries(reader)] == [b"after"]


async def test_a_lone_replica_is_given_every_shard_and_the_store_confirms_it(store):
    ownership, host = store.ownership("alone"), FakeHost(busy={0})
    async with running(ownership, host):
        await ownership.confirm()
        assert host.owned == set(range(store.shard_count))
        assert ownership.holds()


async def test_a_replica_that_has_left_makes_way_for_the_next(store):
    for replica in ("first", "second"):
        ownership, host = store.ownership(replica), FakeHost()
        async with running(ownership, host):
            await ownership.confirm()
            assert host.owned == set(range(store.shard_count))
