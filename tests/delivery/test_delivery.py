import asyncio
import json

import pytest
from structlog.testing import capture_logs

from tests.harness import until
from tests.kafka_admin import Admin
from tests.receiver import hang

HOOK = {"endpoint": "hook"}


async def test_events_arrive_signed_with_their_bytes_and_are_counted(each_rig, receiver):
    async with each_rig.running(endpoints={"hook": receiver.endpoint()}) as gateway:
        sent = each_rig.account.emit(300)
        await gateway.reads(300, "webhook_deliveries_total", **HOOK)
        for gauge in "backlog_events", "oldest_event_age_seconds", "in_flight_requests":
            assert gateway.metric(f"endpoint_{gauge}", **HOOK) == 0
    assert sorted(receiver.delivered) == sorted(sent)
    assert all(each.body == each_rig.subscription.body(each.id) for each in receiver.accepted)
    assert gateway.metric("webhook_attempts_total", outcome="delivered", **HOOK) == 300
    assert gateway.metric("webhook_duration_seconds_count", **HOOK) == 300
    assert gateway.metric("webhook_delay_seconds_count", **HOOK) == 300


async def test_a_clean_restart_repeats_nothing_and_misses_nothing(each_rig, receiver):
    endpoints, sent = {"hook": receiver.endpoint()}, []
    for running_with in endpoints, {}, endpoints:
        async with each_rig.running(endpoints=running_with):
            sent += each_rig.account.emit(20)
            await each_rig.published(len(sent))
            if running_with:
                await receiver.has(sent)
    assert sorted(receiver.delivered) == sorted(sent)


async def test_each_endpoint_gets_what_its_filters_take(rig, receivers):
    by_feed, by_type, by_expression = receivers(), receivers(), receivers()
    endpoints = {
        "by-feed": by_feed.endpoint(feeds=["created"]),
        "by-type": by_type.endpoint(event_types=["*.trashed"]),
        "by-expression": by_expression.endpoint(filter="data.note.id == 'n2'", feeds=["notes"]),
    }
    feeds = {"notes": {}, "created": {"event_types": ["note.created"]}}
    async with rig.running(feeds, endpoints=endpoints):
        first = rig.account.emit(1, "note.created", note_id="n1")
        second = rig.account.emit(1, "note.updated", note_id="n2")
        third = rig.account.emit(1, "note.trashed", note_id="n2")
        await by_feed.has(first)
        await by_type.has(third)
        await by_expression.has(third)
    assert [each.delivered for each in (by_feed, by_type)] == [first, third]
    assert by_expression.delivered == second + third


@pytest.mark.parametrize(("ordering", "at_once"), [("subject", 3), ("feed", 1), ("none", 8)])
async def test_ordering_and_concurrency_decide_what_is_in_flight(rig, receiver, ordering, at_once):
    release = asyncio.Event()

    async def held(_):
        await release.wait()
        return 200

    receiver.answer = held
    endpoint = receiver.endpoint(ordering=ordering, concurrency=8)
    async with rig.running(endpoints={"hook": endpoint}) as gateway:
        sent = rig.account.emit(30, notes=3)
        await gateway.reads(30, "endpoint_backlog_events", **HOOK)
        assert gateway.metric("endpoint_in_flight_requests", **HOOK) == at_once
        assert gateway.metric("endpoint_oldest_event_age_seconds", **HOOK) > 0
        release.set()
        await receiver.has(sent)
    for note in range(3 if ordering != "none" else 0):
        assert [each for each in receiver.delivered if each in sent[note::3]] == sent[note::3]


async def test_start_is_now_or_earliest(each_rig, receivers):
    now, earliest = receivers(), receivers()
    async with each_rig.running():
        old = each_rig.account.emit(2)
        await each_rig.published(2)
    new = each_rig.account.emit(2)  # published as the gateway starts, perhaps before its endpoints
    endpoints = {"now": now.endpoint(), "earliest": earliest.endpoint(start="earliest")}
    async with each_rig.running(endpoints=endpoints):
        await now.has(new)
        await earliest.has(old + new)
    assert sorted(now.delivered) == sorted(new)


async def test_now_is_kept_through_a_crash_before_anything_was_read(
    each_rig, receiver, monkeypatch
):
    endpoints = {"hook": receiver.endpoint()}
    with monkeypatch.context() as stuck:
        stuck.setattr("bridge.delivery.reading.Reading.run", hang)
        async with each_rig.running(endpoints=endpoints, crash=True, wait=False) as gateway:
            await gateway.in_state("running")
            await gateway.in_state("running", **HOOK)
            sent = each_rig.account.emit(2)
            await each_rig.published(2)
    async with each_rig.running(endpoints=endpoints):
        await receiver.has(sent)


