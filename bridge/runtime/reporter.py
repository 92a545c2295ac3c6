"""Decides what a shard writes to the status topic, so that the cost follows what changes.

A task is reported when it says that it has changed, and once a period while it is busy or unwell.
Figures such as a cursor's expiry drift without notice, so a few other tasks take turns too.
"""

import time
from collections import deque
from collections.abc import Mapping

import msgspec

from bridge.commands import TaskId
from bridge.events import Record
from bridge.runtime import status
from bridge.runtime.attention import WELL_STATES, is_calm
from bridge.runtime.plans import Plan
from bridge.runtime.status import TaskStatus
from bridge.runtime.task_set import ReplicaServices, TaskSet

TURNS_IN_A_PERIOD = 20  # at least
PERIODS_IN_A_ROUND = 30  # at most, until every task has had its turn
SHORTEST_PAUSE_SECONDS = 0.25
LONGEST_PAUSE_SECONDS = 2.0

_FIGURES_OF_WORK = ("backlog_events", "snapshot_threads_left", "snapshot_notes", "replaying")


def pause_between_reports(tasks: int) -> float:
    """Each report is a transaction, and in a large shard something changes all the time."""
    return min(SHORTEST_PAUSE_SECONDS + tasks / 40, LONGEST_PAUSE_SECONDS)


class Reporter:
    """It outlives the openings of its shard, so it knows how long a task has been unwell."""

    def __init__(self, shard: int, services: ReplicaServices) -> None:
        self._shard = shard
        self._services = services
        self._plans: Mapping[TaskId, Plan] = {}
        self._keys = {status.heartbeat_key(shard)}
        self._turns: deque[TaskId] = deque()
        self._watched: set[TaskId] = set()
        self._unwell_since: dict[TaskId, float] = {}
        self._period_began = time.monotonic()

    def next_report(self, task_set: TaskSet, plans: Mapping[TaskId, Plan]) -> list[Record]:
        """The heartbeat, the tasks that are due, and tombstones for those that have left."""
        shard, services, now = self._shard, self._services, time.monotonic()
        if plans is not self._plans:
            self._replan(plans)
        due = task_set.take_changed()
        if now - self._period_began >= status.PERIOD_SECONDS:
            self._period_began = now
            due |= self._watched | self._next_turns()
        records = [Record(key, None) for key in services.board.keys_of(shard) - self._keys]
        for task in due:
            if task in plans and (current := task_set.status_of(task)):
                timed = self._track(task, current, now)
                records.append(status.task_record(shard, services.replica, timed))
        return [*records, status.heartbeat(shard, services.replica, services.faults())]

    def _replan(self, plans: Mapping[TaskId, Plan]) -> None:
        for task in self._plans.keys() - plans.keys():
            self._keys.remove(status.task_key(self._shard, task))
            self._watched.discard(task)
            self._unwell_since.pop(task, None)
        added = plans.keys() - self._plans.keys()
        self._keys.update(status.task_key(self._shard, task) for task in added)
        self._plans = plans

    def _next_turns(self) -> set[TaskId]:
        self._turns = self._turns or deque(self._plans)
        count = max(TURNS_IN_A_PERIOD, len(self._plans) // PERIODS_IN_A_ROUND + 1)
        return {self._turns.popleft() for _ in range(min(count, len(self._turns)))}

    def _track(self, task: TaskId, current: TaskStatus, now: float) -> TaskStatus:
        if is_calm(current) and not any(map(current.figures.get, _FIGURES_OF_WORK)):
            self._watched.discard(task)
        else:
            self._watched.add(task)
        if current.condition.state in WELL_STATES:
            self._unwell_since.pop(task, None)
            return current
        since = self._unwell_since.setdefault(task, now)
        return msgspec.structs.replace(current, unwell_seconds=now - since)
