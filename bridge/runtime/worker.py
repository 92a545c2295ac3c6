"""Keeps one task running. Whatever goes wrong in it stops no other task."""

import asyncio
import time
from collections.abc import Callable

from bridge.backoff import Backoff
from bridge.concurrency import first_cause, race, within
from bridge.runtime.commit_failures import CommitFailures
from bridge.runtime.status import TaskStatus
from bridge.store.seam import Refused, StoreError
from bridge.task import LASTING_SECONDS, MOVING, Blocked, Condition, Context, Task

RESTART = Backoff(first=0.25, longest=10.0)
RECHECK = Backoff(first=2.0, longest=30.0)  # of a task that waits for an operator
STEADY_SECONDS = 60.0  # a task that ran this long starts its back-off afresh


class Worker:
    def __init__(
        self,
        context: Context,
        build: Callable[[Context], Task],
        commit_failures: CommitFailures,
        news: asyncio.Event,
        group: asyncio.TaskGroup,
    ) -> None:
        self._context = context
        self._build = build
        self._commit_failures = commit_failures
        self._news = news  # of a command that may have unblocked it
        self._task: Task | None = None
        self._running = group.create_task(self._supervise(), name=str(context.id))

    async def stop(self) -> Task | None:
        """Returns the task as it stands still, if it was running."""
        try:
            if task := self._task:
                await task.drain()
        finally:
            self._running.cancel()
        await asyncio.wait([self._running])
        return task

    def build(self) -> Task:
        if MOVING in self._context.state:
            raise Blocked("Its state is being moved. If this lasts, run the same move again.")
        return self._build(self._context)

    def status(self) -> TaskStatus:
        task, context = self._task, self._context
        figures: dict[str, float] = {"dead_letters": context.letters.count(str(context.id))}
        if task is None:
            return TaskStatus(*context.id, context.condition, figures)
        return TaskStatus(*context.id, task.condition(), figures | task.figures(), task.attempts())

    async def _supervise(self) -> None:
        context, failures, failing_since = self._context, 0, 0.0
        if quarantine := self._commit_failures.quarantine(context.id, time.monotonic()):
            context.report(_blocked(f"its commits fail: {quarantine.reason}"))
            await asyncio.sleep(quarantine.until - time.monotonic())
        while True:
            started = time.monotonic()
            condition = await self._run_once()
            if not failures or time.monotonic() - started > STEADY_SECONDS:
                failures, failing_since = 0, time.monotonic()
            failures += 1
            if isinstance(condition, StoreError):
                condition = store_unavailable(condition, time.monotonic() - failing_since)
            context.report(condition)
            await within((RECHECK if condition.who else RESTART).after(failures), self._news.wait())
            await context.writer.flush()  # the next one must not act on state that is only queued

    async def _run_once(self) -> Condition | StoreError:
        try:
            self._task = self.build()
            await race(self._task.run())
            raise AssertionError("a task runs until it is cancelled")
        except Exception as error:
            match first_cause(error):
                case Blocked() | Refused() as cause:
                    return _blocked(str(cause))
                case StoreError() as cause:
                    return cause
            self._context.log.exception("task failed")
            return Condition("failed", "operator", "This is a fault of the gateway: see its log.")
        finally:
            self._task = None


def store_unavailable(error: StoreError, seconds: float) -> Condition:
    """`seconds` is how long it has been so."""
    if isinstance(error, Refused) or seconds > LASTING_SECONDS:
        advice = "Nothing is published or delivered until the store works again: see the error."
        return Condition("store_unavailable", "operator", advice, str(error))
    return Condition("store_unavailable", error=str(error))


def _blocked(advice: str) -> Condition:
    return Condition("blocked", "operator", advice)
