"""Bounds the memory that large answers hold while their clients read them, or fail to.

A few are written at a time. A request that finds no turn free drops its answer, waits, and is
handled again, so waiting costs no memory. Only GETs have large answers, and they change nothing.
"""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from weakref import WeakValueDictionary

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from bridge.byte_budget import ByteBudget
from bridge.concurrency import race

LARGE_BYTES = 32 * 2**10  # the socket's own buffer takes a smaller one
AT_ONCE = 16
AT_ONCE_FOR_A_TOKEN = 4  # so that one reader's clients hold up no other reader
WRITE_SECONDS = 30.0
STALL_SECONDS = 1.0  # for which a client may read nothing while others wait for its turn
_SOCKET_BUFFER_BYTES = 256 * 2**10  # or the kernel would hold megabytes for each client


class Turns:
    """Clients take turns in order."""

    def __init__(self, at_once: int) -> None:
        self.waiting = 0
        self._free = asyncio.Semaphore(at_once)

    def are_taken(self) -> bool:
        return self._free.locked()

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        self.waiting += 1
        try:
            await self._free.acquire()
        finally:
            self.waiting -= 1
        try:
            yield
        finally:
            self._free.release()


async def write_in_time(request: web.Request, writing: Awaitable[None], *held: Turns) -> None:
    """The client loses its connection if it is late, or stalls while others wait for its turn."""

    async def write() -> None:
        with suppress(ConnectionError):
            await writing

    async def watch() -> None:
        deadline, before = time.monotonic() + WRITE_SECONDS, None
        while transport := request.transport:
            progress = request.writer.output_size, transport.get_write_buffer_size()
            stalls = progress == before and any(turns.waiting for turns in held)
            if stalls or time.monotonic() > deadline:
                transport.abort()
            before = progress
            await asyncio.sleep(min(STALL_SECONDS, WRITE_SECONDS))

    if connection := request.get_extra_info("socket"):
        with suppress(OSError):  # it has just been closed
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER_BYTES)
    await race(write(), watch())


class LargeAnswers:
    def __init__(self, budget: ByteBudget) -> None:
        self._budget = budget
        self._turns = Turns(AT_ONCE)
        self._by_token: WeakValueDictionary[str, Turns] = WeakValueDictionary()

    async def answer(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        first = await handler(request)
        if request.method != hdrs.METH_GET or first.prepared or _size(first) <= LARGE_BYTES:
            return first
        token = request.headers.get(hdrs.AUTHORIZATION, "").partition(" ")[2]
        own = self._by_token.setdefault(token, Turns(AT_ONCE_FOR_A_TOKEN))
        kept = None if own.are_taken() or self._turns.are_taken() else first
        del first
        async with own.take(), self._turns.take():
            if request.transport is None:
                return web.Response()  # the client has gone
            response = await handler(request) if kept is None else kept
            async with self._budget.reserve(2 * _size(response)):  # the transport has a copy
                await write_in_time(request, _send(request, response), own, self._turns)
        if isinstance(response, web.Response):
            response.body = None  # aiohttp keeps the response until the connection's next request
        return response


def _size(response: web.StreamResponse) -> int:
    return (response.content_length or 0) if isinstance(response, web.Response) else 0


async def _send(request: web.Request, response: web.StreamResponse) -> None:
    await response.prepare(request)
    await response.write_eof()
