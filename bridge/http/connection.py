"""One connection, one request at a time. It is used again only after a whole, clean answer."""

import asyncio
import os
import ssl
from typing import cast

import httptools
import msgspec

MAX_HEAD_BYTES = 64 * 1024


class HttpError(Exception):
    """No answer came. The message is a short cause, and quotes neither the URL nor the server."""


class NotSent(HttpError):
    """There was no connection, so the server saw nothing of the request."""


class ClosedIdle(HttpError):
    """The server closed the connection without a byte, as it may with one that was idle."""


class Response(msgspec.Struct, gc=False):
    status: int
    retry_after: str
    body: bytes
    whole: bool  # False if the body was too long, too slow or cut off


class Connection(asyncio.Protocol):
    """The `on_` methods are the parser's."""

    _transport: asyncio.Transport

    def __init__(self) -> None:
        self.reusable = False
        self.idle_since = 0.0
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._answer: asyncio.Future[Response] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._deadline = self._body_seconds = 0.0
        self._room = self._most = self._received = self._status = 0
        self._retry_after = b""
        self._parts: list[bytes] = []
        self._ends_with_close = True

    def ask(
        self, request: bytes, deadline: float, limit: int, body_seconds: float
    ) -> asyncio.Future[Response]:
        self.reusable = False
        self._answer = answer = self._loop.create_future()
        self._deadline, self._body_seconds, self._room = deadline, body_seconds, limit
        self._received = self._status = 0
        self._most = 2 * limit
        self._parts = []
        if self._transport.is_closing():
            self.connection_lost(None)
            return answer
        self._transport.write(request)
        # One timer serves many requests: most end long before their deadline.
        if self._timer is None or self._timer.when() > deadline:
            self._set_timer()
        return answer

    def close(self) -> None:
        self.reusable = False
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self._break_off(HttpError("the answer is not valid HTTP"))
        if self._answer is None:
            return
        # Chunks' framing and trailers count for nothing else, and could go on without end.
        if self._received > MAX_HEAD_BYTES + (self._most if self._status else 0):
            self._break_off(HttpError("the answer's headers are too long"))
        elif self._status and self._loop.time() + self._body_seconds < self._deadline:
            self._deadline = self._loop.time() + self._body_seconds
            self._set_timer()

    def connection_lost(self, error: Exception | None) -> None:
        if self._timer:
            self._timer.cancel()
        if self._status and self._ends_with_close and error is None:
            self._end(whole=True)
        kind = HttpError if self._received or isinstance(error, ssl.SSLError) else ClosedIdle
        self._break_off(kind(cause_of(error)))

    def on_message_begin(self) -> None:
        self._retry_after, self._ends_with_close = b"", True
        if self._answer is None:
            self.close()  # nobody asked

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name == b"retry-after":
            self._retry_after = value
        elif name in (b"content-length", b"transfer-encoding"):
            self._ends_with_close = False

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200:  # the real one follows a 1xx
            self._status = status

    def on_body(self, part: bytes) -> None:
        self._parts.append(part[: self._room])
        self._room -= len(part)
        if self._room < 0:
            self._end(whole=False)
            self.close()

    def on_message_complete(self) -> None:
        if self._status and self._answer:
            all_sent = not self._transport.get_write_buffer_size()
            self.reusable = all_sent and self._parser.should_keep_alive()
            self._end(whole=True)

    def _set_timer(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_at(self._deadline, self._ring)

    def _ring(self) -> None:
        self._timer = None
        if self._answer and self._loop.time() < self._deadline - 0.005:
            self._set_timer()
        elif self._answer:
            self._break_off(TimeoutError())

    def _break_off(self, error: Exception) -> None:
        """A status that has come stands, whatever happens to its body."""
        if self._status:
            self._end(whole=False)
        elif self._answer and not self._answer.done():
            self._answer.set_exception(error)
        self._answer = None
        self.close()

    def _end(self, *, whole: bool) -> None:
        answer, self._answer = self._answer, None
        if answer and not answer.done():
            retry_after = self._retry_after.decode("latin-1").strip()
            answer.set_result(Response(self._status, retry_after, b"".join(self._parts), whole))
        self._parts = []


def cause_of(error: Exception | None) -> str:
    match error:
        case ssl.SSLCertVerificationError():
            return f"the server's certificate is not trusted ({error.verify_message})"
        case ssl.SSLError():
            return f"TLS failed ({error.reason}); check the URL's scheme and the TLS settings"
        case OSError(errno=int(number)) if number > 0:
            return f"the connection failed ({os.strerror(number)})"
    return "the connection was closed without an answer"
