"""The encoder against two decoders that share no code with it: aiokafka's and librdkafka's."""

import struct

import pytest
from aiokafka.record.memory_records import MemoryRecords
from hypothesis import given
from hypothesis import strategies as st

from bridge.events import Event, EventRecords, Events, JoinedRecords, Record
from bridge.store import open_store
from bridge.store.kafka.batches import encode
from bridge.store.seam import Partition
from dev.audit import committed
from tests.kafka_admin import Admin

NOW_MS = 1_700_000_000_000
CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]


def sized(*sizes):
    """Lengths on both sides of where a varint grows."""
    return st.builds(bytes.__mul__, st.binary(min_size=1, max_size=1), st.sampled_from(sizes))


fields = st.binary(min_size=1, max_size=8) | sized(63, 64, 512)
values = st.binary(max_size=8) | sized(63, 64, 4095, 4096, 8191, 8192, 70_000)
events = st.builds(Event, fields, fields, st.none() | fields, values)
pages = st.builds(
    EventRecords,
    st.lists(events, max_size=5).map(Events.of),
    fields,
    st.integers(0, 2**63),
    st.none() | st.text("aé:", min_size=1, max_size=70),
)
plain = st.builds(
    Record,
    st.binary(max_size=70),
    st.none() | values,
    st.lists(st.tuples(st.text("aé", min_size=1, max_size=40), values), max_size=3),
    st.none() | st.integers(NOW_MS - 10**10, NOW_MS + 9).map(lambda ms: ms / 1000),
)


def joined(parts):
    records = JoinedRecords()
    records.parts += parts
    return records


commits = st.lists(pages | st.lists(plain, max_size=4), max_size=4).map(joined)


def described(records, now_ms=NOW_MS):
    return [
        (each.key, each.value, list(each.headers), round(each.time * 1000) if each.time else now_ms)
        for each in records
    ]


def decoded(batches):
    found = []
    for batch in batches:
        sealed = batch.seal(7, 3, len(found))
        read = MemoryRecords(sealed).next_batch()
        assert read.validate_crc()
        assert (read.producer_id, read.producer_epoch, read.base_sequence) == (7, 3, len(found))
        assert (read.is_transactional, len(sealed)) == (True, batch.size)
        records = list(read)
        assert [each.offset for each in records] == list(range(batch.count))
        assert struct.unpack_from(">q", sealed, 35)[0] == max(each.timestamp for each in records)
        found += [(each.key, each.value, list(each.headers), each.timestamp) for each in records]
    return found


@given(commits, st.sampled_from([100, 1_000, 2**20]), st.sampled_from(CODECS))
def test_aiokafka_reads_back_what_was_encoded_in_batches_within_the_limit(records, limit, codec):
    batches = list(encode(records, limit, NOW_MS, codec))
    assert decoded(batches) == described(records)
    assert all(batch.size <= limit or batch.count == 1 for batch in batches)


@given(pages)
def test_a_page_encoded_as_a_whole_has_the_bytes_of_its_records_one_by_one(page):
    assert list(encode(page, 2**20, NOW_MS)) == list(encode(list(page), 2**20, NOW_MS))


@given(plain, st.sampled_from(CODECS))
def test_no_record_takes_more_than_its_stated_size(record, codec):
    [batch] = encode([record], 1, NOW_MS, codec)
    assert batch.size <= record.size()


@pytest.mark.parametrize("codec", CODECS)
def test_many_small_records_fill_several_batches_and_compress(codec):
    records = [Record(b"%d" % number, b"the same value" * 3) for number in range(10_000)]
    batches = list(encode(records, 2**20, NOW_MS, codec))
    assert decoded(batches) == described(records)
    assert (sum(batch.size for batch in batches) < 250_000) == (codec != "none")


@pytest.mark.parametrize("codec", CODECS)
async def test_a_broker_takes_and_librdkafka_reads_what_was_encoded(kafka_rig, codec):
    examples = []
    given(commits)(lambda records: examples.append(records))()
    config = kafka_rig.config(kafka=kafka_rig.settings()["kafka"] | {"compression": codec})
    events = Partition(config.own_topics.events, 0)
    parts = [part for records in examples for part in records.parts]
    await Admin(kafka_rig).create("events", {"retention.ms": "-1"})
    async with open_store(config) as store, store.open_shard(0) as shard:
        await shard.commit({events: joined(parts)})
    found = list(committed(kafka_rig.bootstrap, events.topic))
    assert len(found) > 50
    for record, message in zip(joined(parts), found, strict=True):
        read = message.key(), message.value(), message.headers() or []
        assert read == (record.key, record.value, list(record.headers))
        assert record.time is None or round(record.time * 1000) == message.timestamp()[1]
