import asyncio
import json
import random
import signal
import time
from collections import Counter

import pytest
from aiohttp import web
from structlog.testing import capture_logs

from bridge.commands import TaskId
from bridge.config import ConfigError, load_file
from bridge.config.template import render
from bridge.runtime.plans import shard_of
from dev.audit import committed
from tests.agent_service import KEY
from tests.delivery.test_failure import letters
from tests.harness import until
from tests.runtime.test_commands import on_letters, operate

TRIAGE = {"endpoint": "triage"}


async def news(rig, ended=0):
    async def records():
        found = [each for each in await rig.records() if each.type.startswith("bridge.request.")]
        return sum(each.type.endswith("ended") for each in found) >= ended and found

    return await until(records)


async def the_request(agents):
    [request] = await until(lambda: list(agents.requests.values()))
    return request


async def test_an_event_becomes_a_request_whose_revisions_and_replies_come_back(
    each_rig, agents, receivers
):
    rig, named, wildcard = each_rig, receivers(), receivers()
    endpoints = {
        "triage": agents.endpoint(body="Triage {data.note.id} {{now}}", event_types=["*"]),
        "named": named.endpoint(event_types=["bridge.request.*"], feeds=["notes"]),
        "wildcard": wildcard.endpoint(event_types=["*", "bridge.*"]),
    }
    async with rig.running(endpoints=endpoints) as gateway:
        [cause] = rig.account.emit(note_id="n1")
        request = await the_request(agents)
        await until(lambda: agents.waits)
        assert gateway.metric("endpoint_followed_requests", **TRIAGE) == 1
        request.change("awaiting_action", "responded", ["Which?"])
        await until(lambda: agents.waits[request.id] > 1 and len(named.accepted) == 3)
        request.change("settled", "responded", [f"Line {number}" for number in range(250)])
        records = await news(rig, ended=1)
        await named.has([record.id for record in records])
        await wildcard.has(later := rig.account.emit())
        await until(lambda: len(agents.requests) == 2)
    assert request.body == "Triage n1 {now}"
    assert {record.headers["ce_account"] for record in records} == {b"acme"}
    kinds = [record.type.rpartition(".")[2] for record in records]
    assert kinds == ["updated", "updated", "responded", "updated", "responded", "ended"]
    assert [record.sequence for record in records] == [1, 2, 3, 4, 5, 6]
    assert {(each.data["request_id"], each.data["event_id"]) for each in records} == {
        (request.id, cause)
    }
    assert {
        "revision": 3,
        "publication_state": "queued",
        "execution_state": "settled",
        "response_state": "responded",
    }.items() <= records[3].data.items()
    assert records[2].data["replies"] + records[4].data["replies"] == request.replies
    assert records[-1].data["reason"] == "responded"
    assert wildcard.delivered == [cause, *later]


async def test_requests_take_turns_at_four_waits_even_across_endpoints(rig, agents):
    async with rig.running(endpoints={"triage": agents.endpoint(), "second": agents.endpoint()}):
        rig.account.emit(10)
        await until(lambda: len(agents.waits) == 20 and min(agents.waits.values()) >= 2)
    assert max(agents.waits.values()) <= 4
    assert agents.over_capacity == 0


@pytest.mark.parametrize(
    ("reason", "happening"),
    [
        (
            "closed_without_reply",
            lambda _, request: request.change("settled", "closed_without_reply"),
        ),
        ("failed", lambda _, request: request.change("failed")),
        (
            "purged",
            lambda _, request: setattr(request, "purged", True) or request.change("settled"),
        ),
        ("not_found", lambda agents, _: agents.requests.clear()),
        ("timed_out", lambda *_: None),
    ],
)
async def test_following_stops_and_says_why(rig, agents, reason, happening):
    endpoint = agents.endpoint(follow_for=0.1 if reason == "timed_out" else "1h")
    async with rig.running(endpoints={"triage": endpoint}) as gateway:
        rig.account.emit()
        happening(agents, await the_request(agents))
        assert (await news(rig, ended=1))[-1].data["reason"] == reason
    assert gateway.metric("agent_requests_ended_total", reason=reason, **TRIAGE) == 1
    assert not [
        key for key in await rig.latest("state") if "/request/" in key or "/submission/" in key
    ]


