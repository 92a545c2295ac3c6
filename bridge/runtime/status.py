"""The status of all tasks in the cluster. Owners commit it, and every replica follows it.

A shard's status is a few records that replace the earlier ones, so a task that it no longer runs
drops out or goes stale. Committing it also unmasks an idle owner that has been fenced.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import msgspec

from bridge.events import Record
from bridge.store.seam import Entry
from bridge.task import Condition, Kind, TaskId

PERIOD_SECONDS = 8.0  # between two reports of a shard, at most
STALE_SECONDS = 30.0
_TASKS_PER_RECORD = 200


class TaskStatus(msgspec.Struct, frozen=True):
    kind: Kind
    name: str
    condition: Condition
    figures: dict[str, float]


class Report(msgspec.Struct, frozen=True):
    replica: str
    time: float
    tasks: Sequence[TaskStatus]


def to_records(shard: int, replica: str, tasks: Sequence[TaskStatus]) -> list[Record]:
    size, now = _TASKS_PER_RECORD, time.time()
    starts = range(0, max(len(tasks), 1), size)
    return [
        Record(
            b"%d/%d" % (shard, start // size),
            msgspec.json.encode(Report(replica, now, tasks[start : start + size])),
        )
        for start in starts
    ]


class _Posted:
    def __init__(self, value: bytes) -> None:
        self._value = value

    @cached_property
    def report(self) -> Report | None:
        """Read on demand. What a newer release wrote in another shape is left out."""
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(self._value, type=Report)
        return None


class Board:
    def __init__(self) -> None:
        self._posted: dict[bytes, _Posted] = {}

    def post(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            self._posted[entry.key] = _Posted(entry.value or b"")

    def latest(self) -> dict[TaskId, tuple[Report, TaskStatus]]:
        return {
            TaskId(status.kind, status.name): (report, status)
            for report in sorted(self._reports(), key=lambda report: report.time)
            for status in report.tasks
        }

    def _reports(self) -> Iterator[Report]:
        return (posted.report for posted in self._posted.values() if posted.report)
