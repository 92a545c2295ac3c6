"""Sends what the dispatch gives, when it gives it. Every attempt is settled and counted once."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import NamedTuple, get_args

from bridge.delivery.delivery import Delivery
from bridge.delivery.kind import Answer, Outcome, Sender
from bridge.delivery.queue import Dispatch
from bridge.events import Message
from bridge.task import Context


class Attempt(NamedTuple):
    endpoint: str
    message: Message
    answer: Answer
    seconds: float
    time: float


class Courier:
    def __init__(
        self,
        context: Context,
        dispatch: Dispatch,
        sender: Sender,
        group: asyncio.TaskGroup,
        settled: Callable[[Attempt], None],
    ) -> None:
        self.idle = asyncio.Event()
        self.idle.set()
        self._name = name = context.id.name
        self._dispatch = dispatch
        self._sender = sender
        self._group = group
        self._settled = settled
        self._stopped = False
        self._is_owner = context.writer.is_owner
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf
        metrics = context.metrics
        self._attempts = {each: metrics.attempts.labels(name, each) for each in get_args(Outcome)}
        self._deliveries = metrics.deliveries.labels(name)
        self._duration = metrics.attempt_duration.labels(name)
        self._delay = metrics.delivery_delay.labels(name)

    def pump(self) -> None:
        """Start all that may go now, and come back when more may."""
        while self._may_send() and (ready_at := self._dispatch.ready_at()) < math.inf:
            now = time.time()
            if delivery := self._dispatch.take(now):
                self.idle.clear()
                self._group.create_task(self._deliver(delivery), name=f"deliver to {self._name}")
                continue
            if ready_at < self._timer_at:
                self._cancel_timer()
                self._timer_at = ready_at
                self._timer = asyncio.get_running_loop().call_later(ready_at - now, self._ring)
            return

    def stop(self) -> None:
        """Start nothing more."""
        self._stopped = True
        self._cancel_timer()

    async def _deliver(self, delivery: Delivery | None) -> None:
        dispatch, started = self._dispatch, time.time()
        while delivery:
            message = delivery.message
            answer = await self._sender.send(message)
            now = time.time()
            dispatch.settle(delivery, answer, now)
            self._attempts[answer.outcome].inc()
            self._duration.observe(now - started)
            if answer.outcome == "delivered":
                self._deliveries.inc()
                self._delay.observe(max(0.0, now - message.time))
            self._settled(Attempt(self._name, message, answer, now - started, now))
            delivery, started = dispatch.take(now) if self._may_send() else None, now
            self.pump()
        if not dispatch.in_flight:
            self.idle.set()

    def _may_send(self) -> bool:
        return not self._stopped and self._is_owner()

    def _ring(self) -> None:
        self._cancel_timer()
        self.pump()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, self._timer_at = None, math.inf
