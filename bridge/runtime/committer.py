"""The queue of a shard's commits. They become durable in order, and none after one has failed.

Commits that arrive while a transaction is under way share the next one, so a quiet gateway commits
at once and a busy one batches by itself, helped by the `CommitClock`. Each account may fill only
its share of the queue, so a flood from one makes the others wait for one short transaction at most.
"""

import asyncio
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from math import inf
from typing import NamedTuple

from bridge.events import EventRecords, JoinedRecords, Record
from bridge.metrics import Metrics
from bridge.runtime.commit_clock import CommitClock
from bridge.runtime.commit_failures import CommitFailures
from bridge.runtime.state import States, to_record
from bridge.store.seam import Partition, Shard, StoreError, Throttle
from bridge.task import Commit, TaskId

QUEUE_BYTES = 4 * 2**20  # past this, tasks fetch nothing more
SMALLEST_SHARE_BYTES = 64 * 2**10
TRANSACTION_BYTES = 2 * 2**20  # past this, a transaction takes no further commit
LINGER_SECONDS = 0.05  # for an unhurried commit
RIDE_SECONDS = 1.0  # for one without events on a busy replica, unless it is awaited
_BYTES_PER_RECORD = 256  # beside its value


class _Queued(NamedTuple):
    task: TaskId
    commit: Commit
    size: int
    joined: bool  # to the one before, in whose transaction it must be
    account: TaskId | None  # whose share it takes
    replaced: Mapping[str, bytes | None]  # what its state keys held before


