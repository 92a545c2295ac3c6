"""Simulated time runs with real time and jumps only forward; no sleeper misses a jump."""

import asyncio
import contextlib
import time

DAY = 86_400


class Clock:
    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()
        self._alarms: set[asyncio.Event] = set()

    def now(self) -> float:
        """Seconds since the Unix epoch."""
        return time.monotonic() + self._offset

    def advance(self, seconds: float) -> None:
        if seconds < 0:
            raise ValueError("the clock only moves forward: give zero or more seconds")
        self._offset += seconds
        for alarm in self._alarms:
            alarm.set()

    async def sleep(self, until: float, alarm: asyncio.Event) -> None:
        """Return at `until`, or earlier if the alarm is set or the clock jumps."""
        alarm.clear()
        self._alarms.add(alarm)
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(until - self.now()):
                    await alarm.wait()
        finally:
            self._alarms.remove(alarm)
