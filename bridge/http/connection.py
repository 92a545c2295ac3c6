"""One connection: it writes a prebuilt request, and aiohttp's parser reads the answer.

It relies on `BaseProtocol` and `HttpResponseParser`, which aiohttp does not document. So aiohttp's
minor version is pinned, and tests/test_http.py covers each use.
"""

import asyncio
import re
import ssl
from collections.abc import Callable, Mapping
from math import inf

from aiohttp import StreamReader
from aiohttp.base_protocol import BaseProtocol
from aiohttp.http import HttpProcessingError, HttpResponseParser

from bridge.http.errors import ClosedIdle, HttpError, explain
from bridge.http.response import Response
from bridge.http.tls_buffer import release_read_buffer

MAX_HEAD_BYTES = 64 * 1024

_SHORT_ANSWER_BYTES = 1_024
_NEVER_PAUSE = 2**30  # the parser's own flow control: bodies are taken from it as they come
_FINAL_STATUS = re.compile(rb"(?:\A|\n\r?\n)\s{0,8}HTTP/1\.\d +([2-5]\d\d)[ \r\n]")


class Connection(BaseProtocol):
    """It carries one request at a time, and is `reusable` only after a whole, clean answer."""

    def __init__(
        self, transport: asyncio.Transport, on_close: Callable[["Connection"], None]
    ) -> None:
        super().__init__(loop := asyncio.get_running_loop())
        parser = HttpResponseParser(
            self,
            loop,
            _NEVER_PAUSE,
            read_until_eof=True,
            auto_decompress=False,
            max_field_size=MAX_HEAD_BYTES,
            max_headers=1_000,
        )
        self._parser, self._feed = parser, parser.feed_data
        self.transport = self._socket = transport
        transport.set_protocol(self)
        if set_limits := getattr(transport, "set_read_buffer_limits", None):
            # While paused, TLS would read ahead, and uvloop drops that if the server then closes.
            set_limits(high=1, low=0)
        release_read_buffer(transport)
        self.reusable = self.closed = self.whole = self._keep_alive = False
        self.status = self.received = self.body_bytes = self._limit = 0
        self.headers: Mapping[str, str] = {}
        self._on_close = on_close
        self._start = b""  # of the answer, until its head is parsed
        self._body: StreamReader | None = None
        self._parts: list[bytes] = []
        self._last_answer: bytes | None = None  # the same bytes again need no parsing
        self._last_result = self.status, self._parts, self.body_bytes
        self._waiter: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._deadline = self._timer_at = self._body_seconds = inf

    def ask(
        self, request: bytes, deadline: float, limit: int, body_seconds: float
    ) -> asyncio.Future[None]:
        """Done when the answer has ended, or its body has passed `limit`. Fails if none came."""
        self.reusable = self.whole = False
        self.status = self.received = self.body_bytes = 0
        self._limit, self._body_seconds = limit, body_seconds
        self._waiter = waiter = self._loop.create_future()
        self.expire_at(deadline)
        if self._socket.is_closing():
            self.connection_lost(None)
        else:
            self._socket.write(request)
        return waiter

    async def read_on(self, deadline: float, limit: int) -> None:
        """Go on with a body that has passed its limit, up to a higher one."""
        if not (self.whole or self.closed or self.body_bytes > limit):
            self._limit, self._waiter = limit, self._loop.create_future()
            self.expire_at(deadline)
            self._socket.resume_reading()
            await self._waiter

    def take_response(self, limit: int) -> Response:
        parts, self._parts = self._parts, []
        whole = self.whole and self.body_bytes <= limit
        if whole and self._keep_alive and not self.closed:
            self.reusable = not self._socket.get_write_buffer_size()
        return Response(self.status, self.headers, b"".join(parts)[:limit], whole)

    def expire_at(self, deadline: float) -> None:
        """One timer serves many requests and the idle times between: most end long before it."""
        self._deadline = deadline
        if deadline < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer, self._timer_at = self._loop.call_at(deadline, self._on_timer), deadline

    def close(self) -> None:
        if not self.closed:
            self.reusable, self.closed = False, True
            self._parser = self._body = None  # they refer to this connection
            del self._feed
            if self._timer:
                self._timer.cancel()
            self._socket.abort()
            self._on_close(self)

    def data_received(self, data: bytes) -> None:
        is_first, self.received = not self.received, self.received + len(data)
        if self._waiter is None:
            self.close()  # nobody asked
        elif is_first and data == self._last_answer:  # most receivers repeat themselves
            self.status, self._parts, self.body_bytes = self._last_result
            self.whole = True
            self._wake()
        else:
            self._last_answer = None
            self._parse(data)
            if is_first and self.whole and self.received <= _SHORT_ANSWER_BYTES:
                self._last_answer = data
                self._last_result = self.status, self._parts, self.body_bytes

    def connection_lost(self, exc: BaseException | None) -> None:
        if self._body is not None and self._parser and exc is None:
            try:
                self._parser.feed_eof()  # some bodies end only with the connection
                self.whole = True
            except HttpProcessingError:
                pass
        kind = HttpError if self.received or isinstance(exc, ssl.SSLError) else ClosedIdle
        self._break_off(kind(*explain(exc)))

    def resume_reading(self, resume_parser: bool = True) -> None:
        """The parser calls this after each body, though it has paused nothing."""

    def _parse(self, data: bytes) -> None:
        try:
            messages = self._feed(data)[0]
        except HttpProcessingError:
            self._start += data
            self._break_off(HttpError("the answer is not valid HTTP"))
            return
        for head, body in messages:
            if self.status:
                self._keep_alive = False  # a second answer
            elif head.code >= 200:  # the real one follows a 1xx
                self.status, self.headers, self._body = head.code, head.headers, body
                self._keep_alive, self._start = not head.should_close, b""
        if self._body is not None:
            self._collect(self._body)
            return
        self._start += data
        if self.received > MAX_HEAD_BYTES:
            self._break_off(HttpError("the answer's headers are too long"))

    def _collect(self, body: StreamReader) -> None:
        if part := body.read_nowait():
            self._parts.append(part)
            self.body_bytes += len(part)
        if body.is_eof():
            self.whole, self._body = True, None
            self._wake()
        elif self.body_bytes > self._limit:
            self._socket.pause_reading()
            self._deadline = inf
            self._wake()
        elif self.received > MAX_HEAD_BYTES + 2 * self._limit:  # trailers could go on without end
            self._break_off(HttpError("the answer is too long"))
        else:
            self.expire_at(min(self._deadline, self._loop.time() + self._body_seconds))

    def _on_timer(self) -> None:
        self._timer, self._timer_at = None, inf
        if self._loop.time() < self._deadline - 0.005:
            self.expire_at(self._deadline)
        else:
            self._break_off(TimeoutError())

    def _break_off(self, error: Exception) -> None:
        """A status line that has come stands, whatever follows it."""
        if not self.status and (line := _FINAL_STATUS.search(self._start)):
            self.status, self.headers = int(line[1]), {}
        if not self.status and self._waiter and not self._waiter.done():
            self._waiter.set_exception(error)
        self._wake()
        self.close()

    def _wake(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter and not waiter.done():
            waiter.set_result(None)
