"""An operator's stories, with the real command line, through the replica that owns nothing."""

from contextlib import asynccontextmanager

import pytest
from aiohttp import web

from tests.harness import gaps, ids, until
from tests.operating import TOKEN, Operator


@asynccontextmanager
async def two_replicas(rig, **settings):
    """With one shard, the replica that came first owns everything."""
    kafka = {"bootstrap_servers": rig.bootstrap, "shards": 1, "partitions": 2}
    settings |= {"admin_token": TOKEN, "kafka": kafka}
    async with (
        rig.running(**settings) as owner,
        rig.running(wait=False, **settings) as spare,
    ):
        await until(lambda: spare.gateway.ready)
        yield owner, Operator(spare)
        assert (owner.metric("shards_owned"), spare.metric("shards_owned")) == (1, 0)


async def test_a_token_expires_and_is_renewed(kafka_rig):
    rig = kafka_rig
    async with two_replicas(rig) as (owner, operator):
        rig.token.block("token_expired")
        sent = rig.account.emit(2)
        status = await operator.sees("notes", "token_expired")
        assert status.code == 1
        assert "account's owner: Renew the token" in status.out
        assert f"test:{owner.url.port}" in status.out
        assert "in 7d" in status.out
        rig.token.unblock()
        await operator.does("feeds", "retry", "notes")
        assert ids(await rig.published(2)) == sent
        assert (await operator.sees("notes", "running")).code == 0


async def test_the_owner_pauses_a_feed(kafka_rig):
    rig = kafka_rig
    async with two_replicas(rig) as (_, operator):
        rig.subscription.pause(by_owner=True)
        sent = rig.account.emit(2)
        assert (await operator.sees("notes", "paused_by_owner")).code == 1
        refusal = await operator("feeds", "resume", "notes")
        assert refusal.code == 1
        assert "Only the owner can resume" in refusal.err
        rig.subscription.resume()
        assert (await operator.does("feeds", "resume", "notes", "--json")).json["outcome"]["ok"]
        assert ids(await rig.published(2)) == sent


async def test_an_endpoint_is_down_and_returns(kafka_rig, receiver):
    async with two_replicas(kafka_rig, endpoints={"hook": receiver.endpoint()}) as (_, operator):
        receiver.answer = lambda _: web.Response(status=503, text="[red]closed[/]")
        sent = kafka_rig.account.emit(5)
        status = await operator.sees("hook", "down")
        assert status.code == 1
        assert "Last error: 503: [red]closed[/]" in status.out
        probe = await operator("endpoints", "test", "hook")
        assert (probe.code, "503" in probe.err) == (1, True)
        await operator.does("endpoints", "pause", "hook")
        receiver.answer = 200
        await operator.does("endpoints", "test", "hook")
        assert [each.type for each in receiver.accepted] == ["bridge.test"]
        await operator.does("endpoints", "resume", "hook")
        await receiver.has(sent)
        assert (await operator.sees("hook", "running")).code == 0


async def test_a_bad_deploy_is_replayed(kafka_rig, receiver):
    rig, hook = kafka_rig, receiver.endpoint(event_types=["note.created"])
    async with two_replicas(rig, endpoints={"hook": hook}) as (_, operator):
        rig.account.emit(2, type="note.updated")
        sent = rig.account.emit(5, type="note.created", note_id="n")
        await receiver.has(sent)
        replay = "endpoints", "replay", "hook", "--since", "2h"
        counted = (await operator.does(*replay, "--dry-run", "--json")).json
        assert (counted["outcome"]["count"], counted["warning"]) == (5, None)
        assert receiver.delivered == sent
        await operator.does(*replay, "--new-ids")
        again = receiver.accepted[5:]
    assert [each.id.partition("~")[:2] for each in again] == [(id_, "~") for id_ in sent]
    assert all("bridge-replay" in each.headers for each in again)


async def test_a_feed_is_renamed(kafka_rig):
    rig = kafka_rig
    async with two_replicas(rig) as (owner, operator):
        sent = rig.account.emit(3)
        await rig.published(3)
        for replica in owner, operator.asked:
            kafka = replica.gateway.config.kafka
            replica.gateway.configure(rig.config({"new": {}}, admin_token=TOKEN, kafka=kafka))
        status = await operator.sees("new", "blocked")
        assert (status.code, "feeds move" in status.out) == (1, True)
        rig.account.repeat(sent[0])
        sent += rig.account.emit(2)
        await operator.does("feeds", "move", "notes", "new")
        records = await rig.published(5)
    assert (ids(records), gaps(records)) == (sent, [])


async def test_dead_letters_stay_text_and_replaying_all_ends_though_they_die_again(rig, receiver):
    hook = receiver.endpoint(retry_schedule=[0.01])
    receiver.answer = lambda _: web.Response(status=400, text="[bold]no[/] \x1b[2J\x9b")
    async with rig.running(admin_token=TOKEN, endpoints={"hook": hook}) as gateway:
        operator, everything = Operator(gateway), ("--endpoint", "hook", "--all")
        sent = rig.account.emit(3)
        await gateway.reads(3, "endpoint_dead_letters", endpoint="hook")
        table = (await operator.does("dead-letters", "list")).out
        first = table.splitlines()[1].split()[0]
        for text in table, (await operator.does("dead-letters", "show", first)).out:
            assert "[bold]no[/]" in text
            assert all(line.isprintable() for line in text.split("\n"))
        assert "3 of 3" in (await operator.does("dead-letters", "replay", *everything)).out
        await until(lambda: all(receiver.tries(id_) == 4 for id_ in sent))
        await gateway.reads(3, "endpoint_dead_letters", endpoint="hook")
        receiver.answer = 200
        await operator.does("dead-letters", "replay", first)
        await until(lambda: receiver.accepted)
        unconfirmed = await operator("dead-letters", "discard", *everything)
        assert (unconfirmed.code, "--yes" in unconfirmed.err) == (2, True)
        assert "2 of 2" in (await operator.does("dead-letters", "discard", *everything, "-y")).out
    assert await rig.latest("dead-letters") == {}


async def test_replaying_all_ends_at_the_cap_on_parked_events(rig, receiver, monkeypatch):
    receiver.answer, hook = 400, receiver.endpoint(retry_schedule=[0.01])
    async with rig.running(admin_token=TOKEN, endpoints={"hook": hook}) as gateway:
        operator = Operator(gateway)
        rig.account.emit(3)
        await gateway.reads(3, "endpoint_dead_letters", endpoint="hook")
        monkeypatch.setattr("bridge.delivery.queue.PARKED_EVENTS", 2)
        await operator.does("endpoints", "pause", "hook")
        ran = await operator("dead-letters", "replay", "--endpoint", "hook", "--all")
    assert (ran.code, "2 of 3. The rest found no room" in ran.err) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["feeds", "forget", "notes"], "--yes"),
        (["endpoints", "replay", "hook", "--since", "1800000000"], "like 2h"),
        (["endpoints", "replay", "hook", "--since", "1h", "--until", "2h"], "before until"),
        (["dead-letters", "replay", "--all"], "--all with --endpoint"),
    ],
)
async def test_a_doubtful_command_is_refused_with_advice(rig, arguments, advice):
    async with rig.running(admin_token=TOKEN) as gateway:
        ran = await Operator(gateway)(*arguments)
    assert (ran.code, advice in ran.err) == (2, True)
