"""Each fault that could lose, double or stall records, provoked on a real broker."""

import asyncio
import gc
import logging
import os
import time
from pathlib import Path

import confluent_kafka
import pytest

from bridge.events import Record
from bridge.store.kafka import committed, failures, open_store
from bridge.store.seam import Fenced, Partition, PositionLost, Refused, Unavailable
from dev.proxy import Api
from tests.harness import until
from tests.store.support import config_for, entries_of, keys_of, records


@pytest.fixture
def events(name):
    return Partition(f"{name}.events", 0)


@pytest.fixture
def state(name):
    return Partition(f"{name}.state", 0)


@pytest.fixture
async def store(proxy, name, caplog):
    gc.collect()  # what earlier tests forgot is not this one's fault
    async with open_store(name, config_for(proxy)) as store:
        yield store
    gc.collect()  # asyncio reports a forgotten error only now
    logged = caplog.get_records("call") + caplog.records
    assert not [record for record in logged if record.name.startswith(("asyncio", "aiokafka"))]


@pytest.fixture
async def shard(store, events, state):
    async with store.open_shard(0) as shard:
        await shard.commit({events: records(b"first"), state: records(b"first")})
        yield shard


@pytest.fixture
def impatient(monkeypatch):
    return lambda: monkeypatch.setattr(failures, "DEADLINE_SECONDS", 0.5)


def stranger(kafka, **settings):
    return confluent_kafka.Producer({"bootstrap.servers": kafka.bootstrap, **settings})


def open_transaction(kafka, transactional_id, partition):
    producer = stranger(kafka, **{"transactional.id": transactional_id})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(partition.topic, b"value", b"undecided", partition=partition.number)
    producer.flush(30)
    return producer


def producer_tasks():
    files = [task.get_coro().cr_code.co_filename for task in asyncio.all_tasks()]
    return [file for file in files if "kafka" in Path(file).parent.name]


async def test_a_rejected_batch_fails_its_whole_commit(store, shard, events, state, operator):
    await operator.set(events.topic, "max.message.bytes", "1000")

    with pytest.raises(Refused, match=r"max\.message\.bytes"):
        await shard.commit({state: records(b"cursor"), events: [Record(b"big", bytes(2000))]})
    with pytest.raises(Unavailable, match="open it again"):
        await shard.commit({state: records(b"reused")})

    async with store.open_shard(0):
        assert await keys_of(store.log, state) == [b"first"]


async def test_a_record_that_the_broker_calls_invalid_is_refused(shard, state):
    with pytest.raises(Refused, match="InvalidRecord"):
        await shard.commit({state: [Record(None, b"a compacted topic needs a key")]})


async def test_batches_stay_under_the_limit_of_their_topic(store, events, operator, proxy):
    await operator.create(events.topic, {"max.message.bytes": "2000"})
    page = [Record(b"%d" % number, os.urandom(number * 15)) for number in range(100)]
    async with store.open_shard(0) as shard:
        await shard.commit({events: page})
        sent = proxy.requests[Api.PRODUCE]
        with pytest.raises(Refused, match="takes 2000"):
            await shard.commit({events: [*page, Record(b"big", bytes(2000))]})

    assert proxy.requests[Api.PRODUCE] == sent
    assert [e.value for e in await entries_of(store.log, events)] == [r.value for r in page]


@pytest.mark.parametrize("kind", [Api.ADD_PARTITIONS_TO_TXN, Api.PRODUCE, Api.END_TXN, None])
async def test_a_commit_without_a_broker_ends_and_leaves_no_task(
    shard, events, proxy, impatient, kind
):
    impatient()
    proxy.stall(kind) if kind is not None else proxy.cut()

    with pytest.raises(Unavailable):
        await shard.commit({events: records(b"stuck")})

    await until(lambda: not producer_tasks(), timeout=3)


async def test_opening_without_a_coordinator_ends_and_leaves_no_task(store, proxy, impatient):
    impatient()
    proxy.stall(Api.FIND_COORDINATOR)

    with pytest.raises(Unavailable, match="in time"):
        await store.open_shard(0).__aenter__()

    await until(lambda: not producer_tasks(), timeout=3)


async def test_a_batch_whose_answer_is_lost_is_not_doubled(store, shard, events, proxy):
    proxy.drop_answer(Api.PRODUCE)

    await shard.commit({events: records(b"once")})

    assert await keys_of(store.log, events) == [b"first", b"once"]