class Committer:
    def __init__(
        self,
        shard: Shard,
        state: Partition,
        states: States,
        commit_failures: CommitFailures,
        metrics: Metrics,
        is_owner: Callable[[], bool],
        clock: CommitClock,
    ) -> None:
        self.is_owner = is_owner
        self.throttle: Throttle | None = None  # as of the last transaction
        self.relied_on: set[tuple[str, str]] = set()  # topics with their IDs
        self._shard = shard
        self._state_partition = state
        self._states = states
        self._commit_failures = commit_failures
        self._metrics = metrics
        self._queue: deque[_Queued] = deque()  # until they are durable
        self._queued_bytes = self._due_bytes = self._durable_bytes = 0  # running totals
        self._accounts: Mapping[TaskId, TaskId] = {}
        self._shares = 1
        self._pending_of: Counter[TaskId | None] = Counter()
        self._joining_from: int | None = None  # inside `together`: the queue's length at its start
        self._clock = clock
        self._tick_from = inf  # the first tick from then on makes the queue due
        self._linger: asyncio.TimerHandle | None = None
        self._work = asyncio.Event()
        self._progress = asyncio.Event()

    def share_among(self, accounts: Mapping[TaskId, TaskId]) -> None:
        """`accounts` has the account of each feed."""
        self._accounts = accounts
        self._shares = max(1, len(set(accounts.values())))

    def rely_on(self, topic: str, topic_id: str) -> None:
        self.relied_on.add((topic, topic_id))

    def state_of(self, task: TaskId) -> Mapping[str, bytes]:
        return self._states.get(task, {})

    def tasks(self) -> list[TaskId]:
        return [task for task, state in self._states.items() if state]

    def queue(self, task: TaskId, commit: Commit) -> None:
        state = self._states.setdefault(task, {})
        size = _BYTES_PER_RECORD + sum(map(_size, commit.records.values()))
        replaced: dict[str, bytes | None] = {}
        for key, value in list(commit.state.items()):
            if (before := state.get(key)) == value:
                del commit.state[key]
                continue
            replaced[key] = before
            if value is None:
                del state[key]
            else:
                state[key] = value
                size += len(value)
        joined = self._joining_from is not None and len(self._queue) > self._joining_from
        account = self._accounts.get(task)
        self._queue.append(_Queued(task, commit, size, joined, account, replaced))
        self._queued_bytes += size
        self._pending_of[account] += size
        self._schedule(commit)

    @contextmanager
    def together(self) -> Iterator[None]:
        """All that is queued inside is durable as one, or dropped on an error. Do not await."""
        self._joining_from = length = len(self._queue)
        try:
            yield
        except BaseException:
            self._take_back(length)
            raise
        finally:
            self._joining_from = None

    async def flush(self, *, patient: bool = False) -> None:
        goal = self._queued_bytes
        if not patient:
            self._make_due()
        while self._durable_bytes < goal:
            await self._progress.wait()

    async def room(self, task: TaskId | None = None) -> None:
        while not self._has_room(self._accounts.get(task) if task else None):
            if self._pending() < self._transaction_bytes():
                self._make_due()  # what it lingers for is waiting here
            await self._progress.wait()

    async def run(self) -> None:
        """Commit until a transaction fails."""
        while True:
            await self._work.wait()
            self._work.clear()
            while self._is_due() and self.is_owner():
                await self._commit(self._next_transaction())
                self._progress.set()
                self._progress.clear()

    def close(self) -> States:
        """Give up the state that is known to be durable, and keep no reference to it.

        A closed shard is one large cycle, which the garbage collector frees only later.
        """
        self._take_back(0)
        self._stop_waiting()
        durable = {task: dict(state) for task, state in self._states.items() if state}
        for state in self._states.values():
            state.clear()
        return durable

    def _take_back(self, length: int) -> None:
        while len(self._queue) > length:
            last = self._queue.pop()
            self._queued_bytes -= last.size
            self._pending_of[last.account] -= last.size
            state = self._states[last.task]
            for key, before in last.replaced.items():
                if before is None:
                    del state[key]
                else:
                    state[key] = before
        self._due_bytes = min(self._due_bytes, self._queued_bytes)

    def _schedule(self, commit: Commit) -> None:
        """Decide when the commit just queued is due. Whatever is due sooner takes it along."""
        now = time.monotonic()
        if self._pending() >= self._transaction_bytes():
            self._work.set()
        if self._clock.is_busy(now):
            self._tick_from = min(self._tick_from, now + RIDE_SECONDS * (not _has_events(commit)))
            self._clock.call_at_tick(self._on_tick)
        elif not commit.unhurried:
            self._make_due()
        elif self._linger is None:
            self._linger = asyncio.get_running_loop().call_later(LINGER_SECONDS, self._make_due)

    def _on_tick(self) -> None:
        if time.monotonic() >= self._tick_from:
            self._make_due()
        elif self._tick_from < inf:
            self._clock.call_at_tick(self._on_tick)

    def _make_due(self) -> None:
        """All that is queued."""
        self._due_bytes = self._queued_bytes
        self._stop_waiting()
        self._work.set()

    def _stop_waiting(self) -> None:
        self._tick_from = inf
        if self._linger:
            self._linger.cancel()
            self._linger = None

    def _has_room(self, account: TaskId | None) -> bool:
        limit = 2 * self._transaction_bytes() if self.throttle else QUEUE_BYTES
        if account is None:
            return self._pending() <= limit
        share = min(limit, max(limit // self._shares, SMALLEST_SHARE_BYTES))
        return self._pending_of[account] <= share and self._pending() <= 2 * limit

    def _is_due(self) -> bool:
        return self._durable_bytes < self._due_bytes or self._pending() >= self._transaction_bytes()

    def _pending(self) -> int:
        return self._queued_bytes - self._durable_bytes

    def _transaction_bytes(self) -> int:
        if self.throttle:
            return min(self.throttle.transaction_bytes, TRANSACTION_BYTES)
        return TRANSACTION_BYTES

    def _next_transaction(self) -> list[_Queued]:
        taken = [first := self._queue[0]]
        size, limit, alone = (
            first.size,
            self._transaction_bytes(),
            self._commit_failures.commits_alone,
        )
        for queued in islice(self._queue, 1, None):
            apart = queued.task != first.task and (alone(queued.task) or alone(first.task))
            if not queued.joined and (apart or size >= limit):
                break
            taken.append(queued)
            size += queued.size
        return taken

    async def _commit(self, taken: Sequence[_Queued]) -> None:
        records: dict[Partition, JoinedRecords] = defaultdict(JoinedRecords)
        changes: dict[TaskId, dict[str, bytes | None]] = defaultdict(dict)
        written: dict[TaskId, set[str]] = defaultdict(set)
        for queued in taken:
            topics = written[queued.task]
            for partition, appended in queued.commit.records.items():
                records[partition].parts.append(appended)
                topics.add(partition.topic)
            changes[queued.task].update(queued.commit.state)
        if state := [
            to_record(task, key, value)
            for task, changed in changes.items()
            for key, value in changed.items()
        ]:
            records[self._state_partition].parts.append(state)

        if records:
            started = time.monotonic()
            if len(taken) == len(self._queue):
                self._stop_waiting()
            if any(_has_events(queued.commit) for queued in taken):
                self._clock.note_events(self._state_partition, started)
            try:
                self.throttle = await self._shard.commit(records)
            except StoreError as error:
                self._commit_failures.failed(written, error, time.monotonic())
                raise
            self._metrics.commit_duration.observe(time.monotonic() - started)
            self._commit_failures.succeeded(written)

        for queued in taken:
            self._queue.popleft()
            self._durable_bytes += queued.size
            self._pending_of[queued.account] -= queued.size
            if queued.commit.then:
                queued.commit.then()


def _has_events(commit: Commit) -> bool:
    return EventRecords in map(type, commit.records.values())


def _size(records: Sequence[Record]) -> int:
    if type(records) is EventRecords:
        return sum(map(len, records.events.bodies)) + _BYTES_PER_RECORD * len(records)
    return sum([len(record.value or b"") + _BYTES_PER_RECORD for record in records])
