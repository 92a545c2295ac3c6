"""Finds unread events to probe with, when all that an endpoint holds is rejected.

A long run of events that the receiver does not know looks like a wrong secret, until another event
is delivered. So the newest unread events are tried too, but only those that nothing must precede.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from bridge.delivery import breaker
from bridge.delivery.delivery import Delivery, shape_of
from bridge.delivery.positions import Positions
from bridge.delivery.queue import DeliveryQueue
from bridge.delivery.sources import Selector
from bridge.delivery.unread import UnreadScan
from bridge.log.follower import Follower, Logged
from bridge.store.seam import Partition, StoreError

NEWEST = 8  # candidates, beside the newest of each shape
SHAPES = 32


class _Candidate(NamedTuple):
    partition: Partition
    offset: int
    shape: tuple[str, int]


class _SeenLanes:
    """A Bloom filter: it may take a new lane for a known one, but never the other way round."""

    def __init__(self, capacity: int, known: Iterable[str]) -> None:
        self.room = capacity
        self._bits = bytearray(4 * capacity)
        for lane in known:
            self.add(lane)

    def add(self, lane: str) -> bool:
        """Returns whether it is new."""
        bits, digest, is_new = self._bits, hash(lane), False
        for part in digest, digest >> 20, digest >> 37:
            at, bit = divmod(part % (8 * len(bits)), 8)
            if not bits[at] >> bit & 1:
                bits[at] |= 1 << bit
                is_new = True
        self.room -= is_new
        return is_new


class Lookahead:
    def __init__(
        self, follower: Follower, positions: Positions, selector: Selector, queue: DeliveryQueue
    ) -> None:
        self._follower = follower
        self._positions = positions
        self._selector = selector
        self._queue = queue
        self._capacity = 4_096
        self._scan: UnreadScan | None = None

    async def run(self, start_requests: Callable[[], None]) -> None:
        """Hands the queue one probe after the other, for as long as that may be needed."""
        queue, rounds = self._queue, 0
        try:
            while self._positions.lagging() and (queue.is_stuck() or queue.breaker.vouched_events):
                rounds = rounds + 1 if queue.is_stuck() else 0
                if rounds and queue.ahead is None and (probe := await self._next_probe()):
                    queue.ahead = probe
                    start_requests()
                scanning = self._scan and not self._scan.is_complete
                await asyncio.sleep(breaker.PROBE.after(1 if scanning else max(1, rounds - 2)))
        finally:
            self.forget()

    def forget(self) -> None:
        """What it has seen no longer holds."""
        if self._scan:
            self._scan.close()
        self._scan = None

    def _begin_scan(self) -> None:
        self.forget()
        self._seen = _SeenLanes(
            self._capacity + len(self._queue.lanes.names), self._queue.lanes.names
        )
        self._by_shape: dict[tuple[str, int], _Candidate] = {}
        self._newest: list[_Candidate] = []
        self._tried: dict[_Candidate, int] = {}
        self._scan = UnreadScan(self._follower, self._positions, self._selector, self._note)

    def _note(self, partition: Partition, events: Sequence[Logged]) -> None:
        for offset, message in events:
            lane = self._queue.lane_of(message)
            if lane is None or self._seen.add(lane):
                candidate = _Candidate(partition, offset, shape_of(message))
                self._newest.append(candidate)
                if candidate.shape in self._by_shape or len(self._by_shape) < SHAPES:
                    self._by_shape[candidate.shape] = candidate
        del self._newest[:-NEWEST]

    async def _next_probe(self) -> Delivery | None:
        if self._scan and self._seen.room < 0:
            self._capacity = 4 * max(self._capacity, self._scan.count)
            self.forget()
        if self._scan is None or self._scan.has_lost_its_place:
            self._begin_scan()
            return None
        found = [*reversed(self._newest), *self._by_shape.values()]
        unread = [each for each in found if self._is_unread(each)]
        if not unread:
            if found and self._scan.is_complete:  # all were delivered, and there may be more
                self.forget()
            return None
        rejected = self._queue.breaker.rejected_shapes
        self._tried = {each: self._tried.get(each, 0) for each in unread}
        best = min(unread, key=lambda each: (self._tried[each], each.shape in rejected))
        self._tried[best] += 1
        with suppress(StoreError):
            return await self._load(best)
        return None

    async def _load(self, candidate: _Candidate) -> Delivery | None:
        partition, offset, _ = candidate
        head, scan = self._follower.topic(partition.topic).heads.get(partition), self._scan
        stretch = await self._follower.stretch_at(head, offset) if head else None
        if stretch and scan is self._scan and self._queue.is_stuck() and self._is_unread(candidate):
            for _, message in self._positions.pending(
                partition, stretch.between(offset, offset + 1, None)
            ):
                return Delivery(message, None, partition, offset, is_ahead=True)
        return None

    def _is_unread(self, candidate: _Candidate) -> bool:
        subscription = self._positions.subscription
        if not (subscription and candidate.partition in subscription.behind):
            return False
        position = self._positions.of_unread(candidate.partition)
        return candidate.offset >= position.next and candidate.offset not in position.ahead
