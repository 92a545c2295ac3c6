"""Runs the tasks of one shard. After any failed commit, it forgets everything and opens again."""

import asyncio
import time
from collections.abc import Iterator, Mapping

import structlog

from bridge.backoff import Backoff
from bridge.concurrency import first_cause, race, within
from bridge.runtime import status
from bridge.runtime.commit_failures import Suspects
from bridge.runtime.committer import Committer
from bridge.runtime.executor import Executor
from bridge.runtime.plans import Plan
from bridge.runtime.state import SHARD, NewerFormat, format_stamp, read_shard
from bridge.runtime.status import TaskStatus
from bridge.runtime.task_set import Crew, Shared
from bridge.runtime.worker import store_unavailable
from bridge.store.seam import Partition, StoreError, Unavailable
from bridge.task import STARTING, Commit, TaskId

REOPEN = Backoff(first=0.1, longest=5.0)
STEADY_SECONDS = 30.0  # a shard that stayed open this long starts its back-off afresh
STUCK_SECONDS = 60.0  # with no commit ending for this long, it is opened again
REPORT_SECONDS = 0.25  # between two reports at least, and more for many tasks


class ShardRunner:
    def __init__(self, number: int, plans: Mapping[TaskId, Plan], shared: Shared) -> None:
        self.failure: StoreError | None = None  # why it is not open
        self._number = number
        self._plans = plans
        self._shared = shared
        self._log = structlog.get_logger().bind(shard=number)
        self._suspects = Suspects()
        self._crew: Crew | None = None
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
        if self._crew:
            return self._crew.statuses()
        condition = store_unavailable(self.failure) if self.failure else STARTING
        return (TaskStatus(*task, condition, {}) for task in self._plans)

    async def _stopped_while_closed(self) -> None:
        await self._stop.wait()
        if self._crew:
            await asyncio.Future()  # it has commits to settle

    async def _keep_open(self) -> None:
        shared, failures = self._shared, 0
        while True:
            started = time.monotonic()
            try:
                if failures:
                    await shared.store.prepare()
                # Opening fences whoever has the shard, so a woken zombie must never get here.
                if failures or not shared.ownership.holds():
                    await shared.ownership.confirm()
                await self._open()
                return
            except Exception as error:
                cause = first_cause(error)
                if isinstance(cause, NewerFormat) or not isinstance(cause, StoreError):
                    raise
            self.failure = cause
            shared.metrics.shard_failures.labels(type(cause).__name__.lower()).inc()
            self._log.warning("shard closed", error=str(cause))
            if self._stop.is_set():
                return  # it must not fence its successor
            failures = 1 if time.monotonic() - started > STEADY_SECONDS else failures + 1
            await asyncio.sleep(REOPEN.after(failures))

    async def _open(self) -> None:
        shared = self._shared
        partition = Partition(shared.topics.state, self._number)
        async with shared.store.open_shard(self._number) as shard:
            states = await read_shard(shared.store.log, partition)
            committer = Committer(
                shard, partition, states, self._suspects, shared.metrics, shared.ownership.holds
            )
            committer.queue(SHARD, format_stamp())
            self.failure = None
            try:
                await race(committer.run(), self._work(committer))
            finally:
                self._crew = None

    async def _work(self, committer: Committer) -> None:
        async with asyncio.TaskGroup() as group:
            self._crew = crew = Crew(self._shared, committer, self._suspects, group)
            await race(self._keep_planning(crew, committer), self._keep_reporting(crew, committer))

    async def _keep_planning(self, crew: Crew, committer: Committer) -> None:
        executor = Executor(self._number, self._shared, committer, crew)
        while not self._stop.is_set():
            self._replanned.clear()
            await crew.follow(self._plans)
            if command := executor.next_command():
                await executor.execute(command)
            else:
                await self._replanned.wait()
        await crew.follow({})

    async def _keep_reporting(self, crew: Crew, committer: Committer) -> None:
        shared = self._shared
        while True:
            await asyncio.sleep(min(REPORT_SECONDS + len(self._plans) / 500, 2.0))
            crew.changed.clear()
            if not self._stop.is_set():  # the last report stands until the successor's
                records = status.to_records(self._number, shared.replica, crew.statuses())
                committer.queue(SHARD, Commit({Partition(shared.topics.status, 0): records}))
            if not await within(STUCK_SECONDS, committer.flush()):
                raise Unavailable(f"no commit has ended in {STUCK_SECONDS:g} s")
            await within(status.PERIOD_SECONDS, crew.changed.wait())