async def test_a_hanging_endpoint_delays_neither_the_feed_nor_another(each_rig, receivers):
    healthy, hanging = receivers(), receivers()
    hanging.answer = hang
    endpoints = {"healthy": healthy.endpoint(), "hanging": hanging.endpoint(timeout="1h")}
    async with each_rig.running(endpoints=endpoints, crash=True):
        await healthy.has(each_rig.account.emit(1_500))
    assert len(hanging.arrivals) == 16


async def test_a_renamed_endpoint_is_stopped_and_told_of_move_and_forget(each_rig, receiver):
    async with each_rig.running(endpoints={"hook": receiver.endpoint()}):
        pass
    with capture_logs() as logs:
        async with each_rig.running(endpoints={"new": receiver.endpoint()}, wait=False) as gateway:
            await gateway.in_state("blocked", endpoint="new")
    assert "endpoints move hook new" in str(logs)
    assert "endpoints forget hook" in str(logs)


async def test_events_left_in_a_feeds_old_topic_are_still_delivered(each_rig, receiver):
    rig, endpoints = each_rig, {"hook": receiver.endpoint()}
    receiver.answer = 503
    async with rig.running(endpoints=endpoints) as gateway:
        sent = rig.account.emit(3)
        await gateway.in_state("down", **HOOK)
    receiver.answer = 200
    async with rig.running({"notes": {"topic": f"{rig.name}.new"}}, endpoints=endpoints):
        await receiver.has(sent + rig.account.emit(3))


async def test_a_feed_on_an_added_partition_is_found(kafka_rig, receiver):
    rig, endpoints = kafka_rig, {"hook": receiver.endpoint()}
    async with rig.running(endpoints=endpoints):
        await receiver.has(rig.account.emit())
    await Admin(rig).grow("events", 50)
    async with rig.running({"notes": {}, "more": {}}, endpoints=endpoints):
        rig.account.emit()
        await until(lambda: len(receiver.accepted) == 3)
    assert max(record.partition for record in await rig.records()) > 1


def gap_reasons(receiver):
    gaps = (
        json.loads(each.body)["data"] for each in receiver.accepted if each.type == "bridge.gap"
    )
    return [gap["reason"] for gap in gaps if "endpoint" in gap]


async def test_retention_that_passes_the_position_is_a_gap_whatever_the_filter(kafka_rig, receiver):
    rig, endpoints = kafka_rig, {"hook": receiver.endpoint(event_types=["note.updated"])}
    async with rig.running(endpoints=endpoints):
        await receiver.has(rig.account.emit())
    async with rig.running():
        rig.account.emit(5)
        await rig.published(6)
    Admin(rig).expire("events")
    async with rig.running(endpoints=endpoints) as gateway:
        await receiver.has(rig.account.emit())
        assert await until(lambda: gap_reasons(receiver)) == ["retention"]
    assert gateway.metric("endpoint_gaps_total", **HOOK) == 1


async def test_retention_that_passes_an_endpoint_while_it_is_down_is_a_gap(
    kafka_rig, receiver, monkeypatch
):
    monkeypatch.setattr("bridge.log.follower.recent.KEPT_BYTES", 0)
    rig = kafka_rig
    receiver.answer = 503
    async with rig.running(endpoints={"hook": receiver.endpoint()}) as gateway:
        sent = rig.account.emit(8_000)
        await gateway.reads(8_000, "endpoint_backlog_events", **HOOK)
        Admin(rig).expire("events")
        receiver.answer = 200
        await receiver.has(sent[:512] + rig.account.emit())
        assert await until(lambda: gap_reasons(receiver)) == ["retention"]


@pytest.mark.parametrize("refill", [1, 50])
async def test_a_recreated_topic_is_a_gap_and_is_read_from_its_start(kafka_rig, receiver, refill):
    rig, endpoints = kafka_rig, {"hook": receiver.endpoint()}
    async with rig.running(endpoints=endpoints):
        await receiver.has(rig.account.emit(10))
    await Admin(rig).delete("events")
    async with rig.running():
        sent = rig.account.emit(refill)
        await rig.published(including=sent[-1])
    async with rig.running(endpoints=endpoints):
        await receiver.has(sent)
        assert await until(lambda: gap_reasons(receiver)) == ["topic_recreated"]


async def test_the_embedded_store_keeps_what_an_endpoint_needs_and_no_more(rig, receiver):
    settings = {"endpoints": {"hook": receiver.endpoint()}, "retention": "1ms"}
    receiver.answer, sent = 503, []
    for _ in range(2):
        async with rig.running(**settings):
            sent += rig.account.emit(700)
            await rig.published(len(sent))
    receiver.answer = 200
    async with rig.running(**settings):
        await receiver.has(sent)

        async def dropped():
            await receiver.has(rig.account.emit())
            return len(await rig.records()) < 100

        await until(dropped)
    assert gap_reasons(receiver) == []
