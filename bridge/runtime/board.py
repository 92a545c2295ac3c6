"""The status topic as every replica sees it. Its cost follows the records that arrive."""

import time
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import structlog

from bridge.commands import TaskId
from bridge.runtime import status
from bridge.runtime.activity import Activity
from bridge.runtime.attention import is_calm
from bridge.runtime.status import Report, TaskStatus
from bridge.store.seam import Chunk
from bridge.task import Condition

OUTDATED_SECONDS = 1_800.0  # an owner rewrites each task's record every few minutes

_read_report = msgspec.json.Decoder(Report).decode
_read_status = msgspec.json.Decoder(TaskStatus).decode

log = structlog.get_logger()


class _Row(NamedTuple):
    key: bytes  # of its record
    encoded: bytes  # takes a fifth of the memory of a `TaskStatus`


@dataclass
class ShardStatus:
    shard: int
    replica: str = ""
    time: float = 0.0  # of its newest record
    faults: Sequence[Condition] = ()
    keys: dict[bytes, Sequence[TaskId]] = field(default_factory=dict)  # with each record's tasks
    rows: dict[TaskId, _Row] = field(default_factory=dict)
    unsettled: set[TaskId] = field(default_factory=set)  # not running, or in need of a person


class Reported(Mapping[TaskId, tuple[ShardStatus, TaskStatus]]):
    """The tasks of some shards. A task's status is decoded when it is asked for."""

    def __init__(self, shards: Sequence[ShardStatus]) -> None:
        self.shards = sorted(shards, key=lambda each: each.time, reverse=True)

    def __getitem__(self, task: TaskId) -> tuple[ShardStatus, TaskStatus]:
        for shard in self.shards:
            if row := shard.rows.get(task):
                return shard, _read_status(row.encoded)
        raise KeyError(task)

    def __iter__(self) -> Iterator[TaskId]:
        return iter(self.tasks())

    def __len__(self) -> int:
        return len(self.tasks())

    def tasks(self) -> set[TaskId]:
        return set[TaskId]().union(*(shard.rows for shard in self.shards))

    def unsettled(self) -> set[TaskId]:
        return set[TaskId]().union(*(shard.unsettled for shard in self.shards))


class Board:
    def __init__(self) -> None:
        self._shards: dict[int, ShardStatus] = {}
        self._activity: dict[TaskId, Activity] = {}

    def note(self, chunk: Chunk) -> None:
        """Compaction may leave many outdated records, of which only the keys are of use."""
        outdated = time.time() - OUTDATED_SECONDS
        for entry in chunk.entries:
            number = entry.key.partition(b"/")[0]
            if number.isdigit() and len(number) < 10:
                if int(number) not in self._shards:
                    self._shards[int(number)] = ShardStatus(int(number))
                shard = self._shards[int(number)]
                if entry.value and entry.time < outdated:
                    shard.keys.setdefault(entry.key, ())
                else:
                    self._replace(shard, entry.key, entry.value)

    def fresh(self, now: float) -> Reported:
        return self.reported_since(now - status.STALE_SECONDS)

    def reported_since(self, since: float) -> Reported:
        return Reported([shard for shard in self._shards.values() if shard.time > since])

    def keys_of(self, shard: int) -> Set[bytes]:
        return self._shards[shard].keys.keys() if shard in self._shards else frozenset()

    def activity_of(self, task: TaskId) -> Activity:
        return self._activity.get(task) or Activity()

    def _replace(self, shard: ShardStatus, key: bytes, value: bytes | None) -> None:
        before = shard.keys.pop(key, ())
        after = self._add(shard, key, value) if value else ()
        for task in set(before).difference(after):
            if task in shard.rows and shard.rows[task].key == key:
                del shard.rows[task]
                shard.unsettled.discard(task)
                self._activity.pop(task, None)

    def _add(self, shard: ShardStatus, key: bytes, value: bytes) -> Sequence[TaskId]:
        try:
            report = _read_report(value)
            statuses = [_read_status(each) for each in report.tasks]
        except msgspec.DecodeError as error:  # a newer release wrote it in another shape
            log.warning("a shard's status cannot be read", error=str(error))
            return ()
        shard.replica, shard.time = report.replica, report.time
        if key == status.heartbeat_key(shard.shard):
            shard.faults = report.faults
        shard.keys[key] = tasks = [TaskId(each.kind, each.name) for each in statuses]
        for task, decoded, encoded in zip(tasks, statuses, report.tasks, strict=True):
            shard.rows[task] = _Row(key, bytes(encoded))
            if is_calm(decoded):
                shard.unsettled.discard(task)
            else:
                shard.unsettled.add(task)
            if task.kind == "endpoint":
                self._activity.setdefault(task, Activity()).note(report.time, decoded.figures)
        return tasks
