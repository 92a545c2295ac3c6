import asyncio
import json
import time
from types import SimpleNamespace

import pytest
from aiohttp import web

from bridge.delivery import queue
from tests.harness import until
from tests.receiver import hang

HOOK = {"endpoint": "hook"}


def poisoned(subject, status=400):
    return lambda arrival: status if arrival.subject == subject else 200


async def letters(rig):
    return {
        key: (json.loads(record.headers["bridge_letter"]), record.value)
        for key, record in (await rig.latest("dead-letters")).items()
    }


async def test_an_undeliverable_event_dies_with_its_body_and_answers(each_rig, receiver):
    rig = each_rig
    async with rig.running(endpoints={"hook": receiver.endpoint()}) as gateway:
        receiver.answer = lambda arrival: 400 if arrival.id == bad else 200
        bad, behind = rig.account.emit(2, note_id="n1")
        others = rig.account.emit(20)
        await receiver.has([behind, *others])
        await gateway.reads(1, "dead_letters_total", **HOOK)
    arrivals = [each.id for each in receiver.arrivals if each.subject == "n1"]
    assert arrivals == [bad] * 4 + [behind]
    letter, body = (await letters(rig))[f"endpoint/hook/notes/{bad}"]
    assert body == rig.subscription.body(bad)
    assert [(each["status"], each["answer"]) for each in letter["attempts"]] == [(400, "no")] * 4
    assert not [key for key in await rig.latest("state") if "/parked/" in key]
    async with rig.running(endpoints={"hook": receiver.endpoint()}) as gateway:
        await gateway.reads(1, "endpoint_dead_letters", **HOOK)


async def test_attempts_and_order_survive_restarts(each_rig, receiver, monkeypatch):
    rig = each_rig
    receiver.answer = poisoned("n1")
    endpoints = {"hook": receiver.endpoint(retry_schedule=[0.01, "1h"])}
    big = b'{"id": "big", "data": {"note": {"id": "n1"}}, "x": "%b"}' % (b"x" * 1_040_000)
    async with rig.running(endpoints=endpoints) as gateway:
        [bad] = rig.account.emit(note_id="n1")
        rig.account.emit_raw(big)
        await gateway.reads(2, "endpoint_parked_events", **HOOK)
        await gateway.reads(2, "webhook_attempts_total", outcome="rejected", **HOOK)
    async with rig.running(endpoints=endpoints, crash=True) as gateway:
        await receiver.has(rig.account.emit())
        assert gateway.metric("endpoint_parked_events", **HOOK) == 2
    assert [each.id for each in receiver.arrivals if each.subject == "n1"] == [bad, bad]

    receiver.answer = lambda arrival: 400 if arrival.id == bad else 200
    an_hour_on = SimpleNamespace(time=lambda: time.time() + 3_600)
    monkeypatch.setattr("bridge.delivery.send_loop.time", an_hour_on)
    async with rig.running(endpoints=endpoints):
        await receiver.has(["big"])
    assert receiver.tries(bad) == 3
    assert big in [arrival.body for arrival in receiver.accepted]


@pytest.mark.parametrize("answer", [429, 502, 503, 504, hang, "reset"])
async def test_an_outage_spends_no_attempt_and_ends_by_itself(rig, receiver, answer, monkeypatch):
    monkeypatch.setattr("bridge.delivery.breaker.UNTOLD_WAIT", 0.01)
    receiver.answer = answer if answer != "reset" else _reset
    endpoint = receiver.endpoint(retry_schedule=[], timeout=0.3 if answer is hang else 15)
    async with rig.running(endpoints={"hook": endpoint}) as gateway:
        sent = rig.account.emit(40)
        await gateway.in_state("rate_limited" if answer == 429 else "down", **HOOK)
        await until(lambda: len(receiver.arrivals) >= 16 + 3)
        assert gateway.metric("endpoint_parked_events", **HOOK) == 0
        receiver.answer = 200
        await receiver.has(sent)
        await gateway.in_state("running", **HOOK)
    assert await letters(rig) == {}


def _reset(_):
    raise asyncio.CancelledError  # aiohttp then drops the connection


async def test_many_events_failing_in_a_row_are_an_outage_whatever_the_status(rig, receiver):
    receiver.answer = 500
    async with rig.running(endpoints={"hook": receiver.endpoint(retry_schedule=[0.01])}) as gateway:
        sent = rig.account.emit(100)
        await until(lambda: len(receiver.arrivals) >= 16 + 10)
        await gateway.in_state("down", **HOOK)
        receiver.answer = 200
        await receiver.has(sent)
    assert await letters(rig) == {}


async def test_a_dead_endpoint_stops_reading_and_knows_its_backlog(each_rig, receiver):
    rig = each_rig
    receiver.answer = 503
    endpoint = receiver.endpoint(event_types=["note.updated"])
    async with rig.running(endpoints={"hook": endpoint}) as gateway:
        sent = rig.account.emit(2_000)
        rig.account.emit(500, "note.created")
        await gateway.reads(2_000, "endpoint_backlog_events", **HOOK)
        await gateway.in_state("down", **HOOK)
        receiver.answer = 200
        await receiver.has(sent)
        await gateway.reads(0, "endpoint_backlog_events", **HOOK)


