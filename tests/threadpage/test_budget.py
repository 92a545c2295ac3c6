import asyncio
from bisect import bisect_left

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.backoff import Backoff
from bridge.config import Limits
from bridge.http import Response
from bridge.threadpage.budget import OPENING_CALLS, Budget, Call, CallKind
from bridge.threadpage.failure import LONGEST_WAIT, parse_failure
from bridge.threadpage.scheduler import Scheduler
from tests.harness import UNLIMITED

READ, WAIT, WRITE, BACKGROUND = (Call("a", kind) for kind in CallKind)


def greedy(budget, calls, now, until):
    """Each call as early as the budget allows. Gives the times of each."""
    times = {call: [] for call in calls}
    while True:
        call = min(calls, key=lambda each: (max(now, budget.ready_at(each)), len(times[each])))
        now = max(now, budget.ready_at(call))
        if now > until:
            return times
        budget.start(call, now)
        budget.finish(call)
        times[call].append(now)


def busiest_minute(*lists):
    times = sorted(time for each in lists for time in each)
    return max((bisect_left(times, time + 60) - n for n, time in enumerate(times)), default=0)


@given(st.integers(1, 400), st.integers(1, 200), st.integers(1, 4), st.floats(0, 200))
def test_no_minute_holds_more_than_a_limit(per_account, per_token, tokens, idle):
    budget = Budget(Limits(calls_per_minute=per_account, token_calls_per_minute=per_token), 0)
    calls = [Call(f"t{n}", kind) for n in range(tokens) for kind in (CallKind.READ, CallKind.WRITE)]
    times = greedy(budget, calls, idle, idle + 130)
    reads, writes = list(times.values())[::2], list(times.values())[1::2]
    assert 0 < busiest_minute(*reads, *writes) <= per_account
    assert max(map(busiest_minute, reads, writes)) <= per_token
    assert busiest_minute(*writes) <= 60
    assert max(map(busiest_minute, writes)) <= 30


def test_a_new_owner_starts_with_little_and_restarts_stay_within_the_limit():
    assert len(greedy(Budget(Limits(), 0), [READ], 0, 0.01)[READ]) == OPENING_CALLS
    first = greedy(Budget(Limits(), -100), [READ], 0, 20)[READ]
    later = [greedy(Budget(Limits(), at), [READ], at, at + 20)[READ] for at in (20, 40, 60)]
    assert 100 < busiest_minute(first, *later) <= 120


def test_a_slot_is_kept_for_calls_that_do_not_wait():
    budget = Budget(Limits(), 0)
    for _ in range(3):
        budget.start(WAIT, 0)
    assert (budget.has_slot(WAIT), budget.has_slot(READ)) == (False, True)
    budget.start(READ, 0)
    assert not budget.has_slot(WRITE)


def test_background_calls_leave_a_feed_a_burst_and_get_a_trickle_beside_busy_ones():
    budget = Budget(Limits(), 0)
    assert 90 < len(greedy(budget, [BACKGROUND], 0, 60)[BACKGROUND]) <= 120
    assert len(greedy(budget, [READ], 60, 60)[READ]) >= 5
    assert len(greedy(budget, [READ, BACKGROUND], 60, 122)[BACKGROUND]) == 4


def test_waits_shorten_as_feeds_outnumber_slots():
    budget = Budget(Limits(), 0)
    assert [budget.poll_wait(feeds) for feeds in (1, 3, 5, 10, 100)] == [25, 25, 12, 3, 1]


async def test_turns_go_in_order_of_asking_and_a_cancelled_one_frees_its_place():
    scheduler, order = Scheduler(Limits(**UNLIMITED | {"calls_at_once": 1})), []

    async def call(name, token):
        await scheduler.take_turn(Call(token, CallKind.READ))
        order.append(name)
        scheduler.end_turn(Call(token, CallKind.READ))

    await scheduler.take_turn(READ)
    tasks = [asyncio.create_task(call(name, token)) for name, token in enumerate("abbab")]
    await asyncio.sleep(0)
    tasks[2].cancel()
    scheduler.end_turn(READ)
    tasks[0].cancel()  # just as it is given its turn
    await asyncio.wait(tasks, timeout=10)
    assert order == [1, 3, 4]


@pytest.mark.parametrize(
    ("header", "body", "wait"),
    [
        ("12", b"{}", 12),
        (None, b'{"details": {"retry_after": 7}}', 7),
        ("999999999", b"", LONGEST_WAIT),
        ("nan", b"[]", None),
        ("-1", b'{"details": 3}', None),
        (None, b'{"code": "quota_exhausted", "details": {"resets_at": "2001-01-01T00:00Z"}}', 1),
        (None, b'{"code": "quota_exhausted", "details": {"resets_at": "soon"}}', 3_600),
    ],
)
def test_the_wait_that_an_error_asks_for(header, body, wait):
    response = Response(429, {"Retry-After": header} if header else {}, body, whole=True)
    assert parse_failure(response, "secret", "http://api.test").retry_after == wait


def test_back_off_doubles_to_its_cap_with_jitter():
    backoff = Backoff(1, 30)
    for failures, most in (1, 1), (3, 4), (10_000, 30):
        waits = {backoff.after(failures) for _ in range(20)}
        assert len(waits) > 1
        assert all(0.8 * most <= wait <= most for wait in waits)
