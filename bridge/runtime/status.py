"""The status of all tasks in the cluster. Owners commit it, and every replica follows it.

A shard's status is a few records that replace the earlier ones, so a task that it no longer runs
drops out or goes stale. Committing it also unmasks an idle owner that has been fenced.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import msgspec
import structlog

from bridge.commands import TaskKind
from bridge.events import Record
from bridge.store.seam import Chunk
from bridge.task import Condition, RecentAttempt, TaskId

PERIOD_SECONDS = 8.0  # between two reports of a shard, at most
STALE_SECONDS = 30.0
_RECORD_BYTES = 64 * 2**10


class TaskStatus(msgspec.Struct, frozen=True):
    kind: TaskKind
    name: str
    condition: Condition
    figures: dict[str, float]
    attempts: list[RecentAttempt] = []


class Report(msgspec.Struct, frozen=True):
    shard: int
    replica: str
    time: float
    tasks: Sequence[TaskStatus]


def to_records(shard: int, replica: str, tasks: Iterable[TaskStatus]) -> list[Record]:
    parts: list[list[msgspec.Raw]] = [[]]
    size = 0
    for encoded in map(msgspec.json.encode, tasks):
        if size > _RECORD_BYTES:
            parts.append([])
            size = 0
        parts[-1].append(msgspec.Raw(encoded))
        size += len(encoded)
    head = {"shard": shard, "replica": replica, "time": time.time()}
    return [
        Record(b"%d/%d" % (shard, number), msgspec.json.encode(head | {"tasks": part}))
        for number, part in enumerate(parts)
    ]


class _Posted:
    def __init__(self, value: bytes) -> None:
        self._value = value

    @cached_property
    def report(self) -> Report | None:
        """Read on demand. What a newer release wrote in another shape is left out."""
        try:
            return msgspec.json.decode(self._value, type=Report)
        except msgspec.DecodeError as error:
            structlog.get_logger().warning("a shard's status cannot be read", error=str(error))
            return None


class Board:
    def __init__(self) -> None:
        self._posted: dict[bytes, _Posted] = {}

    def note(self, chunk: Chunk) -> None:
        for entry in chunk.entries:
            self._posted[entry.key] = _Posted(entry.value or b"")

    def fresh(self, now: float) -> dict[TaskId, tuple[Report, TaskStatus]]:
        return {
            TaskId(status.kind, status.name): (report, status)
            for report in sorted(self._reports(), key=lambda report: report.time)
            if report.time > now - STALE_SECONDS
            for status in report.tasks
        }

    def _reports(self) -> Iterator[Report]:
        return (posted.report for posted in self._posted.values() if posted.report)