async def test_retry_after_is_honoured(rig, receiver):
    receiver.answer = lambda _: web.Response(status=429, headers={"Retry-After": "3000"})
    async with rig.running(endpoints={"hook": receiver.endpoint()}) as gateway:
        rig.account.emit()
        await gateway.in_state("rate_limited", **HOOK)
        rig.account.emit(5)
        await gateway.reads(6, "endpoint_backlog_events", **HOOK)
    async with rig.running(endpoints={"hook": receiver.endpoint()}) as gateway:
        await gateway.reads(6, "endpoint_backlog_events", **HOOK)
        await gateway.in_state("rate_limited", **HOOK)
    assert len(receiver.arrivals) == 1


async def test_a_rate_limit_paces_requests(rig, receiver):
    async with rig.running(endpoints={"hook": receiver.endpoint(rate_limit=0.001)}) as gateway:
        rig.account.emit(5)
        await gateway.reads(4, "endpoint_backlog_events", **HOOK)
    assert len(receiver.arrivals) == 1
    async with rig.running(endpoints={"hook": receiver.endpoint(rate_limit=50)}):
        await receiver.has(rig.subscription.ledger)


@pytest.mark.parametrize(("padding", "most"), [(143, queue.WINDOW_EVENTS), (100_000, 84)])
async def test_reading_pauses_while_the_receiver_answers_429(rig, receiver, padding, most):
    receiver.answer, rig.sim.padding, rig.sim.page_size = 429, padding, 20
    async with rig.running(endpoints={"hook": receiver.endpoint()}) as gateway:
        rig.account.emit(2 * most)
        await gateway.reads(2 * most, "endpoint_backlog_events", **HOOK)
    assert await owed(rig) == most


async def owed(rig):
    state = json.loads((await rig.latest("state"))["endpoint/hook/endpoint"].value)
    return sum(len(position.get("owed", [])) for position in state["positions"])


async def test_good_events_are_found_behind_a_window_full_of_rejected_ones(rig, receiver):
    receiver.answer = lambda arrival: 400 if arrival.type == "note.created" else 200
    async with rig.running(endpoints={"hook": receiver.endpoint(retry_schedule=["1h"])}):
        rig.account.emit(600, "note.created")
        await receiver.has(rig.account.emit(3))


async def test_a_poison_event_that_looks_like_an_outage_is_found_out(rig, receiver):
    receiver.answer = poisoned("bad", 503)
    async with rig.running(endpoints={"hook": receiver.endpoint(retry_schedule=[])}) as gateway:
        rig.account.emit(note_id="bad")
        await gateway.in_state("down", **HOOK)
        await receiver.has(rig.account.emit())
        await gateway.reads(1, "dead_letters_total", **HOOK)
        await gateway.in_state("running", **HOOK)


async def test_other_subjects_are_found_behind_a_window_full_of_a_poisoned_one(rig, receiver):
    receiver.answer = poisoned("hot", 503)
    async with rig.running(endpoints={"hook": receiver.endpoint(retry_schedule=["1h"])}):
        rig.account.emit(1_200, note_id="hot")
        await receiver.has(rig.account.emit(3))


@pytest.mark.parametrize(("limit", "value"), [("PARKED_EVENTS", 50), ("PARKED_BYTES", 17_000)])
async def test_parking_is_capped_and_then_reading_stops(rig, receiver, monkeypatch, limit, value):
    monkeypatch.setattr(queue, limit, value)
    receiver.answer = poisoned("hot")
    async with rig.running(
        endpoints={"hook": receiver.endpoint(retry_schedule=[0.05] * 99)}
    ) as run:
        sent = rig.account.emit(note_id="hot")
        await run.reads(1, "endpoint_parked_events", **HOOK)
        sent += rig.account.emit(300, note_id="hot")
        await run.in_state("parked_limit", **HOOK)
        await run.reads(301, "endpoint_backlog_events", **HOOK)
        assert 45 <= run.metric("endpoint_parked_events", **HOOK) <= 55
        receiver.answer = 200
        await receiver.has(sent)
    assert receiver.delivered == sent


@pytest.mark.parametrize("status", [400, 503])
async def test_under_feed_ordering_a_failing_event_holds_its_feed_alone(rig, receiver, status):
    receiver.answer = poisoned("bad", status)
    feeds = {"notes": {"event_types": ["note.updated"]}, "other": {"event_types": ["note.created"]}}
    endpoint = receiver.endpoint(ordering="feed", retry_schedule=["1h"])
    async with rig.running(feeds, endpoints={"hook": endpoint}) as gateway:
        rig.account.emit(note_id="bad")
        rig.account.emit(600)
        await gateway.reads(601, "endpoint_backlog_events", **HOOK)
        other = rig.account.emit(3, "note.created")
        await receiver.has(other)
    assert receiver.delivered == other


async def test_a_410_pauses_the_endpoint_across_restarts_and_its_events_wait(each_rig, receiver):
    receiver.answer, endpoints = 410, {"hook": receiver.endpoint()}
    async with each_rig.running(endpoints=endpoints) as gateway:
        each_rig.account.emit()
        await gateway.in_state("gone", **HOOK)
    receiver.answer = 200
    async with each_rig.running(endpoints=endpoints) as gateway:
        each_rig.account.emit(2)
        await gateway.reads(3, "endpoint_backlog_events", **HOOK)
        await gateway.in_state("gone", **HOOK)
    assert len(receiver.arrivals) == 1
