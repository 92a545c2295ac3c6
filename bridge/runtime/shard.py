"""Runs the tasks of one shard. After any failed commit, it forgets everything and opens again."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field

import structlog

from bridge.backoff import Backoff
from bridge.concurrency import first_cause, race, within
from bridge.feeds import Repeats
from bridge.runtime import status
from bridge.runtime.commit_clock import CommitClock
from bridge.runtime.commit_failures import CommitFailures
from bridge.runtime.committer import Committer
from bridge.runtime.executor import Executor
from bridge.runtime.plans import FeedPlan, Plan
from bridge.runtime.recovery import Recovery
from bridge.runtime.reporter import Reporter, pause_between_reports
from bridge.runtime.state import CLOSED, SHARD, Closed, NewerFormat, format_stamp, read_shard
from bridge.runtime.status import TaskStatus
from bridge.runtime.task_set import ReplicaServices, TaskSet
from bridge.runtime.worker import store_unavailable
from bridge.store.seam import Fenced, Partition, PositionLost, Refused, StoreError, Unavailable
from bridge.task import STARTING, Commit, TaskId

REOPEN = Backoff(first=0.1, longest=5.0)
STEADY_SECONDS = 30.0  # a shard that stayed open this long starts its back-off afresh
STUCK_SECONDS = 60.0  # with no commit ending for this long, it is opened again
LOADS_AT_ONCE = 2  # of shards' states: each takes megabytes that the process is slow to give back
LOAD_SECONDS = 5.0  # after which a shard that is still loading lets the next one begin
WATCH_SECONDS = 5.0  # between two looks at its topics' IDs, and more for many topics


@dataclass(frozen=True)
class HostServices:
    """What the shards of a replica share to open and to commit."""

    recovery: Recovery
    on_prepared: Callable[[], None]
    clock: CommitClock = field(default_factory=CommitClock)
    loading: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(LOADS_AT_ONCE))

    @asynccontextmanager
    async def turn_to_load(self) -> AsyncIterator[Callable[[], None]]:
        """Gives a way to end the turn early."""
        await self.loading.acquire()
        with ExitStack() as turn:
            turn.callback(self.loading.release)
            turn.callback(asyncio.get_running_loop().call_later(LOAD_SECONDS, turn.close).cancel)
            yield turn.close


class ShardRunner:
    def __init__(
        self,
        number: int,
        plans: Mapping[TaskId, Plan],
        services: ReplicaServices,
        host: HostServices,
    ) -> None:
        self.failure: StoreError | None = None  # why it is not open
        self._number = number
        self._plans = plans
        self._services = services
        self._host = host
        self._recovery = host.recovery
        self._failing_since = 0.0
        self._log = structlog.get_logger().bind(shard=number)
        self._commit_failures = CommitFailures()
        self._reporter = Reporter(number, services)
        self._task_set: TaskSet | None = None
        self._replanned = asyncio.Event()
        self._stop = asyncio.Event()

    async def run(self) -> None:
        """Returns after `stop`, once the last commits are settled."""
        await race(self._keep_open(), self._stopped_while_closed())

    def replan(self, plans: Mapping[TaskId, Plan]) -> None:
        self._plans = plans
        self._replanned.set()

    def stop(self) -> None:
        self._stop.set()
        self._replanned.set()

    def statuses(self) -> Iterator[TaskStatus]:
        if self._task_set:
            return self._task_set.statuses()
        condition = STARTING
        if self.failure:
            condition = store_unavailable(self.failure, time.monotonic() - self._failing_since)
        return (TaskStatus(*task, condition, {}) for task in list(self._plans))

    async def _stopped_while_closed(self) -> None:
        await self._stop.wait()
        if self._task_set:
            await asyncio.Future()  # it has commits to settle

    async def _keep_open(self) -> None:
        services, failures = self._services, 0
        while True:
            started = time.monotonic()
            try:
                if failures or self._recovery.holds(self._number):
                    await self._prepare()
                # Opening fences whoever has the shard, so a woken zombie must never get here.
                if failures or not services.ownership.holds():
                    await services.ownership.confirm()
                await self._open()
                return
            except Exception as error:
                cause = first_cause(error)
                if isinstance(cause, NewerFormat) or not isinstance(cause, StoreError):
                    raise
            if self.failure is None:
                self._failing_since = time.monotonic()
            self.failure = cause
            services.metrics.shard_failures.labels(_kind_of(cause)).inc()
            self._log.warning("shard closed", error=str(cause))
            if self._stop.is_set():
                return  # it must not fence its successor
            failures = 1 if time.monotonic() - started > STEADY_SECONDS else failures + 1
            await asyncio.sleep(REOPEN.after(failures))

    async def _prepare(self) -> None:
        await self._services.store.prepare()
        self._host.on_prepared()

    async def _open(self) -> None:
        services, store, recovery = self._services, self._services.store, self._recovery
        recovery.drop_unless_lost(self._number, store)
        partition = Partition(services.topics.state, self._number)
        async with store.open_shard(self._number) as shard, self._host.turn_to_load() as end_turn:
            states = await read_shard(store.log, partition)
            if reason := states.get(SHARD, {}).get(CLOSED):
                raise Closed(reason.decode())
            store_id = (await store.topic_ids([partition.topic])).get(partition.topic, "")
            if SHARD not in states or store_id != (await store.topic(partition.topic)).id:
                await self._prepare()  # another replica may have begun the state anew
            committer = Committer(
                shard,
                partition,
                states,
                self._commit_failures,
                services.metrics,
                services.ownership.holds,
                self._host.clock,
            )
            committer.rely_on(partition.topic, store_id)
            committer.queue(SHARD, format_stamp())
            recovery.recover(self._number, store, store_id, committer, self._plans)
            layout = store.created_at, store.shard_count
            try:
                work = self._work(committer, end_turn)
                await race(committer.run(), work, self._watch_topics(committer))
            finally:
                durable = committer.close()
                if self._task_set or not recovery.holds(self._number):
                    recovery.hold(self._number, *layout, durable)
                self._task_set = None
                del durable  # the error's traceback keeps this frame

    async def _compact_windows(self, committer: Committer) -> bool:
        """True if any had to be."""
        compacted = False
        for task, plan in list(self._plans.items()):
            if isinstance(plan, FeedPlan) and (
                changes := Repeats.compact(plan.feed.repeat_window, committer.state_of(task))
            ):
                committer.queue(task, Commit(state=changes, unhurried=True))
                compacted = True
                await committer.room()
                await asyncio.sleep(0)
        return compacted

    async def _work(self, committer: Committer, end_turn: Callable[[], None]) -> None:
        if await self._compact_windows(committer):
            await committer.flush()  # which frees the old chunks
        end_turn()
        # No task acts before a commit has gone through: on a full disk, each opening would
        # otherwise send the webhooks since the last checkpoint again.
        await committer.flush()
        self._recovery.recovered(self._number, self._services.store)
        self.failure = None
        async with asyncio.TaskGroup() as group:
            self._task_set = task_set = TaskSet(
                self._number, self._services, committer, self._commit_failures, group
            )
            await race(
                self._keep_planning(task_set, committer),
                self._keep_reporting(task_set, committer),
                task_set.checkpoints.run(),
            )

    async def _watch_topics(self, committer: Committer) -> None:
        """Kafka takes commits for a topic that was created anew, and an idle feed makes none."""
        while True:
            await asyncio.sleep(WATCH_SECONDS + len(committer.relied_on) / 20)
            expected = [(topic, known) for topic, known in committer.relied_on if known]
            try:
                found = await self._services.store.topic_ids([topic for topic, _ in expected])
            except StoreError:
                continue  # if it lasts, commits fail too
            for topic, known in expected:
                if found.get(topic) != known:
                    raise Unavailable(f"the topic {topic} was deleted, or created anew")

    async def _keep_planning(self, task_set: TaskSet, committer: Committer) -> None:
        executor = Executor(self._number, self._services, committer, task_set)
        while not self._stop.is_set():
            self._replanned.clear()
            feeds = {task: plan.home for task, plan in self._plans.items() if task.kind == "feed"}
            committer.share_among(feeds)
            await task_set.follow(self._plans)
            if command := executor.next_command():
                await executor.execute(command)
            else:
                await self._replanned.wait()
        await task_set.follow({})

    async def _keep_reporting(self, task_set: TaskSet, committer: Committer) -> None:
        services = self._services
        while True:
            await asyncio.sleep(pause_between_reports(len(self._plans)))
            task_set.changed.clear()
            if not self._stop.is_set():  # the last report stands until the successor's
                records = self._reporter.next_report(task_set, self._plans)
                committer.queue(SHARD, Commit({Partition(services.topics.status, 0): records}))
            while not await within(STUCK_SECONDS, committer.flush(patient=True)):
                if not committer.throttle:
                    raise Unavailable(f"no commit has ended in {STUCK_SECONDS:g} s")
            await within(status.PERIOD_SECONDS, task_set.changed.wait())


def _kind_of(error: StoreError) -> str:
    kinds = Fenced, Refused, PositionLost
    return next((kind for kind in kinds if isinstance(error, kind)), Unavailable).__name__.lower()
