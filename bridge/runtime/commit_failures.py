"""Finds the task whose commits fail shared transactions, so that only it is stopped.

Plain rules that are handed the time. They outlive each opening of their shard.
"""

from collections.abc import Mapping, Set
from typing import NamedTuple

from bridge.store.seam import Fenced, Refused, StoreError
from bridge.task import TaskId

ALONE_AT = 2  # failures. One failure is most often the broker's, and says nothing about a task
STOPPED_AT = 4  # not on the first refusal: opening again learns a topic's new limits
STOPPED_SECONDS = 60.0


class _Count(NamedTuple):
    number: int
    topics: Set[str]  # of its refused commits: only writing to them clears it


class Quarantine(NamedTuple):
    until: float
    reason: str


class CommitFailures:
    def __init__(self) -> None:
        self._counts: dict[TaskId, _Count] = {}
        self._stopped: dict[TaskId, Quarantine] = {}

    def commits_alone(self, task: TaskId) -> bool:
        return task in self._counts and self._counts[task].number >= ALONE_AT

    def quarantine(self, task: TaskId, now: float) -> Quarantine | None:
        quarantine = self._stopped.get(task)
        return quarantine if quarantine and quarantine.until > now else None

    def release(self, task: TaskId) -> None:
        self._stopped.pop(task, None)

    def failed(self, written: Mapping[TaskId, Set[str]], error: StoreError, now: float) -> None:
        """`written` has the topics of each task in the transaction."""
        if isinstance(error, Fenced):
            return
        refused = isinstance(error, Refused)
        for task, topics in written.items():
            before = self._counts.get(task, _Count(0, frozenset()))
            number = before.number + (ALONE_AT if refused else 1)
            self._counts[task] = _Count(number, before.topics | (topics if refused else set()))
            if len(written) == 1 and number >= STOPPED_AT:
                self._stopped[task] = Quarantine(now + STOPPED_SECONDS, str(error))

    def succeeded(self, written: Mapping[TaskId, Set[str]]) -> None:
        for task in self._counts.keys() & written.keys():
            number, topics = self._counts.pop(task)
            if unproven := topics - written[task]:
                self._counts[task] = _Count(number, unproven)
