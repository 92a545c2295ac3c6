"""One delivery and its retry: sends what the queue gives, and hands each answer back to it.

The queue then decides: a delivered event is done, one that failed by its own fault is due again
after its next wait, and one that met an outage goes back to the front. This loop comes back for it
at that time. Every attempt is settled and counted once.
"""

import asyncio
import math
import time
from collections.abc import Callable
from typing import NamedTuple

from bridge.byte_budget import ByteBudget
from bridge.delivery.delivery import Delivery
from bridge.delivery.kind import Answer, Sender
from bridge.delivery.queue import DeliveryQueue
from bridge.events import Message


class Attempt(NamedTuple):
    endpoint: str
    message: Message
    answer: Answer
    seconds: float
    time: float


OnAttempt = Callable[[Attempt], None] | None
Settled = Callable[[Delivery, Answer, float, float], None]  # with its seconds, and the time


class SendLoop:
    def __init__(
        self,
        queue: DeliveryQueue,
        sender: Sender,
        group: asyncio.TaskGroup,
        settled: Settled,
        is_owner: Callable[[], bool],
        budget: ByteBudget | None,
    ) -> None:
        """With a `budget`, all but its first request count against the replica's descriptors."""
        self.settled_at = 0.0
        self._queue = queue
        self._sender = sender
        self._group = group
        self._settled = settled
        self._is_owner = is_owner
        self._budget = budget
        self._requests: set[asyncio.Task[None]] = set()
        self._stopped = False
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf

    def start_requests(self) -> None:
        """Start all that may go now, and come back when more may."""
        queue, now = self._queue, time.time()
        if not queue.in_flight:
            queue.limit.idled(now - self.settled_at, now)
        while self._may_send() and (ready_at := queue.ready_at()) < math.inf:
            if self._budget and queue.in_flight and not self._budget.has_spare_request():
                return
            if (delivery := queue.take(now)) is None:
                self._come_back_at(ready_at, now)
                return
            request = self._group.create_task(self._deliver(delivery), name="deliver")
            self._requests.add(request)
            request.add_done_callback(self._ended)
            if self._budget:
                self._budget.requests += 1

    def stop(self) -> None:
        """Start nothing more."""
        self._stopped = True
        self._cancel_timer()

    async def finish(self, seconds: float) -> None:
        """Wait for the requests under way."""
        if self._requests:
            await asyncio.wait(self._requests, timeout=seconds)

    async def _deliver(self, delivery: Delivery | None) -> None:
        """It goes on with the next one, which costs less than a task for each."""
        queue, send, settled, clock = self._queue, self._sender.send, self._settled, time.time
        is_owner, sent_at = self._is_owner, clock()
        while delivery:
            answer = await send(delivery.message)
            self.settled_at = now = clock()
            queue.settle(delivery, answer, sent_at, now)
            settled(delivery, answer, now - sent_at, now)
            delivery, sent_at = queue.take(now) if not self._stopped and is_owner() else None, now
            if queue.in_flight < queue.limit.value:
                self.start_requests()

    def _ended(self, request: asyncio.Task[None]) -> None:
        self._requests.discard(request)
        if self._budget:
            self._budget.requests -= 1

    def _may_send(self) -> bool:
        return not self._stopped and self._is_owner()

    def _come_back_at(self, moment: float, now: float) -> None:
        if moment < self._timer_at:
            self._cancel_timer()
            self._timer_at = moment
            self._timer = asyncio.get_running_loop().call_later(moment - now, self._on_timer)

    def _on_timer(self) -> None:
        self._cancel_timer()
        self.start_requests()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_at = None, math.inf
