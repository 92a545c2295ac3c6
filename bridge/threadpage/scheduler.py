"""Turns to call ThreadPage for one account. Of the calls that may go, the oldest goes first."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from bridge.config import Limits
from bridge.threadpage.budget import Budget, Call, Scope, scopes_of

LONG_WAIT = 3.0  # a shorter one is over by the time a successor has taken over


class Hold(NamedTuple):
    """A wait that ThreadPage asked for, and that must outlive this process."""

    scope: Scope
    until: float  # in seconds since the epoch
    code: str


class _Waiter(NamedTuple):
    since: float
    turn: asyncio.Future[None]


class Scheduler:
    def __init__(
        self,
        limits: Limits,
        holds: Iterable[Hold] = (),
        remember: Callable[[Sequence[Hold]], object] = lambda holds: None,
        is_owner: Callable[[], bool] = lambda: True,
    ) -> None:
        self.budget = Budget(limits, time.monotonic())
        self.feeds = 0
        self._remember = remember
        self._is_owner = is_owner
        self._long_holds = {hold.scope: hold for hold in holds}
        self._lanes: dict[Call, deque[_Waiter]] = {}
        self._timer: asyncio.TimerHandle | None = None
        for scope, until, _ in self._long_holds.values():
            self.budget.hold(scope, time.monotonic() + until - time.time())

    async def take_turn(self, call: Call) -> float:
        """Take a call slot, until `end_turn`. Returns the seconds spent waiting for it."""
        asked_at = now = time.monotonic()
        budget = self.budget
        if not self._lanes and budget.has_slot(call) and budget.ready_at(call) <= now:
            budget.start(call, now)
        else:
            await self._queue_up(call, now)
            now = time.monotonic()
        if not self._is_owner():  # woken from a freeze: it would displace its successor's poll
            self.end_turn(call)
            await asyncio.Future()
        return now - asked_at

    def end_turn(self, call: Call) -> None:
        self.budget.finish(call)
        if self._lanes:
            self._grant()

    def hold(self, scope: Scope, seconds: float, code: str) -> None:
        self.budget.hold(scope, time.monotonic() + seconds)
        now = time.time()
        earlier = self._long_holds.get(scope)
        if seconds >= LONG_WAIT and not (earlier and earlier.until > now + seconds):
            self._long_holds[scope] = Hold(scope, now + seconds, code)
            self._remember([hold for hold in self._long_holds.values() if hold.until > now])

    def long_hold(self, call: Call) -> Hold | None:
        holds = (self._long_holds.get(scope) for scope in scopes_of(call))
        return next((hold for hold in holds if hold and hold.until > time.time()), None)

    async def _queue_up(self, call: Call, now: float) -> None:
        waiter = _Waiter(now, asyncio.get_running_loop().create_future())
        self._lanes.setdefault(call, deque()).append(waiter)
        self._grant()
        try:
            await waiter.turn
        except asyncio.CancelledError:
            if not waiter.turn.cancelled():  # it was given its turn in the same moment
                self.end_turn(call)
            raise

    def _grant(self) -> None:
        if self._timer:
            self._timer.cancel()
        while calls := [call for call in self._lanes if self.budget.has_slot(call)]:
            now = time.monotonic()
            ready_at = {call: self.budget.ready_at(call) for call in calls}
            ready = [call for call in calls if ready_at[call] <= now]
            if not ready:
                delay = min(ready_at.values()) - now
                self._timer = asyncio.get_running_loop().call_later(delay, self._grant)
                return
            call = min(ready, key=lambda call: self._lanes[call][0].since)
            waiter = self._lanes[call].popleft()
            if not self._lanes[call]:
                del self._lanes[call]
            if not waiter.turn.cancelled():
                self.budget.start(call, now)
                waiter.turn.set_result(None)