@pytest.mark.parametrize(
    ("status", "state"), [(404, "not_following"), (503, "not_following"), (401, "key_refused")]
)
async def test_an_outage_while_following_shows_and_loses_no_reply(rig, agents, status, state):
    async with rig.running(endpoints={"triage": agents.endpoint()}) as gateway:
        rig.account.emit()
        request = await the_request(agents)
        agents.outage = status
        request.change("settled", "responded", ["Twin", "Twin"])
        await gateway.in_state(state, **TRIAGE)
        agents.outage = None
        assert (await news(rig, ended=1))[-2].data["replies"] == request.replies
        await gateway.in_state("running", **TRIAGE)


async def test_a_request_that_cannot_be_read_is_given_up_in_the_end(rig, agents, monkeypatch):
    monkeypatch.setattr("bridge.outlets.agent.following.GRACE_SECONDS", 0)
    agents.on_accept = lambda _: setattr(agents, "outage", 503)
    async with rig.running(endpoints={"triage": agents.endpoint(follow_for=0.1)}):
        rig.account.emit()
        assert (await news(rig, ended=1))[-1].data["reason"] == "unreadable"


async def test_a_request_whose_wait_is_refused_is_polled(rig, agents, monkeypatch):
    monkeypatch.setattr("bridge.outlets.agent.following.POLL_SECONDS", 0.05)
    agents.waits_refused = True
    async with rig.running(endpoints={"triage": agents.endpoint()}):
        rig.account.emit()
        await news(rig)
        (await the_request(agents)).change("failed")
        assert (await news(rig, ended=1))[-1].data["reason"] == "failed"


async def test_a_gap_makes_no_request_and_replies_stay_with_their_feed(rig, agents, receivers):
    other, feeds = receivers(), {"notes": {}, "public": {"event_types": ["thread.created"]}}
    agents.on_accept = lambda request: request.change("settled", "responded", ["Private"])
    endpoints = {
        "triage": agents.endpoint(feeds=["notes"]),
        "other": other.endpoint(
            feeds=["public"], event_types=["bridge.request.*", "thread.*"], ordering="feed"
        ),
    }
    async with rig.running(feeds, endpoints=endpoints) as gateway:
        next(
            each for each in rig.token.subscriptions if each.hears("note.updated")
        ).expire_cursors()
        await gateway.reads(1, "feed_gaps_total", feed="notes")
        rig.account.emit()
        await news(rig, ended=1)
        await other.has(public := rig.account.emit(1, "thread.created"))
    assert (len(agents.requests), other.delivered) == (1, public)


async def test_an_attempt_in_doubt_is_not_repeated_under_another_key(rig, agents):
    agents.refusal = lambda: web.Response(status=504)
    async with rig.running(endpoints={"triage": agents.endpoint()}):
        rig.account.emit()
        await until(lambda: agents.posts)
    agents.refusal, agents.key = None, "another"
    async with rig.running(endpoints={"triage": agents.endpoint(api_key="another")}) as gateway:
        await gateway.reads(1, "dead_letters_total", **TRIAGE)
    assert not agents.requests


async def test_replies_that_do_not_fit_a_record_are_split_or_kept_as_a_dead_letter(rig, agents):
    texts = ["a" * 700_000, "b" * 700_000, "c" * 1_200_000]
    agents.on_accept = lambda request: request.change("settled", "responded", texts)
    async with rig.running(endpoints={"triage": agents.endpoint()}) as gateway:
        rig.account.emit()
        records = await news(rig, ended=1)
        await gateway.reads(1, "endpoint_dead_letters", **TRIAGE)
    assert [row["text"] for each in records for row in each.data.get("replies", ())] == texts[:2]


