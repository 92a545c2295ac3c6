"""Bad events stop no good ones, a bad secret kills no event, and a lasting failure shows."""

import pytest
from aiohttp import web

from bridge.delivery import queue
from tests.delivery.test_failure import HOOK, letters
from tests.harness import until
from tests.operating import TOKEN, Operator


async def test_good_events_get_past_a_run_that_is_too_large_for_the_receiver(rig, receiver):
    receiver.answer = lambda arrival: 413 if len(arrival.body) > 100_000 else 200
    rig.sim.padding, rig.sim.page_size = 1_000_000, 5
    async with rig.running(endpoints={"hook": receiver.endpoint(retry_schedule=["1h"])}) as gateway:
        rig.account.emit(50)
        rig.sim.padding = 100
        await receiver.has(rig.account.emit(10))
        await until(lambda: gateway.metric("endpoint_dead_letters", **HOOK))


@pytest.mark.parametrize("status", [400, 500])
async def test_a_run_of_any_length_ends_in_dead_letters_and_stops_no_good_event(
    rig, receiver, monkeypatch, status
):
    monkeypatch.setattr(queue, "PARKED_EVENTS", 100)
    monkeypatch.setattr("bridge.delivery.breaker.VOUCHED_EVENTS", 700)
    receiver.answer = lambda arrival: status if arrival.type == "note.created" else 200
    async with rig.running(endpoints={"hook": receiver.endpoint(retry_schedule=["1h"])}) as gateway:
        bad = rig.account.emit(2_000, "note.created", notes=10_000)
        good = rig.account.emit(30, notes=10_000)
        await receiver.has(good)
        await until(lambda: gateway.metric("endpoint_dead_letters", **HOOK) > 1_000)
    assert sorted(receiver.delivered) == sorted(good)
    assert {letter["event_id"] for letter, _ in (await letters(rig)).values()} <= set(bad)


async def test_a_probe_never_overtakes_an_event_of_its_own_note(rig, receiver):
    receiver.answer = lambda arrival: 400 if arrival.type == "note.created" else 200
    async with rig.running(endpoints={"hook": receiver.endpoint(retry_schedule=["1h"])}):
        rig.account.emit(1_000, "note.created")
        free = rig.account.emit(note_id="free")
        rig.account.emit(1_000)  # of the same notes
        await receiver.has(free)
    assert receiver.delivered == free


@pytest.mark.parametrize("status", [400, 401, 500])
async def test_a_wrong_secret_makes_no_dead_letter_however_much_waits(
    rig, receiver, monkeypatch, status
):
    monkeypatch.setattr(queue, "PARKED_EVENTS", 100)
    receiver.answer = status
    async with rig.running(endpoints={"hook": receiver.endpoint()}) as gateway:
        sent = rig.account.emit(1_500, notes=10_000)
        await until(lambda: {each.id for each in receiver.arrivals} & set(sent[1_000:]))
        await until(lambda: len(receiver.arrivals) > 40)
        await gateway.in_state("down", **HOOK)
        receiver.answer = 200
        await receiver.has(sent)
        await gateway.reads(0, "endpoint_backlog_events", **HOOK)
    assert sorted(receiver.delivered) == sorted(sent)
    assert await letters(rig) == {}


async def test_under_feed_ordering_the_limit_on_parked_events_blocks_and_says_so(
    rig, receiver, monkeypatch
):
    monkeypatch.setattr(queue, "PARKED_EVENTS", 20)
    receiver.answer = lambda arrival: 400 if arrival.subject == "bad" else 200
    endpoint = receiver.endpoint(ordering="feed", retry_schedule=["1h"])
    async with rig.running(endpoints={"hook": endpoint}) as gateway:
        await receiver.has(rig.account.emit())
        rig.account.emit(note_id="bad")
        rig.account.emit(600)
        await gateway.in_state("parked_limit", **HOOK)
        await gateway.reads(601, "endpoint_backlog_events", **HOOK)
    assert (len(receiver.accepted), await letters(rig)) == (1, {})


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "600"}])
async def test_an_event_that_always_gets_429_holds_back_only_its_note(rig, receiver, headers):
    def answer(arrival):
        return web.Response(status=429, headers=headers) if arrival.subject == "hot" else 200

    receiver.answer = answer
    async with rig.running(endpoints={"hook": receiver.endpoint()}) as gateway:
        rig.account.emit(note_id="hot")
        others = rig.account.emit(1_000)
        behind = rig.account.emit(note_id="hot")
        others += rig.account.emit(1_000)
        await receiver.has(others)
        await gateway.reads(2, "endpoint_backlog_events", **HOOK)
    assert receiver.tries(behind[0]) == 0
    assert await letters(rig) == {}


async def test_an_event_that_keeps_failing_needs_a_person_and_is_named(each_rig, receiver):
    receiver.answer = lambda _: web.Response(status=500, text="KeyError: title")
    endpoints = {"hook": receiver.endpoint(retry_schedule=[0.01, 0.01, "1h"])}
    async with each_rig.running(endpoints=endpoints, admin_token=TOKEN) as gateway:
        [bad] = each_rig.account.emit()
        await until(lambda: receiver.tries(bad) == 3)
        operator = Operator(gateway)
        status = await operator.sees("hook", "retrying")
        shown = " ".join(status.out.split())
        assert status.code == 1
        assert f"event {bad} has failed 3 times, last with 500: KeyError: title" in shown
        assert "tried again at 20" in shown
        await operator.pastes(shown, "skip")
        await gateway.in_state("running", **HOOK)
