"""Several replicas on one Kafka: owners, failover and rollouts."""

import asyncio
import signal
import time
from contextlib import AsyncExitStack

import pytest
from structlog.testing import capture_logs

from bridge.runtime import committer
from bridge.simulator import steady_traffic
from bridge.store import open_store
from bridge.store.sqlite.store import SoleOwnership, SqliteStore
from bridge.task import TaskId
from dev.audit import Verdict, judge
from dev.proxy import open_proxy
from tests.harness import free_port, ids, until

ACCOUNTS = [f"account-{letter}" for letter in "abcdefgh"]


@pytest.fixture
def accounts(kafka_rig):
    """Enough accounts to fill every shard, each with one feed of its name."""
    sim = kafka_rig.sim
    tokens = {name: sim.add_account(name).add_token() for name in ACCOUNTS}
    return {name: kafka_rig.account_settings({name: {}}, token) for name, token in tokens.items()}


def feeds_on(gateway):
    return {name for name in ACCOUNTS if gateway.metric("feed_state", feed=name, state="running")}


async def shared_out(*gateways):
    def settled():
        shares = [feeds_on(gateway) for gateway in gateways]
        counts = [gateway.metric("shards_owned") for gateway in gateways]
        once_each = sorted(name for share in shares for name in share) == ACCOUNTS
        return once_each and max(counts) - min(counts) <= 1 and min(counts) > 0 and shares

    return await until(settled)


async def test_a_replica_that_joins_or_leaves_moves_only_its_share(kafka_rig, accounts):
    rig = kafka_rig
    async with rig.running(accounts=accounts) as first:
        await until(lambda: rig.sim.calls.running == len(ACCOUNTS))
        polls = {call.token: call for call in rig.sim.calls if call.status is None}
        async with rig.running(accounts=accounts, wait=False) as second:
            kept, moved = await shared_out(first, second)
            for name in moved:  # its gauges went with it
                assert first.metric("feed_last_poll_age_seconds", feed=name) is None
        await shared_out(first)
        undisturbed = {name for name in ACCOUNTS if polls[accounts[name]["token"]].status is None}
        assert undisturbed == kept
    assert all(len(rig.sim.accounts[name].subscriptions) == 1 for name in ACCOUNTS)


async def test_a_replica_without_a_shard_is_ready_never_polls_and_knows_all(kafka_rig):
    rig, notes = kafka_rig, TaskId("feed", "notes")
    async with rig.running():
        await until(lambda: rig.subscription.waiting)
        calls = len(rig.sim.calls)
        async with rig.running(wait=False) as spare:
            await until(lambda: spare.gateway.ready)
            assert (spare.metric("shards_owned"), spare.metric("store_up")) == (0, 1)
            assert len(rig.sim.calls) == calls
            rig.subscription.pause(by_owner=True)

            def state():
                known = spare.gateway.board.fresh(time.time())
                return notes in known and known[notes][1].condition.state

            await until(lambda: state() == "paused_by_owner")


async def test_a_task_that_its_owner_lacks_shows_as_unowned_and_keeps_its_state(
    kafka_rig, monkeypatch
):
    monkeypatch.setattr("bridge.runtime.status.STALE_SECONDS", 1.5)
    monkeypatch.setattr("bridge.runtime.status.PERIOD_SECONDS", 0.1)
    rig, both = kafka_rig, {"notes": {}, "new": {"topic": f"{kafka_rig.name}.new"}}
    async with rig.running(both):
        pass
    sent = rig.account.emit(2)
    async with AsyncExitStack() as old:
        await old.enter_async_context(rig.running())
        async with rig.running(both, wait=False) as new:
            await new.reads(1, "task_unowned", kind="feed", task="new")
            await new.reads(None, "task_unowned", kind="feed", task="notes")
        await old.aclose()
    async with rig.running(both) as new:
        assert ids(await rig.published(2, topic="new")) == sent
        await new.reads(None, "task_unowned", kind="feed", task="new")


async def test_an_idle_owner_that_was_fenced_finds_out_and_opens_again(kafka_rig, monkeypatch):
    monkeypatch.setattr("bridge.runtime.status.PERIOD_SECONDS", 0.1)
    rig = kafka_rig
    async with rig.running() as gateway, open_store(rig.config()) as intruder:
        await intruder.prepare()
        for number in range(intruder.shard_count):
            async with intruder.open_shard(number):
                pass
        await gateway.reads(1, "shard_failures_total", cause="fenced")
        sent = rig.account.emit()
        assert ids(await rig.published(1)) == sent