@pytest.mark.parametrize(
    ("state", "setting", "bad"),
    [("not_admitted", "admitting", False), ("key_refused", "key", "another")],
)
async def test_a_refusal_of_the_endpoint_has_its_state_and_events_wait(
    rig, agents, state, setting, bad, monkeypatch
):
    with capture_logs() as logs:
        async with rig.running(endpoints={"triage": agents.endpoint(retry_schedule=[])}) as gateway:
            with monkeypatch.context() as refusing:
                refusing.setattr(agents, setting, bad)
                rig.account.emit(3)
                await gateway.in_state(state, **TRIAGE)
                await until(lambda: state in str(logs))
            await until(lambda: len(agents.requests) == 3)
            await gateway.in_state("running", **TRIAGE)
    assert KEY not in str(logs)


@pytest.mark.parametrize(
    ("status", "text", "cause"),
    [
        (409, "", "used for another request"),
        (404, "original_response_not_retained", "has been purged"),
    ],
)
async def test_a_conflict_or_a_purged_acceptance_is_a_dead_letter_at_once(
    rig, agents, status, text, cause
):
    agents.refusal = lambda: web.Response(status=status, text=text)
    async with rig.running(endpoints={"triage": agents.endpoint()}) as gateway:
        rig.account.emit()
        await gateway.reads(1, "dead_letters_total", **TRIAGE)
    [(letter, _)] = (await letters(rig)).values()
    assert cause in letter["attempts"][0]["answer"]
    assert agents.posts.total() == 1
    assert not [key for key in await rig.latest("state") if "/submission/" in key]


@pytest.mark.parametrize(("status", "sent_again"), [(504, False), (429, True)])
async def test_only_an_attempt_in_doubt_is_given_up_when_its_key_expires(
    rig, agents, monkeypatch, status, sent_again
):
    agents.refusal = lambda: web.Response(status=status, headers={"Retry-After": "0.3"})
    monkeypatch.setattr("bridge.outlets.agent.kind.KEY_SECONDS", 0.1)
    async with rig.running(endpoints={"triage": agents.endpoint()}) as gateway:
        rig.account.emit()
        await until(lambda: agents.posts)
        agents.refusal = None
        await until(lambda: agents.requests or gateway.metric("dead_letters_total", **TRIAGE))
    assert (len(agents.requests), agents.posts.total()) == ((1, 2) if sent_again else (0, 1))


async def test_an_event_that_makes_no_request_is_a_dead_letter_that_says_why(rig, agents):
    async with rig.running(endpoints={"triage": agents.endpoint(body="{data.text}")}) as gateway:
        rig.account.emit()
        rig.account.emit_raw(b'{"id": "long", "data": {"text": "%b"}}' % (b"x" * 65_537))
        await gateway.reads(2, "dead_letters_total", **TRIAGE)
    reasons = sorted(letter["reason"] for letter, _ in (await letters(rig)).values())
    assert reasons == [
        "the event has no field data.text",
        "the request's text would be blank, or longer than 64 KiB",
    ]
    assert not agents.posts


def test_a_fields_text_is_not_read_as_a_template():
    event = json.dumps({"id": "{secret}", "secret": "no", "data": {"n": [1, True]}}).encode()
    assert render("{id} {data.n}", event) == "{secret} [1, true]"


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        ({"body": "{id.__class__!r}"}, "endpoints.triage.body: write a field as"),
        ({"api_kye": "x"}, "did you mean api_key"),
        ({"agent_id": "7"}, "endpoints.triage.agent_id"),
        ({"kind": "agent"}, "write webhook or agent_request"),
    ],
)
async def test_a_mistake_in_the_file_is_named(rig, agents, mistake, told):
    assert load_file(rig.write_config(endpoints={"triage": agents.endpoint()})).endpoints
    with pytest.raises(ConfigError, match=told):
        load_file(rig.write_config(endpoints={"triage": agents.endpoint(**mistake)}))


