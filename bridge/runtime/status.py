"""The status of a task, and how it is written to the status topic.

Each task has one record, which its owner rewrites when it changes. Each shard has one more, its
heartbeat, which says that the shard's records still hold. Committing the heartbeat also shows an
idle owner that it has been fenced.
"""

import time
from collections.abc import Sequence

import msgspec

from bridge.commands import TaskKind
from bridge.events import Record
from bridge.task import Condition, RecentAttempt, TaskId

PERIOD_SECONDS = 8.0  # between two heartbeats of a shard, at most
STALE_SECONDS = 30.0


class TaskStatus(msgspec.Struct, frozen=True):
    kind: TaskKind
    name: str
    condition: Condition
    figures: dict[str, float]
    attempts: list[RecentAttempt] = []
    unwell_seconds: float = 0.0  # for which it has been neither running nor paused by an operator


class Report(msgspec.Struct, frozen=True):
    """The value of every record in the status topic."""

    shard: int
    replica: str
    time: float
    tasks: Sequence[msgspec.Raw]  # each a `TaskStatus`
    faults: Sequence[Condition] = ()  # of the replica as a whole, in a heartbeat


def heartbeat_key(shard: int) -> bytes:
    return b"%d/0" % shard


def task_key(shard: int, task: TaskId) -> bytes:
    return f"{shard}/{task}".encode()


def heartbeat(shard: int, replica: str, faults: Sequence[Condition]) -> Record:
    report = Report(shard, replica, time.time(), (), faults)
    return Record(heartbeat_key(shard), msgspec.json.encode(report))


def task_record(shard: int, replica: str, status: TaskStatus) -> Record:
    report = Report(shard, replica, time.time(), [msgspec.Raw(msgspec.json.encode(status))])
    return Record(task_key(shard, TaskId(status.kind, status.name)), msgspec.json.encode(report))
