import tracemalloc
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.config import RepeatWindow
from bridge.events import Event
from bridge.feeds.chunks import Chunk
from bridge.feeds.repeats import Repeats


def page(numbers):
    return [Event(b"id-%d" % number, b"t", None, b"{}") for number in numbers]


def stored_ids(state):
    return [each for stored in state.values() for each in Chunk.read(0, stored).ids()]


def apply(state, changes):
    for key, value in changes.items():
        state.pop(key, None) if value is None else state.update({key: value})


@pytest.fixture(scope="class", params=["usual sizes", "tiny sizes"])
def sizes(request):
    """With tiny ones, a few IDs merge chunks, grow the index and use each tag several times."""
    with pytest.MonkeyPatch.context() as patch:
        tiny = {"SMALL_CHUNK": 2, "FULL_CHUNK": 5, "_TAGS": 2, "_BUCKET_IDS": 3}
        for name, value in tiny.items() if request.param == "tiny sizes" else ():
            patch.setattr(f"bridge.feeds.repeats.{name}", value)
        yield


@given(st.lists(st.tuples(st.lists(st.integers(0, 80), max_size=30), st.booleans()), max_size=30))
def test_no_id_within_the_window_passes_twice_and_no_new_one_is_dropped(sizes, steps):
    window, state, published = RepeatWindow(ids=25), {}, []
    repeats = Repeats(window, state)
    for now, (numbers, restart) in enumerate(steps):
        if restart:
            apply(state, Repeats.compact(window, state) if now % 2 else {})
            repeats = Repeats(window, state)
        fresh, changes = repeats.admit(page(numbers), now)
        apply(state, changes)
        passed = [event.id for event in fresh]
        assert len(set(passed)) == len(passed)
        assert not set(passed) & set(published[-25:])
        assert {event.id for event in page(numbers)} - set(published) <= set(passed)
        published += passed
        stored = stored_ids(state)
        assert sorted(stored) == sorted(published[len(published) - len(stored) :])
        assert repeats.stored_bytes == sum(map(len, state.values()))


def test_ids_are_forgotten_after_seven_days_and_their_state_deleted():
    repeats, state = Repeats(RepeatWindow(), {}), {}
    apply(state, repeats.admit(page(range(100)), 0)[1])
    assert repeats.admit(page([1]), 7 * 86_400)[0].ids == []
    apply(state, repeats.admit([], 7 * 86_400 + 2)[1])
    assert state == {}
    assert len(repeats.admit(page([1]), 7 * 86_400 + 2)[0]) == 1


def test_storing_a_page_costs_the_same_in_a_full_window_as_in_an_empty_one():
    repeats, state, costs = Repeats(RepeatWindow(), {}), {}, []
    for start in range(10**6, 10**6 + 120_000, 100):
        _, changes = repeats.admit(page(range(start, start + 100)), 0)
        apply(state, changes)
        costs.append((len(changes), sum(len(value or b"") for value in changes.values())))
    assert max(costs[-10:]) <= max((keys + 1, size) for keys, size in costs[:10])
    assert sum(size for _, size in costs[-100:]) < 2.1 * 100 * costs[0][1]
    assert 100_000 <= len(stored_ids(state)) < 100_250


@pytest.mark.parametrize(
    ("stored_in_chunks_of", "compacted", "mib"), [(16, True, 2.6), (250, False, 4)]
)
def test_a_full_window_of_uuids_fits_four_mib_with_its_state(stored_in_chunks_of, compacted, mib):
    def ids(start, stop):
        return [str(uuid.uuid5(uuid.NAMESPACE_URL, str(n))).encode() for n in range(start, stop)]

    old, new, size = ids(0, 100_000), ids(100_000, 101_000), stored_in_chunks_of
    tracemalloc.start()
    try:
        state = {
            f"seen/{start // size}": b"\n".join([b"1", *old[start : start + size]])
            for start in range(0, len(old), size)
        }
        apply(state, Repeats.compact(RepeatWindow(), state) if compacted else {})
        repeats = Repeats(RepeatWindow(), state)
        for event_id in new:
            apply(state, repeats.remember([event_id], 0)[1])
        state = dict(state.items())
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held <= mib * 2**20
    assert repeats.remember([old[0], *old[1_000::97], *new[::7]], 0)[0] == [old[0]]
