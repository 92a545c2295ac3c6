"""Connections, kept between requests. Callers bound how many requests run at once."""

import asyncio
import random
import ssl
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Mapping
from functools import cache, cached_property
from importlib.metadata import version
from math import inf
from typing import NamedTuple
from weakref import WeakValueDictionary

from pydantic import SecretStr
from yarl import URL

from bridge.config import Tls
from bridge.config.network import DIRECT
from bridge.descriptors import descriptor_limit
from bridge.http.connection import Connection
from bridge.http.destinations import Network, may_ask_proxy_for
from bridge.http.dialer import Dialer, Forbidden, proxy_headers, refused_by
from bridge.http.errors import ClosedIdle, Culprit, HttpError, NotSent
from bridge.http.proxies import host_of, proxy_for, proxy_name
from bridge.http.response import Response
from bridge.tls import TlsError, shared_context

IDLE_SECONDS = 50.0  # load balancers often drop a connection after 60
LONGEST_LIFE_SECONDS = 600.0  # so that a change in DNS or behind a load balancer is noticed
# An idle TLS connection takes about 45 KiB. A burst's many must not push out a quiet caller's one.
MOST_FIRST_IDLE = 1_024  # one for each caller of a pool
MOST_FURTHER_IDLE = 256
DIALS_AT_ONCE = 128  # to one server
RETRIED_DIAL_SECONDS = 0.9  # TCP tries again after a second
# A TLS connection keeps buffers as large as its largest transfer. Those of small ones do not count.
SMALL_BYTES = 16 * 1024
MOST_BUFFER_BYTES = 16 * 2**20
_LARGEST_READ_BUFFERS = 512 * 1024

Admit = Callable[[int | None], Awaitable[int]]
"""Waits for memory for a body, given its length if that is known. Returns the bytes it may have."""


class Access(NamedTuple):
    """How a server is reached. Only callers with equal settings share connections."""

    proxy: SecretStr | None = None
    tls: Tls | None = None
    destinations: tuple[Network, ...] | None = None  # for a customer's URL; see `may_dial`


def header_lines(headers: Mapping[str, str]) -> str:
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    if lines.count("\n") != len(headers) or lines.count("\r") != len(headers):
        raise ValueError("a header holds a line break")
    return lines


def common_headers(url: URL) -> dict[str, str]:
    """Those that every request has."""
    host = url.host_port_subcomponent or ""
    return {"Host": host, "User-Agent": _user_agent(), "Accept-Encoding": "identity"}


class IdleConnections(OrderedDict[Connection, None]):
    """The longest idle first."""

    def __init__(self, most: int) -> None:
        super().__init__()
        self.most = most


