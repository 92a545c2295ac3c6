"""Connections to one server, kept between requests. Its callers bound how many run at once."""

import asyncio
import socket
import ssl
from collections import deque
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from math import inf

import aiohappyeyeballs
from yarl import URL

from bridge.http.connection import ClosedIdle, Connection, HttpError, NotSent, Response, cause_of

IDLE_SECONDS = 15.0  # after which a firewall may have dropped a connection without a word


def header_lines(headers: Mapping[str, str]) -> str:
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    if lines.count("\n") != len(headers) or lines.count("\r") != len(headers):
        raise ValueError("a header holds a line break")
    return lines


class Pool:
    def __init__(self, url: URL, tls: ssl.SSLContext | None = None) -> None:
        self._host, self._port = url.raw_host, url.port
        self._tls = (tls or _default_tls()) if url.scheme == "https" else None
        self._common = header_lines(
            {
                "Host": url.host_port_subcomponent or "",
                "User-Agent": _user_agent(),
                "Accept-Encoding": "identity",
            }
        )
        self._loop = asyncio.get_running_loop()
        self._closed = False
        self._idle: deque[Connection] = deque()

    async def request(
        self,
        target: str,
        headers: str,
        body: bytes | None,
        *,
        deadline: float,
        limit: int,
        body_seconds: float = inf,
    ) -> Response:
        """A POST if there is a body, and else a GET. Raises `HttpError` or `TimeoutError`.

        `target` and `headers` go out as they are. Of the answer's body, it takes `limit` bytes, and
        waits `body_seconds` for them.
        """
        method, length = (
            ("GET", "") if body is None else ("POST", f"Content-Length: {len(body)}\r\n")
        )
        head = f"{method} {target} HTTP/1.1\r\n{self._common}{headers}{length}\r\n"
        request = head.encode() + (body or b"")
        if connection := self._take_idle():
            try:
                return await connection.ask(request, deadline, limit, body_seconds)
            except ClosedIdle:
                pass
            finally:
                self._put_back(connection)
        try:
            connection = await self._connect(deadline)
        except NotSent as error:
            if connection:  # on which it may have arrived
                raise HttpError(str(error)) from None
            raise
        try:
            return await connection.ask(request, deadline, limit, body_seconds)
        finally:
            self._put_back(connection)

    def close(self) -> None:
        self._closed = True
        while self._idle:
            self._idle.pop().close()

    def _take_idle(self) -> Connection | None:
        idle, stale = self._idle, self._loop.time() - IDLE_SECONDS
        while idle and idle[0].idle_since < stale:
            idle.popleft().close()
        while idle:
            if (connection := idle.pop()).reusable:
                return connection
        return None

    def _put_back(self, connection: Connection) -> None:
        if connection.reusable and not self._closed:
            connection.idle_since = self._loop.time()
            self._idle.append(connection)
        else:
            connection.close()

    async def _connect(self, deadline: float) -> Connection:
        async with asyncio.timeout_at(deadline):
            try:
                addresses = await self._loop.getaddrinfo(
                    self._host, self._port, type=socket.SOCK_STREAM
                )
            except (OSError, UnicodeError):
                raise NotSent("the host name was not found") from None
            try:
                sock = await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=0.25)
                name = self._host if self._tls else None
                _, connection = await self._loop.create_connection(
                    Connection, sock=sock, ssl=self._tls, server_hostname=name
                )
            except OSError as error:
                raise NotSent(cause_of(error)) from None
        return connection


class Pools:
    """One pool for each server."""

    def __init__(self) -> None:
        self._pools: dict[URL, Pool] = {}

    def of(self, url: URL) -> Pool:
        if (origin := url.origin()) not in self._pools:
            self._pools[origin] = Pool(origin)
        return self._pools[origin]

    async def aclose(self) -> None:
        for pool in self._pools.values():
            pool.close()


_default_tls = cache(ssl.create_default_context)


@cache
def _user_agent() -> str:
    return f"threadpage-bridge/{version('threadpage-bridge')}"
