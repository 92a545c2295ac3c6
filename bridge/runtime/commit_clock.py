"""Lets the shards of a busy replica commit at the same moments.

Single events spread over many shards make a transaction each, and most of a transaction's cost is
waking up for its answers. So once several shards commit events often, all wait for a common tick:
each transaction takes more events, and one wake-up serves many. A quiet replica, or one with a
single busy shard, never waits.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable

TICK_SECONDS = 0.16
BUSY_SECONDS = 0.6  # it is busy while its last transactions with events all lie within this time
_LAST_TRANSACTIONS = 10
_BUSY_SHARDS = 3


class CommitClock:
    def __init__(self) -> None:
        self._last: deque[tuple[float, object]] = deque(maxlen=_LAST_TRANSACTIONS)
        self._busy_until = 0.0
        self._waiting: set[Callable[[], None]] = set()

    def note_events(self, shard: object, now: float) -> None:
        """The shard begins a transaction with events."""
        self._last.append((now, shard))
        shards = {each for _, each in self._last}
        if len(self._last) == _LAST_TRANSACTIONS and len(shards) >= _BUSY_SHARDS:
            self._busy_until = self._last[0][0] + BUSY_SECONDS

    def is_busy(self, now: float) -> bool:
        return now < self._busy_until

    def call_at_tick(self, callback: Callable[[], None]) -> None:
        if not self._waiting:
            delay = TICK_SECONDS - time.monotonic() % TICK_SECONDS
            asyncio.get_running_loop().call_later(delay, self._tick)
        self._waiting.add(callback)

    def _tick(self) -> None:
        waiting, self._waiting = self._waiting, set()
        for callback in waiting:
            callback()
