"""Bounds the memory that large answers hold while their clients read them, or fail to.

A few are written at a time. A request that finds no turn free drops its answer, waits, and is
handled again, so waiting costs no memory. Only GETs have large answers, and they change nothing.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from bridge.byte_budget import ByteBudget
from bridge.concurrency import race

LARGE_BYTES = 64 * 2**10  # the socket's own buffer takes a smaller one
AT_ONCE = 8
WRITE_SECONDS = 30.0
STALL_SECONDS = 1.0  # for which a client may read nothing while others wait for its turn


class Turns:
    """Clients take turns in order, and one that stalls loses its connection."""

    def __init__(self, at_once: int) -> None:
        self._free = asyncio.Semaphore(at_once)
        self._waiting = 0

    def are_taken(self) -> bool:
        return self._free.locked()

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        self._waiting += 1
        try:
            await self._free.acquire()
        finally:
            self._waiting -= 1
        try:
            yield
        finally:
            self._free.release()

    async def write(self, request: web.Request, writing: Awaitable[None]) -> None:
        async def until_gone() -> None:
            with suppress(ConnectionError):
                await writing

        await race(until_gone(), self._abort_when_late(request))

    async def _abort_when_late(self, request: web.Request) -> None:
        deadline, before = time.monotonic() + WRITE_SECONDS, None
        while transport := request.transport:
            progress = request.writer.output_size, transport.get_write_buffer_size()
            if time.monotonic() > deadline or (self._waiting and progress == before):
                transport.abort()
            before = progress
            await asyncio.sleep(STALL_SECONDS)


class LargeAnswers:
    def __init__(self, budget: ByteBudget) -> None:
        self._budget = budget
        self._turns = Turns(AT_ONCE)

    async def answer(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        response: web.StreamResponse | None = await handler(request)
        if response is not None and (
            request.method != hdrs.METH_GET or _size(response) <= LARGE_BYTES
        ):
            return response
        if self._turns.are_taken():
            response = None
        async with self._turns.take():
            if request.transport is None:
                return web.Response()  # the client has gone
            if response is None:
                response = await handler(request)
            self._budget.lend(size := _size(response))
            try:
                await self._turns.write(request, _send(request, response))
            finally:
                self._budget.repay(size)
        if isinstance(response, web.Response):
            response.body = None  # aiohttp keeps the response until the connection's next request
        return response


def _size(response: web.StreamResponse) -> int:
    return (response.content_length or 0) if isinstance(response, web.Response) else 0


async def _send(request: web.Request, response: web.StreamResponse) -> None:
    await response.prepare(request)
    await response.write_eof()
