"""A fetch that is told which bytes are sought skips records, but never one that has them."""

from aiokafka.record.default_records import DefaultRecordBatchBuilder
from hypothesis import given
from hypothesis import strategies as st

from bridge.store.kafka.committed import unpack
from bridge.store.seam import Partition

GZIP = 1


def batch(first, count, codec):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 2**20)
    for number in range(count):
        builder.append(number, 0, b"<%d>" % (first + number), b"x" * 200, [])
    return first.to_bytes(8) + bytes(builder.build()[8:])


@given(
    shapes=st.lists(st.tuples(st.integers(1, 5), st.sampled_from([0, 0, 0, GZIP])), min_size=1),
    wanted=st.integers(0, 40),
    fetch_bytes=st.integers(1_200, 5_000),
)
def test_a_sought_record_is_found_whatever_the_batches_and_the_cuts(shapes, wanted, fetch_bytes):
    batches, end = {}, 0
    for count, codec in shapes:
        batches[end], end = batch(end, count, codec), end + count
    position, offsets = 0, []
    while position < end:
        data = b"".join(each for first, each in batches.items() if first >= position)[:fetch_bytes]
        _, entries, position = unpack(Partition("t", 0), position, data, None, b"<%d>" % wanted)
        offsets += [entry.offset for entry in entries]
    assert (position, wanted in offsets) == (end, wanted < end)


def test_what_follows_the_first_record_is_not_decoded_if_it_lacks_what_is_sought():
    data = batch(0, 2, 0) + batch(2, 3, 0)
    _, entries, position = unpack(Partition("t", 0), 0, data, None, b"<9>")
    assert (len(entries), position) == (1, 5)