async def test_the_end_of_a_transaction_is_never_sent_twice(store, shard, events, proxy):
    proxy.requests.clear()
    proxy.drop_answer(Api.END_TXN)

    with pytest.raises(Unavailable, match="did not confirm"):
        await shard.commit({events: records(b"landed")})

    assert proxy.requests[Api.END_TXN] == 1
    async with store.open_shard(0):
        assert await keys_of(store.log, events) == [b"first", b"landed"]


async def test_a_writer_fenced_in_mid_commit_publishes_nothing(store, shard, events, proxy):
    proxy.requests.clear()
    proxy.stall(Api.END_TXN)
    commit = asyncio.create_task(shard.commit({events: records(b"zombie")}), name="zombie")
    await until(lambda: proxy.requests[Api.END_TXN])

    async with store.open_shard(0):
        proxy.heal()
        with pytest.raises(Fenced):
            await commit
        assert await keys_of(store.log, events) == [b"first"]


async def test_a_fenced_writer_leaves_no_error_for_asyncio_to_log(store, events, state, caplog):
    async with store.open_shard(0) as zombie, store.open_shard(0):
        with pytest.raises(Fenced):
            await zombie.commit({events: records(b"a"), state: records(b"a")})
    del zombie
    await asyncio.sleep(0)
    gc.collect()

    assert not caplog.records


async def test_a_transaction_told_to_wait_retries_within_two_milliseconds(
    kafka, name, events, monkeypatch
):
    pauses, sleep = [], asyncio.sleep

    async def spy(seconds):
        pauses.append(seconds)
        await sleep(seconds)

    async with open_store(name, config_for(kafka)) as store, store.open_shard(0) as shard:
        await shard.commit({events: records(b"first")})
        monkeypatch.setattr(asyncio, "sleep", spy)
        async with asyncio.timeout(60):
            while not pauses:
                await shard.commit({events: records(b"again")})

    assert pauses[0] <= 0.002


async def test_a_commit_outlasts_a_short_loss_of_every_connection(store, shard, events, proxy):
    proxy.cut()
    commit = asyncio.create_task(shard.commit({events: records(b"patient")}), name="commit")
    await until(lambda: shard._producer._setback)
    proxy.heal()

    await commit

    assert await keys_of(store.log, events) == [b"first", b"patient"]


async def test_a_topic_created_anew_under_a_writer_gets_no_commit(store, shard, events, operator):
    await operator.delete(events.topic)
    await operator.create(events.topic)

    with pytest.raises(Unavailable, match="created anew"):
        await shard.commit({events: records(b"misplaced")})

    async with store.open_shard(0):
        assert await keys_of(store.log, events) == []


async def test_sequence_numbers_wrap_as_the_broker_expects(store, shard, events):
    async with store.open_shard(1) as old:  # the broker takes any first number from a new writer
        old._producer._sequences[events] = 2**31 - 2
        await old.commit({events: records(b"a", b"b", b"c")})
        await old.commit({events: records(b"d")})

    assert await keys_of(store.log, events) == [b"first", b"a", b"b", b"c", b"d"]


async def test_a_partition_added_under_an_open_shard_can_be_written(store, shard, events, operator):
    await operator.grow(events.topic, 2)
    await store.prepare()
    added = Partition(events.topic, 1)

    await shard.commit({added: records(b"new")})

    assert await keys_of(store.log, added) == [b"new"]
    with pytest.raises(Refused, match="no partition 2"):
        await shard.commit({Partition(events.topic, 2): records(b"nowhere")})


async def test_a_writer_does_not_bring_a_deleted_topic_back(shard, events, operator, name):
    await operator.delete(events.topic)

    with pytest.raises(Unavailable, match="no longer exists"):
        await shard.commit({events: records(b"orphan")})

    await operator.create(f"{name}.later", {})  # anything created before it would show by now
    assert events.topic not in operator.topics()


async def test_an_open_transaction_does_not_hide_newer_state(kafka, name, store, shard, state):
    other = open_transaction(kafka, f"{name}.other", state)
    await shard.commit({state: records(b"newest")})
    end = (await store.log.extents(state.topic))[state].end
    other.abort_transaction(30)

    first, newest = await entries_of(store.log, state)

    assert (first.key, newest.key) == (b"first", b"newest")
    assert newest.offset < end


async def test_aborted_records_move_the_position_and_nothing_else(kafka, name, store, events):
    await store.topic(events.topic)
    open_transaction(kafka, f"{name}.other", events).abort_transaction(30)

    async with store.log.reader({events: 0}) as reader:
        assert await reader.read(30) == [(events, [], 2)]


