"""Traffic keeps its average rate however late the event loop wakes it."""

import asyncio
import time

from .accounts import Account

_MIX = {"note.updated": 70, "note.created": 25, "note.trashed": 5}
_TICK = 0.005  # seconds; faster traffic comes in bursts
_BURST = 1_000  # the most events made before calls get a turn


async def steady_traffic(
    account: Account, rate: float, *, count: int | None = None, notes: int = 1_000
) -> None:
    """Emit `rate` events a second of mixed note types: `count` in all, or until cancelled."""
    if not rate > 0:
        raise ValueError("the rate must be above 0 events a second")
    started, sent = time.monotonic(), 0
    while count is None or sent < count:
        await asyncio.sleep(max(_TICK, started + (sent + 1) / rate - time.monotonic()))
        due = int((time.monotonic() - started) * rate)
        burst = min((due if count is None else min(due, count)) - sent, _BURST)
        for type in account.settings.random.choices(list(_MIX), list(_MIX.values()), k=burst):
            account.emit(1, type, notes=notes)
        sent += burst
