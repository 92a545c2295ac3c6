"""Keeps clients that connect and then stall from using up the process's sockets or memory.

A connection is *waiting* unless the gateway is working on a request that carried a token. A waiting
connection has a deadline, and the one that has waited longest is closed when there are too many.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import cast

from bridge.descriptors import descriptor_limit

HEADER_SECONDS = 10.0  # from connecting, or from the first byte of a further request
IDLE_SECONDS = 75.0  # between requests: longer than the usual proxy keeps a connection
MOST_CONNECTIONS = 16_384
WAITING_BYTES = 8 * 2**20  # of unfinished requests, on all connections together


def _connection_limit() -> int:
    """Half of the file descriptors stay free for polls, webhooks and the store."""
    return min(descriptor_limit() // 2, MOST_CONNECTIONS)


class Connections:
    def __init__(self, http_protocol: Callable[[], asyncio.Protocol]) -> None:
        self._http_protocol = http_protocol
        self._open: dict[asyncio.Transport, None] = {}
        self._deadlines: dict[asyncio.Transport, asyncio.TimerHandle] = {}  # longest waiting first
        self._received: dict[asyncio.Transport, int] = {}  # of the request that each has begun
        self._received_total = 0

    def protocol(self) -> asyncio.Protocol:
        return _Watched(self, self._http_protocol())

    @contextmanager
    def serving(self, transport: asyncio.Transport, *, protected: bool) -> Iterator[None]:
        """For as long as a request is handled. Unless `protected`, it still gives way to others."""
        self._stop_waiting(transport)
        if not protected:
            self._wait(transport, IDLE_SECONDS)
        try:
            yield
        finally:
            self._stop_waiting(transport)
            self._wait(transport, IDLE_SECONDS)

    def opened(self, transport: asyncio.Transport) -> None:
        self._open[transport] = None
        self._wait(transport, HEADER_SECONDS)
        if len(self._open) > _connection_limit():
            self._abort(next(iter(self._deadlines)))

    def received(self, transport: asyncio.Transport, size: int) -> None:
        if transport not in self._deadlines:
            return
        if transport not in self._received:
            self._stop_waiting(transport)
            self._wait(transport, HEADER_SECONDS)
        self._received[transport] = self._received.get(transport, 0) + size
        self._received_total += size
        while self._received_total > WAITING_BYTES:
            self._abort(next(iter(self._received)))

    def closed(self, transport: asyncio.Transport) -> None:
        self._stop_waiting(transport)
        self._open.pop(transport, None)

    def _wait(self, transport: asyncio.Transport, seconds: float) -> None:
        if transport in self._open:
            loop = asyncio.get_running_loop()
            self._deadlines[transport] = loop.call_later(seconds, self._abort, transport)

    def _stop_waiting(self, transport: asyncio.Transport) -> None:
        self._received_total -= self._received.pop(transport, 0)
        if deadline := self._deadlines.pop(transport, None):
            deadline.cancel()

    def _abort(self, transport: asyncio.Transport) -> None:
        self.closed(transport)
        transport.abort()


class _Watched(asyncio.Protocol):
    """Passes everything on to aiohttp's protocol, and tells `Connections`."""

    _transport: asyncio.Transport

    def __init__(self, connections: Connections, inner: asyncio.Protocol) -> None:
        self._connections = connections
        self._inner = inner

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._inner.connection_made(transport)
        self._connections.opened(self._transport)

    def data_received(self, data: bytes) -> None:
        self._connections.received(self._transport, len(data))
        self._inner.data_received(data)

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.closed(self._transport)
        self._inner.connection_lost(exc)

    def pause_writing(self) -> None:
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._inner.resume_writing()