async def test_state_is_read_past_the_empty_markers_of_compaction(
    kafka, name, store, state, operator, monkeypatch
):
    eager = {"segment.ms": "100", "min.cleanable.dirty.ratio": "0.01", "delete.retention.ms": "100"}
    await operator.create(state.topic, {"cleanup.policy": "compact", **eager})
    empty_markers = []
    is_abort = committed._is_abort_marker

    def spy(batch):
        markers = list(batch)
        empty_markers.extend([] if markers else [batch])
        return is_abort(iter(markers))

    monkeypatch.setattr(committed, "_is_abort_marker", spy)
    # The marker that fences a writer is all that is left of it, so the cleaner only empties it.
    open_transaction(kafka, f"{name}.other", state)
    stranger(kafka, **{"transactional.id": f"{name}.other"}).init_transactions(30)
    async with store.open_shard(0) as shard, asyncio.timeout(120):
        while not empty_markers:
            newest = b"%f" % time.time()
            await shard.commit({state: [Record(b"cursor", newest)]})
            assert (await entries_of(store.log, state))[-1].value == newest
            await asyncio.sleep(0.1)


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
async def test_records_of_other_writers_are_read(kafka, store, events, codec):
    await store.topic(events.topic)
    producer = stranger(kafka, **{"compression.type": codec})
    producer.produce(events.topic, bytes(500), None, partition=0, headers=[("void", None)])
    producer.flush(30)

    (entry,) = await entries_of(store.log, events)

    assert (entry.key, entry.value, entry.headers) == (b"", bytes(500), [("void", b"")])


async def test_a_reader_fetches_only_while_it_is_read(store, shard, events, proxy):
    await shard.commit({events: [Record(b"k", bytes(500_000))] * 8})
    async with store.log.reader({events: 0}) as reader:
        await reader.read(30)
        fetches = proxy.requests[Api.FETCH]
        await shard.commit({events: records(b"later")})

        assert proxy.requests[Api.FETCH] == fetches


async def test_a_reader_survives_a_broken_connection_but_reports_a_lost_broker(
    store, shard, events, proxy
):
    async with store.log.reader({events: 0}) as reader:
        proxy.drop_answer(Api.FETCH)
        (chunk,) = await reader.read(30)
        assert [entry.key for entry in chunk.entries] == [b"first"]

        proxy.cut()
        with pytest.raises(Unavailable):
            await reader.read(60)


async def test_a_position_that_retention_has_passed_is_lost(store, shard, events, operator):
    await entries_of(store.log, events)
    cut = confluent_kafka.TopicPartition(*events, 1)
    (deletion,) = operator.client.delete_records([cut]).values()
    deletion.result()

    async with store.log.reader({events: 0}) as reader:
        with pytest.raises(PositionLost):
            await reader.read(30)


async def test_debug_logging_shows_no_request(shard, events, caplog):
    with caplog.at_level(logging.DEBUG):
        await shard.commit({events: records(b"private")})

    assert "private" not in caplog.text


async def test_a_fenced_writer_that_changes_its_timeout_fences_nobody(store, shard, events):
    shard._producer._timeout = 60  # as after a quota that has since been lifted
    await shard.commit({events: records(b"shortened")})
    shard._producer._timeout = 60

    async with store.open_shard(0) as successor:
        with pytest.raises(Fenced):
            await shard.commit({events: records(b"zombie")})
        await successor.commit({events: records(b"next")})

    assert await keys_of(store.log, events) == [b"first", b"shortened", b"next"]


@pytest.mark.parametrize("compression", ["gzip", "snappy", "lz4", "zstd"])
async def test_the_compression_setting_shrinks_what_is_sent(name, events, proxy, compression):
    sizes, page = [], [Record(b"key", bytes(10_000))] * 10
    proxy.rewrites[Api.FETCH] = lambda answer: sizes.append(len(answer)) or answer
    async with open_store(name, config_for(proxy, compression=compression)) as store:
        async with store.open_shard(0) as shard:
            await shard.commit({events: page})
        entries = await entries_of(store.log, events)

    assert [entry.value for entry in entries] == [record.value for record in page]
    assert max(sizes) < 10_000


async def test_a_limit_raised_under_an_open_shard_is_used(store, shard, events, operator):
    await operator.set(events.topic, "max.message.bytes", "3000000")

    await shard.commit({events: [Record(b"large", bytes(2_000_000))]})

    assert await keys_of(store.log, events) == [b"first", b"large"]