async def test_a_shard_that_makes_no_progress_is_opened_again(rig, monkeypatch):
    monkeypatch.setattr("bridge.runtime.shard.STUCK_SECONDS", 0.5)
    monkeypatch.setattr("bridge.runtime.status.PERIOD_SECONDS", 0.1)
    async with rig.running() as gateway:
        with monkeypatch.context() as stuck:
            stuck.setattr(committer.Committer, "_commit", lambda *_: asyncio.Future())
            sent = rig.account.emit()
            await until(lambda: gateway.metric("shard_failures_total", cause="unavailable"))
        assert ids(await rig.published(1)) == sent


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP], ids=str)
async def test_a_successor_takes_over_and_a_woken_owner_stays_quiet(kafka_rig, receiver, how):
    rig = kafka_rig
    rig.sim.repeats = 0.1
    path = rig.write_config(endpoints={"hook": receiver.endpoint()})
    async with rig.process("-c", path, port=free_port()) as first:
        await until(lambda: rig.token.subscriptions and rig.subscription.waiting)
        traffic = asyncio.create_task(steady_traffic(rig.account, 100))
        async with rig.running(endpoints={"hook": receiver.endpoint()}, wait=False) as second:
            await until(lambda: second.gateway.ready and receiver.accepted)
            first.process.send_signal(how)
            await second.in_state("running")
            await second.in_state("running", endpoint="hook")
            if how == signal.SIGSTOP:
                first.process.send_signal(signal.SIGCONT)
                await until(lambda: "went on without this replica" in first.log)
            traffic.cancel()
            [last] = rig.account.emit()
            records = await rig.published(including=last)
            await receiver.has(rig.subscription.ledger)
            assert second.metric("shard_failures_total", cause="fenced") is None
    assert judge(rig.subscription.ledger, ids(records)) == Verdict()


async def test_kafka_being_away_at_the_start_and_later_is_waited_out(kafka_rig, monkeypatch):
    monkeypatch.setattr("bridge.store.kafka.failures.DEADLINE_SECONDS", 2.0)
    rig = kafka_rig
    async with open_proxy(rig.bootstrap) as proxy:
        kafka = rig.settings()["kafka"] | {"bootstrap_servers": proxy.bootstrap}
        proxy.cut()
        with capture_logs() as logs:
            async with rig.running(kafka=kafka, wait=False) as gateway:
                await until(lambda: "waiting for the store" in str(logs))
                assert (gateway.metric("store_up"), len(rig.sim.calls)) == (0, 0)
                proxy.heal()
                await gateway.in_state("running")
                await gateway.reads(1, "store_up")

                proxy.cut()
                sent = rig.account.emit(300)
                await gateway.reads(0, "shards_owned")  # the lease has run out
                assert (gateway.metric("store_up"), gateway.gateway.ready) == (0, True)
                await until(lambda: not rig.sim.calls.running)
                proxy.heal()
                assert ids(await rig.published(300)) == sent
    assert "Kafka is away" in str(logs)
    assert "Kafka is back" in str(logs)


@pytest.mark.parametrize("guarded", ["poll", "commit", "delivery"])
async def test_an_owner_whose_lease_has_run_out_does_nothing_more(
    rig, receiver, monkeypatch, guarded
):
    """The moment after a freeze, drawn out: the lease is over, and nothing is cancelled yet."""
    lease = [True]
    monkeypatch.setattr(SoleOwnership, "holds", lambda _: lease[0])

    def wake_as_a_zombie(_=None):
        lease[0] = False
        return 200

    endpoints = {"hook": receiver.endpoint(concurrency=1)}
    async with rig.running(endpoints=endpoints, crash=True) as gateway:
        await until(lambda: rig.subscription.waiting)
        calls = len(rig.sim.calls)
        receiver.answer = wake_as_a_zombie
        if guarded != "delivery":
            wake_as_a_zombie()
        rig.account.emit(5)
        await until(lambda: not lease[0] and rig.sim.calls.to("events")[calls - 2].status)
        await until(lambda: gateway.metric("feed_last_poll_age_seconds", feed="notes") > 0.5)
    done = {
        "poll": len(rig.sim.calls) - calls,
        "commit": len(await rig.records()),
        "delivery": len(receiver.arrivals) - 1,
    }
    assert done[guarded] == 0


async def test_a_fenced_shard_opens_again_only_once_its_owner_is_confirmed(rig, monkeypatch):
    asked, confirmed, openings = asyncio.Event(), asyncio.Event(), []
    open_shard = SqliteStore.open_shard

    async def confirm(_):
        asked.set()
        await confirmed.wait()

    monkeypatch.setattr(SoleOwnership, "confirm", confirm)
    monkeypatch.setattr(SqliteStore, "open_shard", lambda *a: openings.append(a) or open_shard(*a))
    async with rig.running(), open_shard(*openings[0]):
        sent = rig.account.emit()
        await until(asked.is_set)
        assert len(openings) == 1
        confirmed.set()
        assert ids(await rig.published(1)) == sent
