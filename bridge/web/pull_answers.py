"""Writes readers' answers so that clients which never read them cannot fill the memory.

An answer must be taken within a deadline. Only a few large ones are under way at a time, and fewer
for each reader, so that one reader's clients hold up neither other readers nor the feeds.
"""

import asyncio
import socket
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from weakref import WeakKeyDictionary

from aiohttp import web

from bridge.byte_budget import ByteBudget
from bridge.concurrency import within
from bridge.outlets.pull import Busy, PullFeed

SMALL_BYTES = 32 * 1024  # such an answer needs no turn: the socket takes it at once
LARGE_AT_ONCE = 16
LARGE_AT_ONCE_OF_A_READER = 4
TURN_SECONDS = 10.0
WRITE_SECONDS = 20.0
_SOCKET_BUFFER_BYTES = 128 * 1024  # or the kernel would hold megabytes for each client


class AnswerWriter:
    def __init__(self, budget: ByteBudget) -> None:
        self._budget = budget
        self._turns = asyncio.Semaphore(LARGE_AT_ONCE)
        self._turns_of: WeakKeyDictionary[PullFeed, asyncio.Semaphore] = WeakKeyDictionary()

    def has_turn(self, feed: PullFeed) -> bool:
        """Whether `turn` would begin at once."""
        own = self._turns_of.get(feed)
        return not self._turns.locked() and not (own and own.locked())

    @asynccontextmanager
    async def turn(self, feed: PullFeed) -> AsyncIterator[None]:
        """To hold a large answer. Raises `Busy` if none comes in time."""
        own = self._turns_of.setdefault(feed, asyncio.Semaphore(LARGE_AT_ONCE_OF_A_READER))
        async with AsyncExitStack() as held:

            async def take() -> None:
                await held.enter_async_context(own)
                await held.enter_async_context(self._turns)

            if not await within(TURN_SECONDS, take()):
                raise Busy
            yield

    async def write_large(self, request: web.Request, response: web.Response) -> None:
        """Call it during a turn."""
        if request.transport and (connection := request.transport.get_extra_info("socket")):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _SOCKET_BUFFER_BYTES)
        # The transport keeps a copy of what it could not send.
        async with self._budget.reserve(2 * (response.content_length or 0)):
            await write(request, response)


async def write(request: web.Request, response: web.Response) -> None:
    """A client that does not take its answer loses its connection. Its cursor stays good."""
    try:
        async with asyncio.timeout(WRITE_SECONDS):
            await response.prepare(request)
            await response.write_eof()
    except (TimeoutError, ConnectionError):
        if request.transport:
            request.transport.abort()
    finally:
        response.body = None  # aiohttp keeps the response while the connection is idle
