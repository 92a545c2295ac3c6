"""Runs the tasks of one shard. After any failed commit, it forgets everything and opens again."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import aiohttp
import structlog

from bridge.backoff import Backoff
from bridge.concurrency import first_cause, race
from bridge.metrics import Metrics, Reading
from bridge.runtime.committer import Committer
from bridge.runtime.plans import OnAttempt, Plan, Resources
from bridge.runtime.state import SHARD, NewerFormat, format_stamp, read_shard
from bridge.runtime.suspects import Suspects
from bridge.runtime.worker import Worker, state_reading, store_unavailable
from bridge.store.seam import Partition, Store, StoreError
from bridge.store.topics import OwnTopics
from bridge.task import STARTING, Context, Survey, TaskId

REOPEN = Backoff(first=0.1, longest=5.0)
STEADY_SECONDS = 30.0  # a shard that stayed open this long starts its back-off afresh


@dataclass(frozen=True)
class Shared:
    """What all shards of a replica have in common."""

    store: Store
    topics: OwnTopics
    survey: Survey
    session: aiohttp.ClientSession
    metrics: Metrics
    on_attempt: OnAttempt


class ShardRunner:
    def __init__(self, number: int, plans: Mapping[TaskId, Plan], shared: Shared) -> None:
        self.failure: StoreError | None = None  # why it is not open
        self._number = number
        self._plans = plans
        self._shared = shared
        self._log = structlog.get_logger().bind(shard=number)
        self._suspects = Suspects()
        self._workers: dict[TaskId, Worker] = {}

    async def run(self, stop: asyncio.Event) -> None:
        """Returns once `stop` is set and the last commits are settled."""
        await race(self._keep_open(stop), self._stopped_while_closed(stop))

    def readings(self) -> Iterator[Reading]:
        for task in self._plans:
            if worker := self._workers.get(task):
                yield from worker.readings()
            else:
                condition = store_unavailable(self.failure) if self.failure else STARTING
                yield state_reading(task, condition)

    async def _stopped_while_closed(self, stop: asyncio.Event) -> None:
        await stop.wait()
        if self._workers:
            await asyncio.Future()  # they have commits to settle

    async def _keep_open(self, stop: asyncio.Event) -> None:
        failures = 0
        while not stop.is_set():  # a shard that is stopping must not fence its successor
            started = time.monotonic()
            try:
                if failures:
                    await self._shared.store.prepare()
                await self._open(stop)
            except Exception as error:
                cause = first_cause(error)
                if isinstance(cause, NewerFormat) or not isinstance(cause, StoreError):
                    raise
                failures = 1 if time.monotonic() - started > STEADY_SECONDS else failures + 1
                self._shared.metrics.shard_failures.labels(type(cause).__name__.lower()).inc()
                self.failure = cause
                self._log.warning("shard will open again", error=str(cause))
                if not stop.is_set():
                    await asyncio.sleep(REOPEN.after(failures))

    async def _open(self, stop: asyncio.Event) -> None:
        shared = self._shared
        partition = Partition(shared.topics.state, self._number)
        async with shared.store.open_shard(self._number) as shard:
            states = await read_shard(shared.store.log, partition)
            committer = Committer(shard, partition, states, self._suspects, shared.metrics)
            committer.queue(SHARD, format_stamp())
            self.failure = None
            try:
                await race(committer.run(), self._work(committer, stop))
            finally:
                self._workers = {}

    async def _work(self, committer: Committer, stop: asyncio.Event) -> None:
        shared = self._shared
        resources = Resources(shared.session, committer, shared.on_attempt)
        async with asyncio.TaskGroup() as group:
            for task, plan in self._plans.items():
                log = structlog.get_logger().bind(**{task.kind: task.name})
                context = Context(
                    task, shared.store, shared.topics, committer, shared.survey, shared.metrics, log
                )
                build = partial(plan.build, resources=resources)
                self._workers[task] = Worker(context, build, self._suspects, group)
            await stop.wait()
            for task, worker in self._workers.items():
                group.create_task(worker.stop(), name=f"stop {task}")
        await committer.flush()
