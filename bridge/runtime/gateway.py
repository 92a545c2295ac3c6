"""One replica. It waits out its store, follows its configuration, and stops within a deadline."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import aclosing

import structlog

from bridge.backoff import Backoff
from bridge.byte_budget import ByteBudget
from bridge.concurrency import first_cause, race, within
from bridge.config import Config
from bridge.delivery import OnAttempt
from bridge.http import Pools
from bridge.log.content import ContentIndex
from bridge.log.dead_letters import LetterIndex
from bridge.log.follower import Follower
from bridge.log.history import History
from bridge.metrics import Metrics, Reading
from bridge.outlets.pull import PullFeeds
from bridge.runtime.accounts import account_of
from bridge.runtime.board import Board
from bridge.runtime.host import ShardHost
from bridge.runtime.inbox import Inbox
from bridge.runtime.overview import Overview
from bridge.runtime.plans import Plan, plans_of
from bridge.runtime.recovery import Recovery
from bridge.runtime.rename_guard import StoreRenameGuard
from bridge.runtime.state import NewerFormat
from bridge.runtime.task_set import ReplicaServices
from bridge.store import open_store
from bridge.store.seam import Refused, StoreError
from bridge.task import TaskId

SHUTDOWN_SECONDS = 15.0
WAIT_FOR_STORE = Backoff(first=0.25, longest=5.0)
_COMMAND_SECONDS = 25 * 3_600.0  # no older command is still waiting

log = structlog.get_logger()


class Gateway:
    def __init__(self, config: Config, on_attempt: OnAttempt = None) -> None:
        self.config = config
        self.budget = ByteBudget()
        self.board = Board()
        self.metrics = metrics = Metrics()
        self.services: ReplicaServices | None = None  # once the store has been reached
        self.pull_feeds: PullFeeds | None = None  # likewise
        self._on_attempt = on_attempt
        self.plans: dict[TaskId, Plan] = {}
        self.overview = Overview(self)
        self._recovery = Recovery()
        self._host: ShardHost | None = None
        self._has_run = False
        self._leave = asyncio.Event()  # this store: to stop, or to open it with new settings
        self.configure(config)
        metrics.read_gauges_from(self._readings)
        metrics.read_gauges_from(self.overview.readings)
        metrics.store_up.set_function(lambda: self.store_is_up)
        metrics.shards_owned.set_function(lambda: self._host.shard_count() if self._host else 0)
        metrics.asyncio_tasks.set_function(lambda: len(asyncio.all_tasks()))

    @property
    def ready(self) -> bool:
        has_joined = bool(self._host and self._host.joined) and not self._leave.is_set()
        return has_joined and not self.overview.is_cut_off()

    @property
    def store_is_up(self) -> bool:
        return bool(self._host and self._host.is_healthy())

    def configure(self, config: Config) -> None:
        before, self.config = self.config, config
        self.plans = plans_of(config, self.plans)
        self.overview.plans_changed()
        self._label_metrics()
        if self.pull_feeds:
            self.pull_feeds.configure(config)
        if _store_settings(config) != _store_settings(before):
            self._leave.set()
        elif self._host and not self._leave.is_set():
            self._host.plan(self.plans)

    async def run(self, stop: asyncio.Event, replica: str) -> None:
        """`replica` names it among the others. Raises if the store refuses it from the start."""
        failures = 0
        while not stop.is_set():
            self._leave.clear()
            try:
                await race(self._with_store(replica), self._until_left(stop))
                failures = 0
            except Exception as error:
                cause = first_cause(error)
                hopeless = isinstance(cause, NewerFormat if self._has_run else Refused)
                if hopeless or not isinstance(cause, StoreError):
                    raise
                failures += 1
                log.warning("waiting for the store", error=str(cause))
                await race(asyncio.sleep(WAIT_FOR_STORE.after(failures)), stop.wait())
            finally:
                self._host = self.services = self.pull_feeds = None

    async def _with_store(self, replica: str) -> None:
        async with open_store(self.config) as store, aclosing(Pools()) as pools:
            await store.prepare()
            topics, log = self.config.own_topics, store.log
            follower = Follower(log, topics, self.budget)
            history = History(store, topics.history, self.config.history)
            await history.open()
            self.services = services = ReplicaServices(
                replica=replica,
                store=store,
                ownership=store.ownership(replica),
                topics=topics,
                rename_guard=StoreRenameGuard(store, topics, lambda task: task in self.plans),
                letters=LetterIndex(log, topics.dead_letters),
                contents=ContentIndex(log, topics.content),
                follower=follower,
                history=history,
                inbox=Inbox(store, topics.commands),
                board=self.board,
                faults=self.overview.own_faults,
                closing=asyncio.Event(),
                pools=pools,
                budget=self.budget,
                metrics=self.metrics,
                on_attempt=self._on_attempt,
            )
            self.pull_feeds = PullFeeds(
                store, follower, self.metrics, services.contents, services.rename_guard, topics
            )
            self.pull_feeds.configure(self.config)
            try:
                await race(
                    follower.run(),
                    history.run(),
                    self._host_shards(services),
                    services.contents.run(follower.watch),
                    self.overview.run(services),
                    follower.watch(topics.status, self.board.note),
                    follower.watch(
                        topics.commands, services.inbox.note, since=time.time() - _COMMAND_SECONDS
                    ),
                    follower.watch(topics.dead_letters, services.letters.note),
                )
            finally:  # before the store closes under the requests that use it
                self.services = self.pull_feeds = None
                services.closing.set()

    async def _host_shards(self, services: ReplicaServices) -> None:
        async with asyncio.TaskGroup() as group:
            self._host = host = ShardHost(services, group, self._recovery)
            services.inbox.on_change = host.commands_changed
            host.plan(self.plans)
            try:
                await host.run()
            finally:
                self._has_run |= host.joined

    async def _until_left(self, stop: asyncio.Event) -> None:
        await race(stop.wait(), self._leave.wait())
        self._leave.set()
        if self._host and not await within(SHUTDOWN_SECONDS, self._host.leave()):
            log.warning("leaving with commits unsettled: their events will be read again")

    def _readings(self) -> Iterator[Reading]:
        for task in self._host.statuses() if self._host else ():
            labels: dict[str, str] = {task.kind: task.name}
            yield Reading(f"bridge_{task.kind}_state", labels | {"state": task.condition.state}, 1)
            for figure, value in task.figures.items():
                yield Reading(f"bridge_{task.kind}_{figure}", labels, value)
        for name, feed in [*self.pull_feeds.by_name.items()] if self.pull_feeds else ():
            yield Reading("bridge_reader_waiting_polls", {"reader": name}, feed.polls)
        yield Reading("bridge_budget_bytes", {"use": "reserved"}, self.budget.reserved)
        yield Reading("bridge_budget_bytes", {"use": "lent"}, self.budget.lent)

    def _label_metrics(self) -> None:
        config = self.config
        self.metrics.configure(
            config.accounts,
            {name: feed.account for name, feed in config.feeds.items()},
            {t.name: account_of(t, config) for t in self.plans if t.kind == "endpoint"},
            {name: reader.customer for name, reader in config.readers.items()},
        )


def _store_settings(config: Config) -> object:
    return config.kafka or config.retention, config.history
