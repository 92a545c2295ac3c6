from hypothesis import given
from hypothesis import strategies as st

from bridge.config import RepeatWindow
from bridge.events import Event
from bridge.feeds.repeats import Repeats


def page(numbers):
    return [Event(b"id-%d" % number, b"t", None, b"{}") for number in numbers]


def apply(state, changes):
    for key, value in changes.items():
        state.pop(key, None) if value is None else state.update({key: value})


@given(st.lists(st.tuples(st.lists(st.integers(0, 80), max_size=30), st.booleans()), max_size=30))
def test_no_id_within_the_window_passes_twice_and_no_new_one_is_dropped(steps):
    window, state, published = RepeatWindow(ids=25), {}, []
    repeats = Repeats(window, state)
    for now, (numbers, restart) in enumerate(steps):
        if restart:
            repeats = Repeats(window, state)
        fresh, changes = repeats.admit(page(numbers), now)
        apply(state, changes)
        passed = [event.id for event in fresh]
        assert len(set(passed)) == len(passed)
        assert not set(passed) & set(published[-25:])
        assert {event.id for event in page(numbers)} - set(published) <= set(passed)
        published += passed


def test_ids_are_forgotten_after_seven_days_and_their_state_deleted():
    repeats, state = Repeats(RepeatWindow(), {}), {}
    apply(state, repeats.admit(page(range(100)), 0)[1])
    assert repeats.admit(page([1]), 7 * 86_400)[0] == []
    apply(state, repeats.admit([], 7 * 86_400 + 2)[1])
    assert state == {}
    assert len(repeats.admit(page([1]), 7 * 86_400 + 2)[0]) == 1


def test_storing_a_page_costs_the_same_in_a_full_window_as_in_an_empty_one():
    repeats, state, costs = Repeats(RepeatWindow(), {}), {}, []
    for start in range(10**6, 10**6 + 120_000, 100):
        _, changes = repeats.admit(page(range(start, start + 100)), 0)
        apply(state, changes)
        costs.append((len(changes), sum(len(value or b"") for value in changes.values())))
    assert max(costs) == (2, costs[0][1])
    assert sum(value.count(b"\n") for value in state.values()) == 100_000
