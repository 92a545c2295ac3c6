"""Finds the task whose commits fail shared transactions, so that only it is stopped.

Plain rules that are handed the time. They outlive each opening of their shard.
"""

from collections.abc import Mapping, Set
from typing import NamedTuple

from bridge.store.seam import Fenced, Refused, StoreError
from bridge.task import TaskId

ALONE_AT = 2  # strikes. One failure is most often the broker's, and says nothing about a task
STOPPED_AT = 4  # not on the first refusal: opening again learns a topic's new limits
STOPPED_SECONDS = 60.0


class _Strikes(NamedTuple):
    number: int
    topics: Set[str]  # of its refused commits: only writing to them clears it


class Sentence(NamedTuple):
    until: float
    reason: str


class Suspects:
    def __init__(self) -> None:
        self._strikes: dict[TaskId, _Strikes] = {}
        self._stopped: dict[TaskId, Sentence] = {}

    def commits_alone(self, task: TaskId) -> bool:
        return task in self._strikes and self._strikes[task].number >= ALONE_AT

    def sentence(self, task: TaskId, now: float) -> Sentence | None:
        sentence = self._stopped.get(task)
        return sentence if sentence and sentence.until > now else None

    def pardon(self, task: TaskId) -> None:
        self._stopped.pop(task, None)

    def failed(self, written: Mapping[TaskId, Set[str]], error: StoreError, now: float) -> None:
        """`written` has the topics of each task in the transaction."""
        if isinstance(error, Fenced):
            return
        refused = isinstance(error, Refused)
        for task, topics in written.items():
            before = self._strikes.get(task, _Strikes(0, frozenset()))
            number = before.number + (ALONE_AT if refused else 1)
            self._strikes[task] = _Strikes(number, before.topics | (topics if refused else set()))
            if len(written) == 1 and number >= STOPPED_AT:
                self._stopped[task] = Sentence(now + STOPPED_SECONDS, str(error))

    def succeeded(self, written: Mapping[TaskId, Set[str]]) -> None:
        for task in self._strikes.keys() & written.keys():
            number, topics = self._strikes.pop(task)
            if unproven := topics - written[task]:
                self._strikes[task] = _Strikes(number, unproven)
