"""Traffic keeps its average rate however late the event loop wakes it."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator

from .accounts import Account
from .notes import Note

_MIX = {"note.updated": 70, "note.created": 25, "note.trashed": 5}
_TICK = 0.005  # seconds; faster traffic comes in bursts
_BURST = 1_000  # the most events made before calls get a turn
_THREADS = 3  # of an account that has none
_MOST_NOTES = 10_000  # that traffic adds, and that its trash holds


async def steady_traffic(
    account: Account, rate: float, *, count: int | None = None, notes: int = 1_000
) -> None:
    """Emit `rate` events a second of mixed note types: `count` in all, or until cancelled."""
    async for type in _types(account, rate, count):
        account.emit(1, type, notes=notes)


async def changing_notes(account: Account, rate: float) -> None:
    """Add, edit and trash the account's notes as a person would, until cancelled."""
    library, chance, number = account.library, account.settings.random, 0
    threads = [*library.threads.values()] or [library.add_thread() for _ in range(_THREADS)]
    live, trashed = [*library.notes.values()], deque[Note]()  # it leaves notes added by hand alone
    most = len(live) + _MOST_NOTES
    async for type in _types(account, rate, None):
        number += 1
        if not live or (type == "note.created" and len(live) < most):
            live.append(library.add_note(chance.choice(threads), f"# Change {number}\n\nNew text."))
            continue
        note = live[index := chance.randrange(len(live))]
        if type == "note.trashed" or note.trashed:
            library.trash(note)
            live[index] = live[-1]
            live.pop()
            trashed.append(note)
            if len(trashed) > _MOST_NOTES:
                library.delete(trashed.popleft())
        else:
            title = note.markdown.partition("\n")[0]
            library.edit(note, f"{title}\n\nEdited in change {number}.")


async def _types(account: Account, rate: float, count: int | None) -> AsyncIterator[str]:
    if not rate > 0:
        raise ValueError("the rate must be above 0 events a second")
    started, sent = time.monotonic(), 0
    while count is None or sent < count:
        await asyncio.sleep(max(_TICK, started + (sent + 1) / rate - time.monotonic()))
        due = int((time.monotonic() - started) * rate)
        burst = min((due if count is None else min(due, count)) - sent, _BURST)
        for type in account.settings.random.choices(list(_MIX), list(_MIX.values()), k=burst):
            yield type
        sent += burst
