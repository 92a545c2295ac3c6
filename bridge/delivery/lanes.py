"""Order. Of each lane only the first delivery is ever sent, and lanes take turns."""

import heapq
import itertools
import math
from collections import deque
from collections.abc import Callable, Set

from bridge.delivery.delivery import Delivery


class Lanes:
    """The first of a lane is ready, waiting for its time, or in flight. The rest follow it."""

    def __init__(self) -> None:
        self.ready: deque[Delivery] = deque()
        self._lasts: dict[str, Delivery] = {}
        self._waiting: list[tuple[float, int, Delivery]] = []
        self._tie = itertools.count()

    @property
    def names(self) -> Set[str]:
        return self._lasts.keys()

    def last_of(self, lane: str | None) -> Delivery | None:
        return self._lasts.get(lane) if lane else None

    def add(self, delivery: Delivery) -> None:
        if lane := delivery.lane:
            last, self._lasts[lane] = self._lasts.get(lane), delivery
            if last:
                last.next = delivery
                return
        if not delivery.is_in_flight:
            self._offer(delivery)

    def take(self, now: float) -> Delivery | None:
        if self._waiting:
            self._promote_due(now)
        return self.ready.popleft() if self.ready else None

    def take_newest(self, now: float, preferred: Callable[[Delivery], bool]) -> Delivery | None:
        self._promote_due(now)
        if not self.ready:
            return None
        self.ready.remove(newest := next(filter(preferred, reversed(self.ready)), self.ready[-1]))
        return newest

    def ready_at(self) -> float:
        if self.ready:
            return 0.0
        return self._waiting[0][0] if self._waiting else math.inf

    def put_back(self, taken: Delivery) -> None:
        """It goes at its `due` time, or else before all others."""
        if taken.due:
            self._offer(taken)
        else:
            self.ready.appendleft(taken)

    def remove(self, taken: Delivery) -> None:
        if taken.next:
            self._offer(taken.next)
        elif taken.lane:
            del self._lasts[taken.lane]

    def remove_untaken(self, firsts: Set[Delivery]) -> None:
        self.ready = deque(each for each in self.ready if each not in firsts)
        self._waiting = [each for each in self._waiting if each[2] not in firsts]
        heapq.heapify(self._waiting)
        for each in firsts:
            self.remove(each)

    def _offer(self, first: Delivery) -> None:
        if first.due:
            heapq.heappush(self._waiting, (first.due, next(self._tie), first))
        else:
            self.ready.append(first)

    def _promote_due(self, now: float) -> None:
        while self._waiting and self._waiting[0][0] <= now:
            self.ready.appendleft(heapq.heappop(self._waiting)[2])
