"""The workers of one opening of a shard. A change of plans restarts only the tasks it changes."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import structlog

from bridge.byte_budget import ByteBudget
from bridge.delivery import OnAttempt, ShardCheckpoints
from bridge.http import Pools
from bridge.log.content import ContentIndex
from bridge.log.dead_letters import LetterIndex
from bridge.log.follower import Follower
from bridge.log.history import History
from bridge.metrics import Metrics
from bridge.runtime.attention import person_for
from bridge.runtime.board import Board
from bridge.runtime.commit_failures import CommitFailures
from bridge.runtime.inbox import Inbox
from bridge.runtime.plans import FeedPlan, Plan
from bridge.runtime.rename_guard import StoreRenameGuard
from bridge.runtime.status import TaskStatus
from bridge.runtime.worker import Worker
from bridge.store.seam import Ownership, Store
from bridge.task import Common, Condition, Context, Task, TaskId, Writer
from bridge.topics import OwnTopics

TASKS_PER_TURN = 50  # that a shard starts or stops in one turn of the event loop


@dataclass(frozen=True)
class ReplicaServices:
    """What all shards of a replica have in common."""

    replica: str
    store: Store
    ownership: Ownership
    topics: OwnTopics
    rename_guard: StoreRenameGuard
    letters: LetterIndex
    contents: ContentIndex
    follower: Follower
    history: History
    inbox: Inbox
    board: Board
    faults: Callable[[], list[Condition]]  # of the replica as a whole
    closing: asyncio.Event  # the store is about to be closed
    pools: Pools
    budget: ByteBudget
    metrics: Metrics
    on_attempt: OnAttempt


class TaskSet:
    def __init__(
        self,
        shard: int,
        services: ReplicaServices,
        writer: Writer,
        commit_failures: CommitFailures,
        group: asyncio.TaskGroup,
    ) -> None:
        self.changed = asyncio.Event()  # a task has come, gone or changed its state
        self._services = services
        self._writer = writer
        self._commit_failures = commit_failures
        self._group = group
        self._shard = shard
        self._common = Common()
        self.checkpoints = ShardCheckpoints.of(
            self._common, writer, services.follower, services.store
        )
        self._workers: dict[TaskId, tuple[Plan, Worker]] = {}
        self._changed_tasks: set[TaskId] = set()

    async def follow(self, plans: Mapping[TaskId, Plan]) -> None:
        outdated = [task for task, (plan, _) in self._workers.items() if plans.get(task) != plan]
        if any(task.kind == "endpoint" for task in outdated):
            self.checkpoints.queue_watermark()  # while those that stop are still in it
        self.checkpoints.planned = plans.keys() or self.checkpoints.planned  # none: it is closing
        async with asyncio.TaskGroup() as stopping:
            async for task in _paced(outdated):
                stopping.create_task(self._workers[task][1].stop(), name=f"stop {task}")
        homes = {self._workers.pop(task)[0].home for task in outdated}
        if left := {task for task in outdated if task not in plans}:  # a successor starts afresh
            self._common.drop(left | homes.difference(plan.home for plan in plans.values()))
        if outdated:
            await self._writer.flush()  # a task must not act on state that is only queued
        async for task in _paced([task for task in plans if task not in self._workers]):
            self._workers[task] = plans[task], self._start(task, plans[task])
            self._note_change(task)
        self.changed.set()

    async def suspend(self, task: TaskId) -> Callable[[], Task] | None:
        """Stop a task until the next `follow`. Gives a way to it as it stands, if it is planned."""
        if task not in self._workers:
            return None
        worker = self._workers[task][1]
        stopped = await worker.stop()
        del self._workers[task]
        self._commit_failures.release(task)
        await self._writer.flush()
        return lambda: stopped or worker.build()

    def statuses(self) -> Iterator[TaskStatus]:
        return (worker.status() for _, worker in list(self._workers.values()))

    def status_of(self, task: TaskId) -> TaskStatus | None:
        return self._workers[task][1].status() if task in self._workers else None

    def take_changed(self) -> set[TaskId]:
        changed, self._changed_tasks = self._changed_tasks, set()
        return changed

    def _note_change(self, task: TaskId) -> None:
        self._changed_tasks.add(task)
        self.changed.set()

    def _start(self, task: TaskId, plan: Plan) -> Worker:
        services = self._services
        context = Context(
            id=task,
            shard=self._shard,
            store=services.store,
            topics=services.topics,
            writer=self._writer,
            rename_guard=services.rename_guard,
            letters=services.letters,
            contents=services.contents,
            follower=services.follower,
            history=services.history,
            budget=services.budget,
            pools=services.pools,
            common=self._common,
            metrics=services.metrics,
            log=structlog.get_logger().bind(**{task.kind: task.name}, **_account_label(plan)),
            person=partial(_person, task, plan),
            on_change=partial(self._note_change, task),
        )
        build = partial(plan.build, on_attempt=services.on_attempt)
        return Worker(
            context, build, self._commit_failures, services.rename_guard.invalidated, self._group
        )


def _account_label(plan: Plan) -> dict[str, str]:
    account = plan.feed.account if isinstance(plan, FeedPlan) else plan.endpoint.customer
    return {"account": account} if account else {}


def _person(task: TaskId, plan: Plan, condition: Condition) -> str | None:
    of_customer = plan.feed.of_customer if isinstance(plan, FeedPlan) else plan.endpoint.customer
    return person_for(TaskStatus(*task, condition, {}), condition, bool(of_customer))


async def _paced(tasks: Sequence[TaskId]) -> AsyncIterator[TaskId]:
    """Thousands that start or stop in step would hold up the renewal of the lease."""
    for count, task in enumerate(tasks, 1):
        yield task
        if count % TASKS_PER_TURN == 0:
            await asyncio.sleep(0)
