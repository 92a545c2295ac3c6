"""Replicas share shards through a real Kafka group."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress

import pytest
from confluent_kafka import Consumer, KafkaException, TopicPartition
from structlog.testing import capture_logs

from bridge.store.kafka import coordinator, diagnose, open_store
from bridge.store.seam import Refused
from dev import stage
from dev.kafka import Cluster
from tests.harness import until
from tests.store.ownership_support import FakeHost, running
from tests.store.support import config_for

SHARDS = set(range(6))


class Replica(FakeHost):
    async def stop(self):
        self.task.cancel()
        await asyncio.wait([self.task])


@pytest.fixture
async def start(kafka, name, proxy):
    """It depends on the proxy so as to end first."""
    async with AsyncExitStack() as stack:

        async def start(replica, *, via=kafka, busy=SHARDS):
            config = config_for(via, shards=len(SHARDS))
            store = await stack.enter_async_context(open_store(name, config))
            await store.prepare()
            host = Replica(busy)
            host.ownership = store.ownership(replica)
            host.task = asyncio.create_task(host.ownership.run(host), name=replica)
            stack.push_async_callback(host.stop)
            return host

        yield start


async def shared_by(*hosts):
    """Waits for an even split, and checks all the while that no shard runs twice."""

    def even():
        run = [shard for host in hosts for shard in host.running]
        assert len(run) == len(set(run))
        return all(len(host.running) == len(SHARDS) // len(hosts) for host in hosts)

    await until(even)


async def test_a_join_and_a_leave_move_only_that_replicas_share(start):
    a, b = await start("a"), await start("b")
    await shared_by(a, b)
    a.stopped.clear()
    b.stopped.clear()

    c = await start("c")
    await shared_by(a, b, c)
    moved = set(c.running)
    await c.stop()
    await shared_by(a, b)

    assert a.stopped | b.stopped == moved
    assert a.abandoned == b.abandoned == 0
    assert not c.ownership.holds()


async def test_a_replica_that_leaves_is_not_waited_for(start, monkeypatch):
    monkeypatch.setattr(coordinator, "SESSION_SECONDS", 300)
    a, b = await start("a"), await start("b")
    await shared_by(a, b)
    await a.stop()
    await shared_by(b)


async def test_a_slow_release_withholds_its_shards_and_holds_up_no_round(start):
    a = await start("a")
    await shared_by(a)
    a.may_release.clear()
    b = await start("b")
    await until(lambda: len(a.owned) == 3)
    c = await start("c")
    await until(lambda: len(a.owned) == 2)
    await asyncio.gather(b.ownership.confirm(), c.ownership.confirm())
    assert b.running == c.running == set()

    a.may_release.set()
    await shared_by(a, b, c)


async def test_a_shard_follows_its_tasks(start):
    a, b = await start("a", busy=()), await start("b", busy=())
    await shared_by(a, b)
    b.tasks_on = {min(a.running)}
    await until(lambda: b.tasks_on <= b.running)


async def test_a_cut_off_replica_stops_before_its_successor_starts_and_returns(start, proxy):
    a, b = await start("a", via=proxy), await start("b")
    await shared_by(a, b)
    with capture_logs() as logs:
        proxy.stall()
        confirming = asyncio.create_task(a.ownership.confirm())
        await until(lambda: b.running == SHARDS or a.abandoned)
        assert (a.running, len(b.running), a.ownership.holds()) == (set(), 3, False)
        await shared_by(b)
        assert not confirming.done()
        proxy.heal()
        await shared_by(a, b)
        await confirming

    said = [line["event"] for line in logs if line["event"].startswith("Kafka is")]
    assert said == ["Kafka is away: waiting for it", "Kafka is back"]
    assert b.abandoned == 0


async def test_a_short_cut_stops_nothing(start, proxy):
    a = await start("a", via=proxy)
    await shared_by(a)
    proxy.cut()
    proxy.heal()
    await a.ownership.confirm()
    assert (a.running, a.stopped) == (SHARDS, set())


async def test_shards_return_when_the_lease_ended_but_the_membership_did_not(
    start, proxy, monkeypatch
):
    monkeypatch.setattr(coordinator, "SESSION_SECONDS", 300)
    monkeypatch.setattr("bridge.store.kafka.lease._MARGIN_SECONDS", 298)
    a = await start("a", via=proxy)
    await shared_by(a)
    proxy.cut()
    await until(lambda: a.abandoned)
    proxy.heal()
    await shared_by(a)


async def test_a_restart_between_two_rounds_waits_for_no_session_and_strands_no_shard(
    start, proxy, monkeypatch
):
    monkeypatch.setattr(coordinator, "SESSION_SECONDS", 300)
    killed = await start("a", via=proxy)
    await shared_by(killed)
    killed.may_release.clear()
    b = await start("b")
    await until(lambda: len(killed.owned) == 3)
    proxy.cut()
    await killed.stop()

    await shared_by(await start("a"), b)


async def test_two_replicas_of_one_name_share_instead_of_duelling(start):
    first = await start("same")
    await shared_by(first)
    second = await start("same")
    await until(lambda: first.abandoned)
    await shared_by(first, second)
    assert (first.abandoned, second.abandoned) == (1, 0)


async def test_a_session_that_the_broker_finds_too_short_is_lengthened(start, monkeypatch):
    monkeypatch.setattr(coordinator, "SESSION_SECONDS", 2)
    await shared_by(await start("a"))


async def test_another_applications_group_is_refused_with_the_remedy(kafka, name):
    config = config_for(kafka)
    async with open_store(name, config) as store:
        await store.prepare()
        with closing(Consumer({"bootstrap.servers": kafka.bootstrap, "group.id": name})) as other:
            other.subscribe([f"{name}.status"])
            await until(lambda: other.poll(0) or other.assignment())
            with pytest.raises(Refused, match="give the gateway another `name`"):
                await store.ownership("a").run(FakeHost())
            [error] = [f for f in await diagnose(name, config, []) if f.level == "error"]

    assert "give the gateway another `name`" in error.message


@pytest.fixture(scope="module")
def slow_cluster():
    """Its first round of a group outlasts a lease."""
    with Cluster(settings={"group.initial.rebalance.delay.ms": 6_000}) as cluster:
        with closing(Consumer({"bootstrap.servers": cluster.bootstrap, "group.id": "g"})) as probe:

            def serves_groups():
                with suppress(KafkaException):
                    return probe.committed([TopicPartition("any", 0)], timeout=30)

            stage.until(serves_groups)
        yield cluster


@asynccontextmanager
async def started_together(cluster, name, replicas):
    async with AsyncExitStack() as stack:
        config, hosts = config_for(cluster, shards=len(SHARDS)), []
        stores = [await stack.enter_async_context(open_store(name, config)) for _ in replicas]
        for store in stores:
            await store.prepare()
        for store, replica in zip(stores, replicas, strict=True):
            hosts.append(host := FakeHost(SHARDS))
            host.ownership = store.ownership(replica)
            await stack.enter_async_context(running(host.ownership, host))
        yield hosts


@pytest.mark.xdist_group("slow_cluster")
async def test_a_lone_restart_works_at_once_and_stops_in_order_if_the_round_is_late(
    slow_cluster, name, monkeypatch
):
    monkeypatch.setattr("bridge.store.kafka.ownership._NEW_SECONDS", 0)
    async with started_together(slow_cluster, name, "a") as [host]:
        await until(lambda: host.stopped == SHARDS)
        await until(lambda: host.owned == SHARDS)
        assert not host.dropped


@pytest.mark.xdist_group("slow_cluster")
async def test_replicas_that_restart_together_never_run_a_shard_twice(
    slow_cluster, name, monkeypatch
):
    monkeypatch.setattr("bridge.store.kafka.ownership._NEW_SECONDS", 0)
    async with started_together(slow_cluster, name, "abc") as hosts:
        await shared_by(*hosts)


@pytest.mark.xdist_group("slow_cluster")
async def test_a_new_installation_waits_for_its_first_round(slow_cluster, name):
    async with started_together(slow_cluster, name, "a") as [host]:
        await until(lambda: host.owned == SHARDS)
        await host.ownership.confirm()
        assert not host.stopped
