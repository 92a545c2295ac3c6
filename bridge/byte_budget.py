"""One bound on the bytes that a replica has in flight, whatever the number of its tasks.

Bytes are held in two ways. A *reservation* covers one piece of work with a deadline of its own: a
fetch, a page being downloaded, an answer being written. Reservations wait their turn. A *loan*
covers events that wait in an endpoint's window. Loans never wait, and may take only a part of the
budget, so that reservations always go on.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

TOTAL_BYTES = 128 * 2**20
LENDABLE_BYTES = 48 * 2**20


class ByteBudget:
    def __init__(self) -> None:
        self.reserved = 0
        self.lent = 0
        self._waiting: deque[tuple[int, asyncio.Future[None]]] = deque()

    @asynccontextmanager
    async def reserve(self, size: int) -> AsyncIterator[None]:
        """One that is larger than the budget goes alone. Never reserve inside a reservation."""
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append((size, turn))
        self._grant_turns()
        try:
            await turn
            yield
        finally:
            if not turn.cancelled():
                self.reserved -= size
            self._grant_turns()

    def lendable(self) -> int:
        return LENDABLE_BYTES - self.lent

    def lend(self, size: int) -> None:
        self.lent += size

    def repay(self, size: int) -> None:
        self.lent -= size
        if self._waiting:
            self._grant_turns()

    def _grant_turns(self) -> None:
        while self._waiting:
            size, turn = self._waiting[0]
            if not turn.cancelled():
                if self.reserved and self.reserved + self.lent + size > TOTAL_BYTES:
                    return
                self.reserved += size
                turn.set_result(None)
            self._waiting.popleft()
