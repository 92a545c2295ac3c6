"""Kafka's transaction protocol: name the partitions, send the batches, and commit.

Nothing runs in the background, so nothing is sent after a call has ended. A request whose answer
was lost is sent again only where a late copy can do no harm.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from aiokafka import errors
from aiokafka.protocol.api import Request
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.transaction import InitProducerIdRequest

from bridge.store.kafka.batches import Batch
from bridge.store.kafka.brokers import Address, Brokers, by_leader, persist
from bridge.store.kafka.failures import bounded, check, describe, is_transient
from bridge.store.kafka.quota import Quota
from bridge.store.kafka.requests import NewEpochRequest
from bridge.store.kafka.transaction_requests import AddPartitions, EndTransaction, Produce
from bridge.store.seam import Partition, Unavailable

# An open transaction holds back every reader of its partitions, so a dead writer's must end soon.
TRANSACTION_SECONDS = 10.0
_LONGEST_TRANSACTION_SECONDS = 900.0  # the most that a broker allows by default
_FIRST_PAUSE_SECONDS, _RETRY_SECONDS = 0.001, 0.05
_OF_TRANSACTIONS = 1  # the kind of coordinator

T = TypeVar("T")
_Unsent = dict[Partition, deque[Batch]]


class _Final(Unavailable):
    """This transaction cannot go on, though a shard that is opened again may well work."""


class Producer:
    """It is of no further use after an error."""

    def __init__(self, brokers: Brokers, transactional_id: str) -> None:
        self.quota = Quota()
        self.id = transactional_id
        self._brokers = brokers
        # Apart, since a byte quota that holds batches back must not hold a commit back too.
        self._to_leaders, self._to_coordinator = brokers.apart(), brokers.apart()
        self._coordinator: Address | None = None
        self._leaders: dict[Partition, Address] = {}
        self._identity = (-1, -1)  # the producer's ID and epoch
        self._timeout = TRANSACTION_SECONDS
        self._sequences: dict[Partition, int] = {}
        self._ends: dict[Partition, int] = {}  # the offset after its last batch
        self._setback: Exception | None = None

    async def open(self) -> None:
        """Fence whoever wrote under this ID before, and wait until their transaction is settled."""
        doing = f"open {self.id}"
        await persist(doing, self._find_coordinator)
        request = InitProducerIdRequest(self.id, int(self._timeout * 1000))
        await self._in_time(doing, partial(self._take_epoch, request))

    def close(self) -> None:
        self._to_leaders.close()
        self._to_coordinator.close()

    async def commit(self, batches: Mapping[Partition, Sequence[Batch]]) -> None:
        """A quota is waited for between transactions, where the wait holds no reader back."""
        timeout: float | None = self._timeout
        if self._timeout > TRANSACTION_SECONDS and not self.quota.throttle(time.monotonic()):
            timeout = TRANSACTION_SECONDS
        while timeout:
            if wait := self._to_leaders.throttled_for():
                await asyncio.sleep(wait)
            transact = partial(self._transact, batches, timeout)
            timeout = await self._in_time(f"commit as {self.id}", transact, timeout)

    async def _transact(
        self, batches: Mapping[Partition, Sequence[Batch]], timeout: float
    ) -> float | None:
        """None once committed. If a quota leaves too little time: abort, and return the time."""
        if timeout != self._timeout:
            await self._take_epoch(NewEpochRequest(self.id, int(timeout * 1000), *self._identity))
            self._timeout = timeout
        began = time.monotonic()
        await self._retry(partial(self._add_partitions, batches))
        # A request takes one batch for each partition, so more of them take several rounds.
        unsent = {partition: deque(some) for partition, some in batches.items()}
        while unsent:
            if wait := self._to_leaders.throttled_for():
                needed = 1.5 * (time.monotonic() - began + wait * max(map(len, unsent.values())))
                if needed > timeout and timeout < _LONGEST_TRANSACTION_SECONDS:
                    await self._retry(partial(self._end, commit=False))
                    return min(2 * needed, _LONGEST_TRANSACTION_SECONDS)
            await self._retry(partial(self._send_round, unsent))
        await self._retry(partial(self._end, commit=True))
        return None

    async def _take_epoch(self, request: Request[Any]) -> None:
        async def attempt() -> None:
            answer = await self._to_coordinator.send(await self._find_coordinator(), request)
            check(answer.error_code)
            self._identity, self._sequences = (answer.producer_id, answer.producer_epoch), {}

        await self._retry(attempt)

    async def _add_partitions(self, partitions: Collection[Partition]) -> None:
        await self._locate(partitions)  # first, since an open transaction holds readers back
        numbers = defaultdict(list)
        for topic, number in partitions:
            numbers[topic].append(number)
        request = AddPartitions(self.id, self._identity, numbers)
        answer = await self._to_coordinator.send(await self._find_coordinator(), request)
        failed = [(code, topic) for topic, (_, code) in answer.partitions if code]
        if failed:  # one partition has the cause, and the others were not attempted
            check(*min(failed, key=lambda each: each[0] == errors.OperationNotAttempted.errno))

    async def _send_round(self, unsent: _Unsent) -> None:
        await self._locate(unsent)
        led = defaultdict(list)
        for partition in unsent:
            led[self._leaders[partition]].append(partition)
        sends = [self._send(leader, partitions, unsent) for leader, partitions in led.items()]
        if len(sends) == 1:  # as is usual, and then it needs no task
            await sends[0]
        elif failed := [*filter(None, await asyncio.gather(*sends, return_exceptions=True))]:
            raise min(failed, key=_may_pass)

    async def _send(self, leader: Address, partitions: list[Partition], unsent: _Unsent) -> None:
        """The broker knows a batch that it has by its sequence number, and stores it only once."""
        topics, size = defaultdict(list), 0
        for partition in partitions:
            sealed = unsent[partition][0].seal(*self._identity, self._sequences.get(partition, 0))
            topics[partition.topic].append((partition.number, sealed))
            size += len(sealed)
        answer = await self._to_leaders.send(leader, Produce(self.id, topics))
        if answer.throttle_time_ms:
            self.quota.note(size, answer.throttle_time_ms / 1000, time.monotonic())
        for topic, (number, code, offset) in answer.partitions:
            check(code, topic)
            self._note_stored(Partition(topic, number), offset, unsent)

    def _note_stored(self, partition: Partition, offset: int, unsent: _Unsent) -> None:
        count = unsent[partition].popleft().count
        if not unsent[partition]:
            del unsent[partition]
        self._sequences[partition] = (self._sequences.get(partition, 0) + count) % 2**31
        if 0 <= offset < self._ends.get(partition, 0):
            raise _Final(f"the topic {partition.topic} has lost records, or was created anew")
        self._ends[partition] = offset + count

    async def _end(self, *, commit: bool) -> None:
        """Not sent again without an answer: a late copy could commit half of the next one."""
        coordinator = await self._find_coordinator()
        request = EndTransaction(self.id, self._identity, commit)
        try:
            answer = await self._to_coordinator.send(coordinator, request)
        except (OSError, errors.KafkaConnectionError):
            raise _Final(
                "Kafka did not confirm a commit, which may or may not have happened"
            ) from None
        check(answer.error_code)

    async def _find_coordinator(self) -> Address:
        if not self._coordinator:
            request = FindCoordinatorRequest(self.id, _OF_TRANSACTIONS)
            found = await self._brokers.send_to_any(request)
            check(found.error_code)
            self._coordinator = Address(found.host, found.port)
        return self._coordinator

    async def _locate(self, partitions: Collection[Partition]) -> None:
        for partition in partitions:
            if partition not in self._leaders:
                placements = await self._brokers.placements(partition.topic)
                if partition not in placements:
                    raise _Final(f"{partition.topic}[{partition.number}] no longer exists")
                wanted = {each: placements[each] for each in placements.keys() & set(partitions)}
                for leader, led in by_leader(wanted).items():
                    self._leaders.update(dict.fromkeys(led, leader))

    async def _retry(self, attempt: Callable[[], Awaitable[None]]) -> None:
        """Repeat `attempt` while leaders move or a broker restarts. `_in_time` ends that."""
        pause = _FIRST_PAUSE_SECONDS
        while True:
            try:
                await attempt()
            except errors.ConcurrentTransactions:  # the last one's markers are being written
                await asyncio.sleep(pause)
                pause = min(1.5 * pause, _RETRY_SECONDS)
            except Exception as error:
                if not _may_pass(error):
                    raise
                self._setback, self._coordinator = error, None
                self._leaders.clear()
                await asyncio.sleep(_RETRY_SECONDS)
            else:
                self._setback = None
                return

    async def _in_time(
        self, doing: str, work: Callable[[], Awaitable[T]], timeout: float = TRANSACTION_SECONDS
    ) -> T:
        try:
            async with bounded(doing, extra_seconds=timeout - TRANSACTION_SECONDS):
                return await work()
        except Unavailable as error:
            if not isinstance(error.__cause__, TimeoutError):
                raise
            if self._setback:
                raise Unavailable(f"cannot {doing} in time ({describe(self._setback)})") from None
            if throttle := self.quota.throttle(time.monotonic()):
                raise Unavailable(f"cannot {doing} in time. {throttle.cause}") from None
            raise


def _may_pass(error: BaseException) -> bool:
    return is_transient(error) or type(error) is Unavailable
