"""The queue of a shard's commits. They become durable in order, and none after one has failed.

Commits that arrive while a transaction is under way share the next one, so a quiet gateway commits
at once and a busy one batches by itself.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from bridge.concurrency import within
from bridge.events import EventRecords, JoinedRecords, Record
from bridge.metrics import Metrics
from bridge.runtime.commit_failures import CommitFailures
from bridge.runtime.state import States, to_record
from bridge.store.seam import Partition, Shard, StoreError
from bridge.task import Commit, TaskId

QUEUE_BYTES = 4 * 2**20  # past this, tasks fetch nothing more
TRANSACTION_BYTES = 2 * 2**20  # past this, a transaction takes no further commit
LINGER_SECONDS = 0.05
_BYTES_PER_RECORD = 256  # beside its value


class _Queued(NamedTuple):
    task: TaskId
    commit: Commit
    size: int
    joined: bool  # to the one before, in whose transaction it must be


class Committer:
    def __init__(
        self,
        shard: Shard,
        state: Partition,
        states: States,
        commit_failures: CommitFailures,
        metrics: Metrics,
        is_owner: Callable[[], bool],
    ) -> None:
        self.is_owner = is_owner
        self._shard = shard
        self._state_partition = state
        self._states = states
        self._commit_failures = commit_failures
        self._metrics = metrics
        self._queue: deque[_Queued] = deque()
        self._queued_bytes = self._hurried_bytes = self._durable_bytes = 0  # these only grow
        self._joining: bool | None = None  # inside `together`: whether one has been queued
        self._work = asyncio.Event()
        self._progress = asyncio.Event()

    def state_of(self, task: TaskId) -> Mapping[str, bytes]:
        return self._states.get(task, {})

    def queue(self, task: TaskId, commit: Commit) -> None:
        state = self._states.setdefault(task, {})
        size = _BYTES_PER_RECORD
        for key, value in list(commit.state.items()):
            if state.get(key) == value:
                del commit.state[key]
            elif value is None:
                del state[key]
            else:
                state[key] = value
                size += len(value)
        size += sum(map(_size, commit.records.values()))
        self._queue.append(_Queued(task, commit, size, joined=self._joining is True))
        if self._joining is False:
            self._joining = True
        self._queued_bytes += size
        if not commit.unhurried:
            self._hurried_bytes = self._queued_bytes
        if not commit.unhurried or len(self._queue) == 1 or self._pending() >= TRANSACTION_BYTES:
            self._work.set()

    @contextmanager
    def together(self) -> Iterator[None]:
        """All that is queued inside is durable as one. Do not await in it."""
        self._joining = False
        try:
            yield
        finally:
            self._joining = None

    async def flush(self) -> None:
        goal = self._queued_bytes
        while self._durable_bytes < goal:
            await self._progress.wait()

    async def room(self) -> None:
        while self._pending() > QUEUE_BYTES:
            await self._progress.wait()

    async def run(self) -> None:
        """Commit until a transaction fails."""
        while True:
            await self._work.wait()
            self._work.clear()
            while self._queue:
                await within(LINGER_SECONDS, self._worth_committing())
                if not self.is_owner():
                    break
                await self._commit(self._take())
                self._progress.set()
                self._progress.clear()

    async def _worth_committing(self) -> None:
        """A transaction costs as much as several hundred events, so a backlog shares few."""
        while self._durable_bytes >= self._hurried_bytes and self._pending() < TRANSACTION_BYTES:
            self._work.clear()
            await self._work.wait()

    def _pending(self) -> int:
        return self._queued_bytes - self._durable_bytes

    def _take(self) -> list[_Queued]:
        taken = [first := self._queue.popleft()]
        size, alone = first.size, self._commit_failures.commits_alone
        while self._queue:
            task, joined = self._queue[0].task, self._queue[0].joined
            apart = task != first.task and (alone(task) or alone(first.task))
            if not joined and (apart or size >= TRANSACTION_BYTES):
                break
            taken.append(self._queue.popleft())
            size += taken[-1].size
        return taken

    async def _commit(self, taken: Sequence[_Queued]) -> None:
        records: dict[Partition, JoinedRecords] = defaultdict(JoinedRecords)
        changes: dict[tuple[TaskId, str], bytes | None] = {}
        written: dict[TaskId, set[str]] = defaultdict(set)
        for task, commit, *_ in taken:
            for partition, appended in commit.records.items():
                records[partition].parts.append(appended)
            for key, value in commit.state.items():
                changes[task, key] = value
            written[task].update(partition.topic for partition in commit.records)
        if changes:
            state = [to_record(task, key, value) for (task, key), value in changes.items()]
            records[self._state_partition].parts.append(state)

        if records:
            started = time.monotonic()
            try:
                await self._shard.commit(records)
            except StoreError as error:
                self._commit_failures.failed(written, error, time.monotonic())
                raise
            self._metrics.commit_duration.observe(time.monotonic() - started)
            self._commit_failures.succeeded(written)

        for _, commit, size, _ in taken:
            self._durable_bytes += size
            if commit.then:
                commit.then()


def _size(records: Sequence[Record]) -> int:
    if isinstance(records, EventRecords):
        return sum(map(len, records.events.bodies)) + _BYTES_PER_RECORD * len(records)
    return sum([len(record.value or b"") + _BYTES_PER_RECORD for record in records])
