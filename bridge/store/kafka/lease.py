"""A lease ends before the session that it rests on, as it counts from when a request was sent."""

import asyncio
import time
from collections.abc import Callable

_MARGIN_SECONDS = 0.5


class Lease:
    def __init__(self, on_end: Callable[[], None]) -> None:
        self._on_end = on_end
        self._proved_at = self._until = float("-inf")
        self._timer: asyncio.TimerHandle | None = None
        self._renewed = asyncio.Event()

    def holds(self) -> bool:
        """By the clock, since a process that was frozen runs other code before its timers."""
        return time.monotonic() < self._until

    def begin(self, proved_at: float, session: float) -> None:
        """Start or prolong it. If the proof is too old, it does not hold afterwards."""
        self._proved_at = max(self._proved_at, proved_at)
        self._until = self._proved_at + session - _MARGIN_SECONDS
        if self._timer:
            self._timer.cancel()
        left = self._until - time.monotonic()
        self._timer = asyncio.get_running_loop().call_later(left, self.end)
        self._renewed.set()

    def renew(self, proved_at: float, session: float) -> None:
        """Prolong it, unless it has ended."""
        if self.holds():
            self.begin(proved_at, session)

    def end(self) -> None:
        self._until = float("-inf")
        if self._timer:
            self._timer.cancel()
            self._timer = None
            self._on_end()

    async def proved_after(self, moment: float) -> None:
        while not (self._proved_at >= moment and self.holds()):
            self._renewed.clear()
            await self._renewed.wait()
