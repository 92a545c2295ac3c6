"""One replica: waits for its store, runs its shards, and stops within a deadline."""

import asyncio
import itertools
from collections import defaultdict
from collections.abc import Iterator

import structlog

from bridge.backoff import Backoff
from bridge.concurrency import race
from bridge.config import Config
from bridge.metrics import Metrics, Reading
from bridge.runtime.plans import OnAttempt, Plan, plans_of, shard_of
from bridge.runtime.shard import ShardRunner, Shared
from bridge.runtime.survey import StoreSurvey
from bridge.store import open_store
from bridge.store.seam import Store, Unavailable
from bridge.store.topics import OwnTopics
from bridge.task import TaskId
from bridge.threadpage import open_session

SHUTDOWN_SECONDS = 15.0
WAIT_FOR_STORE = Backoff(first=0.25, longest=5.0)

log = structlog.get_logger()


class Gateway:
    def __init__(self, config: Config, on_attempt: OnAttempt = None) -> None:
        self.metrics = Metrics()
        self.metrics.read_gauges_from(self._readings)
        self.metrics.store_up.set_function(self._store_is_up)
        self.ready = False
        self._config = config
        self._on_attempt = on_attempt
        self._plans = plans_of(config)
        self._shards: list[ShardRunner] = []

    async def run(self, stop: asyncio.Event) -> None:
        async with open_store(self._config) as store:
            await race(self._prepare(store), stop.wait())
            if not stop.is_set():
                await race(self._run_shards(store, stop), self._deadline(stop))

    async def _prepare(self, store: Store) -> None:
        for failures in itertools.count(1):
            try:
                await store.prepare()
                return
            except Unavailable as error:
                log.warning("waiting for the store", error=str(error))
                await asyncio.sleep(WAIT_FOR_STORE.after(failures))

    async def _run_shards(self, store: Store, stop: asyncio.Event) -> None:
        topics = OwnTopics(self._config.name)
        survey = StoreSurvey(store, topics, self._plans.__contains__)
        by_shard: dict[int, dict[TaskId, Plan]] = defaultdict(dict)
        for task, plan in self._plans.items():
            by_shard[shard_of(plan, store.shard_count)][task] = plan
            if task.kind == "endpoint":
                store.keep(str(task), None)  # until it says where it is
        async with open_session() as session, asyncio.TaskGroup() as group:
            shared = Shared(store, topics, survey, session, self.metrics, self._on_attempt)
            for number, plans in by_shard.items():
                self._shards.append(shard := ShardRunner(number, plans, shared))
                group.create_task(shard.run(stop), name=f"shard {number}")
            self.ready = True

    async def _deadline(self, stop: asyncio.Event) -> None:
        await stop.wait()
        self.ready = False
        await asyncio.sleep(SHUTDOWN_SECONDS)
        log.warning("stopping with commits unsettled: the next start reads their events again")

    def _store_is_up(self) -> bool:
        return self.ready and not any(shard.failure for shard in self._shards)

    def _readings(self) -> Iterator[Reading]:
        for shard in self._shards:
            yield from shard.readings()
