"""Runs each shard that this replica owns and has tasks or commands on, and no other."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Mapping, Set

import structlog

from bridge.delivery.shard_checkpoints import RETENTION_HOLDER
from bridge.runtime.plans import Plan, shard_of
from bridge.runtime.recovery import Recovery
from bridge.runtime.shard import HostServices, ShardRunner
from bridge.runtime.status import TaskStatus
from bridge.runtime.task_set import ReplicaServices
from bridge.task import TaskId

log = structlog.get_logger()


class ShardHost:
    def __init__(
        self, services: ReplicaServices, group: asyncio.TaskGroup, recovery: Recovery
    ) -> None:
        self.joined = False  # it has been told what it owns, even if that is nothing
        self._services = services
        self._group = group
        self._recovery = recovery
        self._shared = HostServices(self._recovery, self._prepared)
        self._shard_count = services.store.shard_count  # that the plans were spread over
        self._owned: Set[int] = frozenset()
        self._leaving = False
        self._plans: dict[int, dict[TaskId, Plan]] = {}
        self._running: dict[int, tuple[ShardRunner, asyncio.Task[None]]] = {}

    def plan(self, plans: Mapping[TaskId, Plan]) -> None:
        store = self._services.store
        before = {task for tasks in self._plans.values() for task in tasks}
        if any(task.kind == "endpoint" for task in plans.keys() - before):
            store.keep(RETENTION_HOLDER, None)  # a new one needs all until it says where it is
        by_shard: dict[int, dict[TaskId, Plan]] = defaultdict(dict)
        for task, plan in plans.items():
            by_shard[shard_of(plan.home, store.shard_count)][task] = plan
        self._plans, self._shard_count = dict(by_shard), store.shard_count
        self._recovery.note(store, list(plans))
        self._services.rename_guard.invalidate()  # a task that has left may have been renamed
        self._reconcile()

    def commands_changed(self) -> None:
        self._services.rename_guard.invalidate()
        self._reconcile()

    def busy(self) -> Set[int]:
        return self._plans.keys()

    def own(self, shards: Set[int]) -> None:
        self.joined = True
        if not self._leaving:
            if (working := shards & self._plans.keys()) != self._owned & self._plans.keys():
                log.info("shards assigned", shards=sorted(working))
            self._owned = frozenset(shards)
            self._reconcile()

    async def released(self) -> None:
        while ending := [task for n, (_, task) in self._running.items() if n not in self._owned]:
            await asyncio.wait(ending)

    def abandon(self) -> None:
        self._owned = frozenset()
        for _, task in self._running.values():
            task.cancel()

    async def run(self) -> None:
        """Take part in the ownership of shards until cancelled."""
        try:
            await self._services.ownership.run(self)
        finally:
            self.abandon()

    async def leave(self) -> None:
        self._leaving, self._owned = True, frozenset()
        self._reconcile()
        await self.released()

    def is_healthy(self) -> bool:
        failing = any(runner.failure for runner, _ in self._running.values())
        return self._services.ownership.holds() and not failing

    def shard_count(self) -> int:
        return len(self._running)

    def statuses(self) -> Iterator[TaskStatus]:
        for runner, _ in list(self._running.values()):  # a scrape pauses between them
            yield from runner.statuses()

    def _prepared(self) -> None:
        """A state that began anew may have another number of shards."""
        if self._shard_count != self._services.store.shard_count:
            self.plan({task: plan for each in self._plans.values() for task, plan in each.items()})

    def _reconcile(self) -> None:
        if self._services.ownership.holds():
            self._recovery.own(self._owned & self._plans.keys())
        wanted = self._owned & {*self._plans, *self._services.inbox.shards()}
        for number, (runner, _) in self._running.items():
            if number in wanted:
                runner.replan(self._plans.get(number, {}))
            else:
                runner.stop()
        for number in wanted - self._running.keys():
            plans = self._plans.get(number, {})
            runner = ShardRunner(number, plans, self._services, self._shared)
            task = self._group.create_task(runner.run(), name=f"shard {number}")
            task.add_done_callback(self._ended)
            self._running[number] = runner, task

    def _ended(self, ended: asyncio.Task[None]) -> None:
        self._running = {n: each for n, each in self._running.items() if each[1] is not ended}
        if not ended.cancelled() and ended.exception():
            self._leaving, self._owned = True, frozenset()  # the error ends the replica
        self._reconcile()  # it may have been given back while it was stopping