async def test_500_events_make_500_requests_through_lost_answers_429s_and_kills(kafka_rig, agents):
    rig, chance, loop = kafka_rig, random.Random(9), asyncio.get_running_loop()
    agents.lose_answers, agents.limit = 0.1, 0.03
    agents.on_accept = lambda request: loop.call_later(
        chance.uniform(0, 0.5), request.change, "settled", "responded", [request.body]
    )
    endpoints, sent = {"triage": agents.endpoint()}, []
    async with rig.running(endpoints=endpoints):
        pass
    path = rig.write_config(endpoints=endpoints)
    for _ in range(10):
        sent.extend(rig.account.emit(50))
        async with rig.process("-c", path) as gateway:
            await until(lambda: len(agents.requests) > len(sent) - 45)
            await asyncio.sleep(chance.uniform(0, 0.4))
            assert await gateway.end(signal.SIGKILL) == -signal.SIGKILL
    async with rig.process("-c", path):
        await news(rig, ended=500)

    bodies = Counter(f"Triage {event_id}" for event_id in sent)
    assert Counter(request.body for request in agents.requests.values()) == bodies
    assert agents.posts.total() > 550
    events = [json.loads(each.value()) for each in committed(rig.bootstrap, f"{rig.name}.events")]
    assert (
        Counter(row["text"] for event in events for row in event["data"].get("replies", ()))
        == bodies
    )
    assert len({event["id"] for event in events}) == len(events)


async def test_a_reply_that_is_too_large_is_a_dead_letter_that_says_why_it_stays(rig, agents):
    async with rig.running(endpoints={"triage": agents.endpoint()}) as gateway:
        rig.account.emit()
        (await the_request(agents)).change("settled", "responded", ["x" * 1_100_000])
        await gateway.reads(1, "endpoint_dead_letters", **TRIAGE)
        outcome = await on_letters(gateway, "replay", TaskId("endpoint", "triage"))
    assert (outcome.ok, "cannot be replayed" in outcome.message) == (False, True)


async def test_it_keeps_its_sequence_when_forgotten_and_its_shard_when_moved(kafka_rig, agents):
    rig, task = kafka_rig, TaskId("endpoint", "triage")
    async with rig.running(endpoints={"triage": agents.endpoint()}) as gateway:
        for round_ in 1, 2:
            rig.account.emit()
            await until(lambda count=round_: len(agents.requests) == count)
            [*agents.requests.values()][-1].change("settled", "responded", ["Done"])
            records = await news(rig, ended=round_)
            await operate(gateway).forget(task)
            await gateway.in_state("running", **TRIAGE)
        operations = operate(gateway)
        shard = operations.home_of(task).shard
        name = next(each for each in "abcdef" if shard_of(TaskId("endpoint", each), 4) != shard)
        assert (await operations.move(task, name)).outcome.ok
    assert [record.sequence for record in records] == [*range(1, len(records) + 1)]
    async with rig.running(endpoints={name: agents.endpoint()}) as gateway:
        await gateway.in_state("running", endpoint=name)


@pytest.mark.parametrize(("changed", "restless"), [(False, False), (True, False), (True, True)])
async def test_waits_that_are_answered_at_once_are_backed_off(rig, agents, changed, restless):
    agents.hasty, agents.restless = changed, restless
    async with rig.running(endpoints={"triage": agents.endpoint()}):
        rig.account.emit()
        request = await the_request(agents)
        started = time.monotonic()
        await until(lambda: agents.waits[request.id] >= (15 if restless else 4))
        assert time.monotonic() - started > 0.8  # a busy machine only makes it longer
        request.change("settled", "responded", ["Done"])
        agents.hasty = None
        await news(rig, ended=1)
