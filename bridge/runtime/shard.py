"""Runs the tasks of one shard. After any failed commit, it forgets everything and opens again."""

import asyncio
import time
from collections.abc import Iterator, Mapping

import structlog

from bridge.backoff import Backoff
from bridge.concurrency import first_cause, race, within
from bridge.runtime import status
from bridge.runtime.commit_failures import CommitFailures
from bridge.runtime.committer import Committer
from bridge.runtime.executor import Executor
from bridge.runtime.plans import Plan
from bridge.runtime.state import SHARD, NewerFormat, format_stamp, read_shard
from bridge.runtime.status import TaskStatus
from bridge.runtime.task_set import ReplicaServices, TaskSet
from bridge.runtime.worker import store_unavailable
from bridge.store.seam import Partition, StoreError, Unavailable
from bridge.task import STARTING, Commit, TaskId

REOPEN = Backoff(first=0.1, longest=5.0)
STEADY_SECONDS = 30.0  # a shard that stayed open this long starts its back-off afresh
STUCK_SECONDS = 60.0  # with no commit ending for this long, it is opened again
REPORT_SECONDS = 0.25  # between two reports at least, and more for many tasks


class ShardRunner:
    def __init__(
        self, number: int, plans: Mapping[TaskId, Plan], services: ReplicaServices
    ) -> None:
        self.failure: StoreError | None = None  # why it is not open
        self._number = number
        self._plans = plans
        self._services = services
        self._log = structlog.get_logger().bind(shard=number)
        self._commit_failures = CommitFailures()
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
        condition = store_unavailable(self.failure) if self.failure else STARTING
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
                if failures:
                    await services.store.prepare()
                # Opening fences whoever has the shard, so a woken zombie must never get here.
                if failures or not services.ownership.holds():
                    await services.ownership.confirm()
                await self._open()
                return
            except Exception as error:
                cause = first_cause(error)
                if isinstance(cause, NewerFormat) or not isinstance(cause, StoreError):
                    raise
            self.failure = cause
            services.metrics.shard_failures.labels(type(cause).__name__.lower()).inc()
            self._log.warning("shard closed", error=str(cause))
            if self._stop.is_set():
                return  # it must not fence its successor
            failures = 1 if time.monotonic() - started > STEADY_SECONDS else failures + 1
            await asyncio.sleep(REOPEN.after(failures))

    async def _open(self) -> None:
        services = self._services
        partition = Partition(services.topics.state, self._number)
        async with services.store.open_shard(self._number) as shard:
            states = await read_shard(services.store.log, partition)
            committer = Committer(
                shard,
                partition,
                states,
                self._commit_failures,
                services.metrics,
                services.ownership.holds,
            )
            committer.queue(SHARD, format_stamp())
            self.failure = None
            try:
                await race(committer.run(), self._work(committer))
            finally:
                self._task_set = None

    async def _work(self, committer: Committer) -> None:
        async with asyncio.TaskGroup() as group:
            self._task_set = task_set = TaskSet(
                self._number, self._services, committer, self._commit_failures, group
            )
            await race(
                self._keep_planning(task_set, committer), self._keep_reporting(task_set, committer)
            )

    async def _keep_planning(self, task_set: TaskSet, committer: Committer) -> None:
        executor = Executor(self._number, self._services, committer, task_set)
        while not self._stop.is_set():
            self._replanned.clear()
            await task_set.follow(self._plans)
            if command := executor.next_command():
                await executor.execute(command)
            else:
                await self._replanned.wait()
        await task_set.follow({})

    async def _keep_reporting(self, task_set: TaskSet, committer: Committer) -> None:
        services = self._services
        while True:
            await asyncio.sleep(min(REPORT_SECONDS + len(self._plans) / 500, 2.0))
            task_set.changed.clear()
            if not self._stop.is_set():  # the last report stands until the successor's
                records = status.to_records(self._number, services.replica, task_set.statuses())
                committer.queue(SHARD, Commit({Partition(services.topics.status, 0): records}))
            if not await within(STUCK_SECONDS, committer.flush()):
                raise Unavailable(f"no commit has ended in {STUCK_SECONDS:g} s")
            await within(status.PERIOD_SECONDS, task_set.changed.wait())
