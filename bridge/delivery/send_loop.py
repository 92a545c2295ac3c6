"""Sends what the queue gives, when it gives it. Every attempt is settled and counted once."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import NamedTuple, get_args

from bridge.delivery.delivery import Delivery
from bridge.delivery.kind import Answer, AttemptOutcome, Sender
from bridge.delivery.queue import DeliveryQueue
from bridge.events import Message
from bridge.task import Context


class Attempt(NamedTuple):
    endpoint: str
    message: Message
    answer: Answer
    seconds: float
    time: float


class SendLoop:
    def __init__(
        self,
        context: Context,
        queue: DeliveryQueue,
        sender: Sender,
        group: asyncio.TaskGroup,
        settled: Callable[[Attempt], None],
    ) -> None:
        self.idle = asyncio.Event()
        self.idle.set()
        self._name = name = context.id.name
        self._queue = queue
        self._sender = sender
        self._group = group
        self._settled = settled
        self._stopped = False
        self._is_owner = context.writer.is_owner
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf
        metrics = context.metrics
        self._attempts = {
            each: metrics.attempts.labels(name, each) for each in get_args(AttemptOutcome)
        }
        self._deliveries = metrics.deliveries.labels(name)
        self._duration = metrics.attempt_duration.labels(name)
        self._delay = metrics.delivery_delay.labels(name)

    def pump(self) -> None:
        """Start all that may go now, and come back when more may."""
        while self._may_send() and (ready_at := self._queue.ready_at()) < math.inf:
            now = time.time()
            if delivery := self._queue.take(now):
                self.idle.clear()
                self._group.create_task(self._deliver(delivery), name=f"deliver to {self._name}")
                continue
            if ready_at < self._timer_at:
                self._cancel_timer()
                self._timer_at = ready_at
                self._timer = asyncio.get_running_loop().call_later(ready_at - now, self._on_timer)
            return

    def stop(self) -> None:
        """Start nothing more."""
        self._stopped = True
        self._cancel_timer()

    async def _deliver(self, delivery: Delivery | None) -> None:
        queue, started = self._queue, time.time()
        while delivery:
            message = delivery.message
            answer = await self._sender.send(message)
            now = time.time()
            queue.settle(delivery, answer, now)
            self._attempts[answer.outcome].inc()
            self._duration.observe(now - started)
            if answer.outcome == "delivered":
                self._deliveries.inc()
                self._delay.observe(max(0.0, now - message.time))
            self._settled(Attempt(self._name, message, answer, now - started, now))
            delivery, started = queue.take(now) if self._may_send() else None, now
            self.pump()
        if not queue.in_flight:
            self.idle.set()

    def _may_send(self) -> bool:
        return not self._stopped and self._is_owner()

    def _on_timer(self) -> None:
        self._cancel_timer()
        self.pump()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_at = None, math.inf
