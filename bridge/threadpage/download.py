"""Memory for one answer of ThreadPage. A large one is read only once the byte budget has room."""

from contextlib import AsyncExitStack

from bridge.byte_budget import ByteBudget
from bridge.http import HttpError, Response

SMALL_BYTES = 64 * 1024  # read with no reservation
ASSUMED_BYTES = 4 * 2**20  # of an answer that does not state its length
MEMORY_PER_BYTE = 3


class Download:
    """An answer that outgrows its assumed length is asked for again, with room for the largest.

    To reserve more while holding a part could leave all downloads waiting for each other.
    """

    def __init__(self, budget: ByteBudget, largest: int) -> None:
        self.reservation: AsyncExitStack | None = None
        self.was_cut_short = False
        self._budget = budget
        self._largest = largest
        self._assumed = min(ASSUMED_BYTES, largest)

    async def admit(self, length: int | None) -> int:
        if length and length > self._largest:
            raise self._too_large()
        limit = length or self._assumed
        memory = self._budget.reserve(limit * MEMORY_PER_BYTE)
        self.reservation = AsyncExitStack()
        await self.reservation.enter_async_context(memory)
        return limit

    def whole_body(self, response: Response) -> bytes:
        if response.whole:
            return response.body
        if len(response.body) >= self._largest:
            raise self._too_large()
        self.was_cut_short = len(response.body) == self._assumed
        raise HttpError("the answer broke off, or is not valid HTTP")

    async def start_again(self) -> None:
        if self.reservation:
            await self.reservation.aclose()
        self.was_cut_short, self._assumed = False, self._largest

    def _too_large(self) -> ValueError:
        return ValueError(f"the answer is larger than {self._largest // 2**20} MiB")
