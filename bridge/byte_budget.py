"""One bound on the bytes that a replica has in flight, whatever the number of its tasks.

Bytes are held in two ways. A *reservation* covers one piece of work with a deadline of its own: a
fetch, a page being downloaded, an answer being written. Reservations wait their turn. A *loan*
covers events that wait in an endpoint's window, or that the follower keeps. Loans may take only a
part of the budget, so that reservations always go on. Each has an equal share of that part, and
while someone is refused, those who make no use of theirs are asked to give it back.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from bridge.descriptors import descriptor_limit

TOTAL_BYTES = 128 * 2**20
LENDABLE_BYTES = 48 * 2**20
SMALL_LOAN_BYTES = 64 * 2**10  # the last eighth is kept for these, so quiet endpoints never wait
RECALL_SECONDS = 1.0
PARKED_BYTES = 64 * 2**20  # of all endpoints' events that wait for a retry. These are stored state
MOST_REQUESTS = 256  # at once, before `concurrency: auto` gives an endpoint no more than one


class ByteBudget:
    def __init__(self) -> None:
        self.reserved = 0
        self.lent = 0
        self.requests = 0  # under way
        self.parked: dict[object, int] = {}  # bytes, of each endpoint that has any
        self._most_requests = min(MOST_REQUESTS, descriptor_limit() // 4)
        self._loans: set[Loan] = set()  # that hold anything
        self._refused: dict[Loan, None] = {}  # in the order in which they asked
        self._recall: asyncio.TimerHandle | None = None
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

    def has_spare_request(self) -> bool:
        return self.requests < self._most_requests

    def parked_share(self, endpoint: object, size: int) -> int:
        """Notes how much an endpoint has parked, and returns how much it may."""
        if size:
            self.parked[endpoint] = size
        else:
            self.parked.pop(endpoint, None)
        return PARKED_BYTES // max(1, len(self.parked))

    def _repaid(self) -> None:
        if self._waiting:
            self._grant_turns()
        room = LENDABLE_BYTES - self.lent
        while self._refused and room > 0:
            loan = next(iter(self._refused))
            del self._refused[loan]
            room -= SMALL_LOAN_BYTES
            loan.on_turn()

    def _recall_loans(self) -> None:
        self._recall = None
        for loan in list(self._loans) if self._refused else ():
            loan.on_recall()
        self._repaid()
        self._recall_soon()

    def _recall_soon(self) -> None:
        if self._refused and self._recall is None:
            self._recall = asyncio.get_running_loop().call_later(RECALL_SECONDS, self._recall_loans)

    def _grant_turns(self) -> None:
        while self._waiting:
            size, turn = self._waiting[0]
            if not turn.cancelled():
                if self.reserved and self.reserved + self.lent + size > TOTAL_BYTES:
                    return
                self.reserved += size
                turn.set_result(None)
            self._waiting.popleft()


class Loan:
    __slots__ = ("_budget", "on_recall", "on_turn", "size")

    def __init__(self, budget: ByteBudget) -> None:
        self.size = 0
        self.on_turn: Callable[[], None] = _ignore  # it was refused, and may ask again
        self.on_recall: Callable[[], None] = _ignore  # others are refused
        self._budget = budget

    def fair_share(self) -> int:
        budget = self._budget
        return LENDABLE_BYTES // max(1, len(budget._loans) + len(budget._refused))

    def allowance(self) -> int:
        """How much more it may take now. Whoever may take anything may take one whole event."""
        left = LENDABLE_BYTES - self._budget.lent
        large = min(left - LENDABLE_BYTES // 8, self.fair_share() - self.size)
        return max(large, min(left, SMALL_LOAN_BYTES - self.size))

    def resize(self, size: int) -> None:
        budget, before = self._budget, self.size
        self.size = size
        budget.lent += size - before
        if size:
            budget._loans.add(self)
        else:
            budget._loans.discard(self)
        if size < before:
            budget._repaid()

    def wait_for_turn(self) -> None:
        self._budget._refused[self] = None
        self._budget._recall_soon()

    def close(self) -> None:
        self._budget._refused.pop(self, None)
        self.resize(0)


def _ignore() -> None:
    pass
