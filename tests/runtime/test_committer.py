"""The commit queue's promises, and the flushes that keep a task from acting on queued state."""

import asyncio
from types import SimpleNamespace

import pytest

from bridge.backoff import Backoff
from bridge.commands import Retry, done
from bridge.events import Event, EventRecords, Events, Record
from bridge.metrics import Metrics
from bridge.runtime import committer as module
from bridge.runtime.commit_clock import CommitClock
from bridge.runtime.commit_failures import CommitFailures
from bridge.runtime.committer import Committer
from bridge.store.seam import Partition, Throttle, Unavailable
from bridge.task import Commit, TaskId
from tests.harness import until
from tests.runtime.test_commands import do

STATE, EVENTS = Partition("state", 0), Partition("events", 0)
A, B = TaskId("feed", "a"), TaskId("feed", "b")


class GatedShard:
    """Each transaction waits for the test to give its result."""

    def __init__(self):
        self.transactions = []
        self.results = asyncio.Queue()

    async def commit(self, records):
        self.transactions.append([record.key for some in records.values() for record in some])
        if isinstance(result := await self.results.get(), Exception):
            raise result
        return result

    async def finish(self, count, result=None):
        for _ in range(count):
            self.results.put_nowait(result)
        await until(self.results.empty)


@pytest.fixture
async def shard():
    shard = GatedShard()
    shard.committer = Committer(
        shard, STATE, {}, CommitFailures(), Metrics(), lambda: True, CommitClock()
    )
    running = asyncio.create_task(shard.committer.run())
    yield shard
    running.cancel()
    await asyncio.gather(running, return_exceptions=True)


def event(key, size=0):
    return Commit({EVENTS: [Record(key, bytes(size))]})


async def test_commits_queued_together_share_a_transaction_whatever_their_size(shard):
    with shard.committer.together():
        shard.committer.queue(A, event(b"large", module.TRANSACTION_BYTES))
        shard.committer.queue(B, event(b"joined"))
    shard.committer.queue(B, event(b"next"))
    await shard.finish(1)
    await until(lambda: len(shard.transactions) == 2 or b"next" in shard.transactions[0])
    assert shard.transactions == [[b"large", b"joined"], [b"next"]]


async def test_an_error_among_commits_queued_together_takes_them_all_back(shard):
    committer = shard.committer
    committer.queue(A, Commit(state={"kept": b"1", "deleted": b"1"}))

    def fail_midway():
        with committer.together():
            committer.queue(A, Commit(state={"kept": b"2", "deleted": None, "new": b"2"}))
            committer.queue(B, event(b"dropped"))
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        fail_midway()
    await shard.finish(1)
    await committer.flush()
    assert committer.state_of(A) == {"kept": b"1", "deleted": b"1"}
    assert shard.transactions == [[b"feed/a/kept", b"feed/a/deleted"]]


async def test_a_closed_queue_gives_up_only_the_state_that_is_durable(shard):
    committer = shard.committer
    committer.queue(A, Commit(state={"cursor": b"1"}))
    await shard.finish(1)
    committer.queue(A, Commit(state={"cursor": b"2", "seen": b"2"}))
    await shard.finish(1, Unavailable("the broker went away"))
    committer.queue(B, Commit(state={"cursor": b"3"}))
    seen_by_a_task = committer.state_of(A)
    assert committer.close() == {A: {"cursor": b"1"}}
    assert seen_by_a_task == {}


async def test_a_flood_fills_only_its_accounts_share_and_others_fetch_on(shard):
    committer, feeds = shard.committer, [TaskId("feed", str(number)) for number in range(32)]
    committer.share_among({feed: TaskId("account", feed.name) for feed in feeds})

    async def flood():
        while True:
            await committer.room(feeds[0])
            committer.queue(feeds[0], event(b"flood", 50_000))

    flooding = asyncio.create_task(flood())
    await until(lambda: shard.transactions)
    await asyncio.wait_for(committer.room(feeds[1]), 30)
    committer.queue(feeds[1], event(b"quiet"))
    await shard.finish(1)
    await until(lambda: len(shard.transactions) == 2)
    flooding.cancel()
    assert (shard.transactions[0], shard.transactions[1][0]) == ([b"flood"] * 3, b"quiet")


async def test_a_throttled_shard_gets_smaller_transactions(shard):
    shard.committer.queue(A, event(b"first"))
    await shard.finish(1, Throttle(10_000, "a quota"))
    for key in b"a", b"b", b"c":
        shard.committer.queue(A, event(key, 6_000))
    await until(lambda: len(shard.transactions) == 2)
    assert shard.transactions[1] == [b"a", b"b"]


