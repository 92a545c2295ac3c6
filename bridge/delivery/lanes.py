"""Order. Of each lane only the first delivery is ever sent, and lanes take turns."""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Hashable, Iterator, Sequence

from bridge.delivery.delivery import Delivery


class Lanes:
    """The first of a lane is ready, waiting for its time, or taken."""

    def __init__(self) -> None:
        self._lanes: dict[Hashable, deque[Delivery]] = {}
        self._ready: deque[Delivery] = deque()
        self._waiting: list[tuple[float, int, Delivery]] = []
        self._tie = itertools.count()

    def add(self, delivery: Delivery) -> Delivery:
        """Returns the first of its lane."""
        if lane := self._lanes.get(delivery.lane):
            lane.append(delivery)
            return lane[0]
        self._lanes[delivery.lane] = deque((delivery,))
        self._offer(delivery)
        return delivery

    def take(self, now: float, newest: bool = False) -> Delivery | None:
        while self._waiting and self._waiting[0][0] <= now:
            self._ready.appendleft(heapq.heappop(self._waiting)[2])
        if not self._ready:
            return None
        return self._ready.pop() if newest else self._ready.popleft()

    def ready_at(self) -> float:
        if self._ready:
            return 0.0
        return self._waiting[0][0] if self._waiting else math.inf

    def put_back(self, taken: Delivery) -> None:
        """It goes at its `due` time, or else before all others."""
        if taken.due:
            self._offer(taken)
        else:
            self._ready.appendleft(taken)

    def remove(self, taken: Delivery) -> None:
        lane = self._lanes[taken.lane]
        lane.popleft()
        if lane:
            self._offer(lane[0])
        else:
            del self._lanes[taken.lane]

    def of(self, delivery: Delivery) -> Sequence[Delivery]:
        return self._lanes[delivery.lane]

    def firsts(self) -> Iterator[Delivery]:
        return (lane[0] for lane in self._lanes.values())

    def _offer(self, first: Delivery) -> None:
        if first.due:
            heapq.heappush(self._waiting, (first.due, next(self._tie), first))
        else:
            self._ready.append(first)