class Pools:
    """A replica's connections: a pool for each server, and the bounds that they share."""

    def __init__(self) -> None:
        self.closed = False
        self.first_idle = IdleConnections(min(MOST_FIRST_IDLE, descriptor_limit() // 8))
        self.further_idle = IdleConnections(min(MOST_FURTHER_IDLE, descriptor_limit() // 8))
        self._pools: WeakValueDictionary[tuple[URL, Access], Pool] = WeakValueDictionary()
        self._dialers: dict[tuple[str, tuple[Network, ...] | None], Dialer] = {}
        self._buffers: dict[Connection, int] = {}

    def of(self, url: URL, access: Access | None = None) -> "Pool":
        key = url.origin(), access or Access()
        pool = self._pools.get(key) or self._pools.setdefault(key, Pool(self, *key))
        pool.callers += 1
        return pool

    def dialer(self, scheme: str, allowed: tuple[Network, ...] | None) -> Dialer:
        if (scheme, allowed) not in self._dialers:
            self._dialers[scheme, allowed] = Dialer(scheme, allowed)
        return self._dialers[scheme, allowed]

    def count_buffers(self, connection: Connection, size: int) -> None:
        """Closes the connection if, with its grown buffers, all of them would be too large."""
        if size > self._buffers.get(connection, 0):
            self._buffers[connection] = size
            if sum(self._buffers.values()) > MOST_BUFFER_BYTES:
                connection.close()

    def forget(self, connection: Connection) -> None:
        self.first_idle.pop(connection, None)
        self.further_idle.pop(connection, None)
        self._buffers.pop(connection, None)

    async def aclose(self) -> None:
        self.closed = True
        for connection in [*self.first_idle, *self.further_idle]:
            connection.close()
        for dialer in self._dialers.values():
            await dialer.aclose()


class _Route(NamedTuple):
    proxy: URL | None
    relay: URL | None  # the proxy, if it reads and relays each request instead of tunnelling
    before_target: str
    after_target: str


class Pool:
    """The connections to one server."""

    def __init__(self, pools: Pools, origin: URL, access: Access) -> None:
        self.callers = 0  # that have asked for it, such as the feeds of many accounts
        self._pools = pools
        self.late_dials = 0  # a server whose listen queue is full ignores the first try
        self._quickest_dial = inf
        self._origin = origin
        self._access = access
        self._encrypted = origin.scheme == "https"
        self._now = asyncio.get_running_loop().time
        self._tls: ssl.SSLContext | None = None
        self._dials = asyncio.Semaphore(DIALS_AT_ONCE)
        # Each with the time at which it retires, and the replica's list that it is in.
        self._idle: dict[Connection, tuple[float, IdleConnections]] = {}

    def proxy_secrets(self) -> tuple[str, ...] | None:
        """None unless an answer may be the proxy's own, whose error page may echo them."""
        relay = self._route.relay
        return (relay.password or "", *proxy_headers(relay).values()) if relay else None

    async def request(
        self,
        target: str,
        headers: str,
        body: bytes | None,
        *,
        deadline: float,
        limit: int,
        body_seconds: float = inf,
        admit: Admit | None = None,
    ) -> Response:
        """A POST if there is a body, and else a GET. Raises `HttpError` or `TimeoutError`.

        `target` and `headers` go out as they are. Of the answer's body, it takes `limit` bytes, or
        more if `admit` allows, and waits `body_seconds` for them.
        """
        _, relay, before, after = self._route
        if body is None:
            request = f"GET {before}{target}{after}{headers}\r\n".encode()
        else:
            head = f"POST {before}{target}{after}{headers}Content-Length: {len(body)}\r\n\r\n"
            request = head.encode() + body
        may_have_arrived = False
        while True:
            if reused := bool(self._idle) and not may_have_arrived:
                connection, (retires_at, idle) = self._idle.popitem()
                del idle[connection]
            else:
                connection = await self._connect(deadline, may_have_arrived)
                retires_at = self._now() + LONGEST_LIFE_SECONDS * random.uniform(0.5, 1)
            try:
                await connection.ask(request, deadline, limit, body_seconds)
                if admit and connection.body_bytes > limit and connection.status < 300:
                    limit = await self._read_admitted(connection, admit, deadline)
                if relay and connection.status == 407:
                    raise refused_by(relay, 407)
                return connection.take_response(limit)
            except ClosedIdle:
                if not reused:
                    raise
                may_have_arrived = True
            finally:
                self._put_back(connection, retires_at, len(request))

    async def _read_admitted(self, connection: Connection, admit: Admit, deadline: float) -> int:
        length, left = connection.headers.get("Content-Length", ""), deadline - self._now()
        known = connection.body_bytes if connection.whole else None
        limit = await admit(int(length) if length.isdigit() else known)
        await connection.read_on(self._now() + left, limit)  # the wait was not the server's
        return limit

    def _put_back(self, connection: Connection, retires_at: float, sent: int) -> None:
        """A failure retires a connection, so that the next may reach a healthier server."""
        now, pools = self._now(), self._pools
        if self._encrypted and connection.reusable and sent + connection.received > SMALL_BYTES:
            pools.count_buffers(connection, sent + min(connection.received, _LARGEST_READ_BUFFERS))
        if not connection.reusable or connection.status >= 300 or now > retires_at or pools.closed:
            connection.close()
            return
        connection.expire_at(now + IDLE_SECONDS)
        idle = pools.first_idle if len(self._idle) < self.callers else pools.further_idle
        self._idle[connection], idle[connection] = (retires_at, idle), None
        if len(idle) > idle.most:
            next(iter(idle)).close()

    def _forget(self, connection: Connection) -> None:
        self._idle.pop(connection, None)
        self._pools.forget(connection)

    @cached_property
    def _route(self) -> _Route:
        origin, (setting, _, allowed) = self._origin, self._access
        if allowed is None:
            proxy = proxy_for(origin, setting)
        else:  # a customer's URL never takes a proxy from the environment
            proxy = proxy_for(origin, setting or SecretStr(DIRECT))
            if proxy and not may_ask_proxy_for(host_of(origin), origin.scheme, allowed):
                raise NotSent(str(Forbidden()), Culprit.DESTINATION)
        relay = None if self._encrypted else proxy
        lines = header_lines(common_headers(origin) | (proxy_headers(relay) if relay else {}))
        return _Route(proxy, relay, str(origin) if relay else "", f" HTTP/1.1\r\n{lines}")

    async def _connect(self, deadline: float, may_have_arrived: bool) -> Connection:
        try:
            return Connection(await self._dial(deadline), self._forget)
        except NotSent as error:
            if may_have_arrived:
                raise HttpError(str(error), error.culprit) from None
            raise

    def _note_dial(self, seconds: float) -> None:
        self._quickest_dial = min(self._quickest_dial, seconds)
        self.late_dials += seconds > self._quickest_dial + RETRIED_DIAL_SECONDS

    async def _dial(self, deadline: float) -> asyncio.Transport:
        proxy = self._route.proxy
        allowed = None if proxy else self._access.destinations
        dialer = self._pools.dialer(self._origin.scheme, allowed)
        try:
            async with asyncio.timeout_at(deadline), self._dials:
                if not self._tls and (self._encrypted or (proxy and proxy.scheme == "https")):
                    self._tls = await shared_context(self._access.tls or Tls())
                began = self._now()
                transport = await dialer.dial(self._origin, proxy, self._tls)
                self._note_dial(self._now() - began)
                return transport
        except TlsError as error:
            raise NotSent(f"TLS failed: {error}", Culprit.TLS) from None
        except TimeoutError:
            if proxy:
                late = f"{proxy_name(proxy)} made no connection in time"
                raise NotSent(late, Culprit.BEYOND_PROXY) from None
            late = "the server accepted no connection in time (is a proxy needed?)"
            raise NotSent(late) from None


@cache
def _user_agent() -> str:
    return f"threadpage-bridge/{version('threadpage-bridge')}"
