from hypothesis import given
from hypothesis import strategies as st

from bridge.events import Event, source_of, to_message, to_records
from bridge.log.follower import Stretch
from bridge.log.follower.stretch import chunk_decoder_of
from bridge.store.seam import Chunk, Entry, Partition
from bridge.topics import OwnTopics

TEXTS = st.sampled_from([b"a", b"a", b"a", b"b", b"\xff", b""])


@st.composite
def records(draw):
    """Mostly alike, as in a page, and sometimes as a stranger might write them."""
    event = Event(draw(TEXTS), draw(TEXTS), draw(TEXTS), draw(TEXTS))
    account = draw(st.sampled_from(["x", "x", "x", "y", None]))
    [record] = to_records([event], source_of(draw(st.sampled_from("fffg"))), 1, account)
    headers = list(record.headers)
    if draw(st.integers(0, 5)) == 0:
        at = draw(st.integers(2, len(headers) - 1))
        headers[at] = draw(st.sampled_from([("other", b"1"), (headers[at][0], b"x")]))
    return record.key, record.value, headers


@given(st.lists(st.tuples(records(), st.integers(1, 3)), max_size=30))
def test_decoding_a_chunk_gives_what_decoding_each_record_does(runs):
    found = [record for record, count in runs for _ in range(count)]
    entries = [Entry(offset, 1.0, *record) for offset, record in enumerate(found)]
    chunk = Chunk(Partition("n.events", 0), entries, len(entries))
    stretch = Stretch(0, chunk, chunk_decoder_of("n.events", OwnTopics("n")))
    each = [(e.offset, to_message(e.key, e.value, e.headers, e.time)) for e in entries]
    assert stretch.events == [(offset, message) for offset, message in each if message]