@pytest.fixture
def restarts(monkeypatch):
    """Feeds that queue a commit as they end, and note at their start if the last is durable."""
    seen = SimpleNamespace(unsettled=0, at_start=[], fail=asyncio.Event())
    real = Committer._commit

    async def slow(self, taken):
        await asyncio.sleep(0.1)
        await real(self, taken)

    def settle():
        seen.unsettled -= 1

    async def run(self):
        seen.at_start.append(seen.unsettled)
        try:
            await seen.fail.wait()
            seen.fail.clear()
            raise Unavailable("a read failed")
        finally:
            seen.unsettled += 1
            self._context.queue(Commit(state={"runs": b"%d" % len(seen.at_start)}, then=settle))

    monkeypatch.setattr(Committer, "_commit", slow)
    monkeypatch.setattr("bridge.feeds.task.FeedTask.run", run)
    monkeypatch.setattr("bridge.runtime.worker.RESTART", Backoff(0, 0))
    return seen


async def test_a_task_that_failed_starts_again_only_once_its_commits_are_durable(rig, restarts):
    async with rig.running(wait=False):
        restarts.fail.set()
        await until(lambda: len(restarts.at_start) == 2)
    assert restarts.at_start == [0, 0]


async def test_a_reconfigured_task_starts_only_once_its_commits_are_durable(rig, restarts):
    async with rig.running(wait=False) as running:
        await until(lambda: restarts.at_start)
        running.gateway.configure(rig.config({"notes": {"repeat_window": {"ids": 9}}}))
        await until(lambda: len(restarts.at_start) == 2)
    assert restarts.at_start == [0, 0]


async def test_a_command_acts_only_once_its_tasks_commits_are_durable(rig, restarts, monkeypatch):
    async def apply_command(*_):
        return done(f"{restarts.unsettled} unsettled")

    monkeypatch.setattr("bridge.feeds.task.FeedTask.apply_command", apply_command)
    async with rig.running(wait=False) as running:
        await until(lambda: restarts.at_start)
        outcome = await do(running, TaskId("feed", "notes"), Retry())
    assert outcome.message == "0 unsettled"


async def test_no_task_starts_before_its_shard_has_committed(rig, monkeypatch):
    async with rig.running():
        pass

    async def fail(*_):
        await asyncio.sleep(0.1)
        raise Unavailable("the store takes no write")

    monkeypatch.setattr(Committer, "_commit", fail)
    monkeypatch.setattr("bridge.runtime.shard.REOPEN", Backoff(0.01, 0.01))
    calls = len(rig.sim.calls)
    async with rig.running(wait=False) as gateway:
        await until(lambda: (gateway.metric("shard_failures_total", cause="unavailable") or 0) > 2)
    assert len(rig.sim.calls) == calls


@pytest.mark.parametrize(
    ("shards", "per_second", "busy"), [(16, 50, True), (16, 10, False), (1, 1_000, False)]
)
def test_a_replica_is_busy_only_while_several_shards_commit_often(shards, per_second, busy):
    clock = CommitClock()
    for number in range(100):
        clock.note_events(number % shards, now := number / per_second)
    assert (clock.is_busy(now), clock.is_busy(now + 1)) == (busy, False)


async def test_a_busy_replica_commits_at_its_tick_unless_the_commit_is_awaited(shard, monkeypatch):
    ticks, committer = [], shard.committer
    monkeypatch.setattr(CommitClock, "is_busy", lambda *_: True)
    monkeypatch.setattr(CommitClock, "call_at_tick", lambda _, callback: ticks.append(callback))

    async def after_tick():
        ticks.pop()()
        await asyncio.sleep(0)
        return shard.transactions

    committer.queue(B, Commit(state={"checkpoint": b"1"}))
    assert await after_tick() == []
    page = Events.of([Event(b"event", b"type", None, b"{}")])
    committer.queue(A, Commit({EVENTS: EventRecords(page, b"/feeds/a", 1)}))
    await asyncio.sleep(0)
    assert shard.transactions == []
    assert await after_tick() == [[b"event", b"feed/b/checkpoint"]]
    committer.queue(B, Commit(state={"awaited": b"1"}))
    await asyncio.gather(committer.flush(), shard.finish(2))
    assert shard.transactions[1] == [b"feed/b/awaited"]
