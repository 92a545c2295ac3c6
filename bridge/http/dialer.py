"""Opens connections with aiohttp's connector, which does DNS, proxy tunnels and TLS."""

import asyncio
import socket
import ssl
from base64 import b64encode
from typing import Any

import aiohttp
from aiohttp.abc import ResolveResult
from aiohttp.http import HttpProcessingError
from yarl import URL

from bridge.http.destinations import Network, may_dial
from bridge.http.errors import Culprit, NotSent, explain
from bridge.http.proxies import host_of, proxy_name

DNS_CACHE_SECONDS = 10
DNS_SECONDS = 8.0  # under a request's usual timeout, so that the error can name DNS

_NO_TIMEOUT = aiohttp.ClientTimeout()


class Forbidden(OSError):
    def __init__(self) -> None:
        super().__init__("a customer's URL may reach only public addresses, over https")


class Dialer:
    """With `allowed`, it dials only what `may_dial` permits for URLs of that scheme."""

    def __init__(self, scheme: str, allowed: tuple[Network, ...] | None) -> None:
        def make_socket(info: tuple[Any, ...]) -> socket.socket:
            family, kind, protocol, _, address = info
            if allowed is not None and not may_dial(address[0], scheme, allowed):
                raise Forbidden
            return socket.socket(family, kind, protocol)

        self._connector = aiohttp.TCPConnector(
            limit=0,
            ttl_dns_cache=DNS_CACHE_SECONDS,
            resolver=_Resolver(),
            socket_factory=make_socket,
        )

    async def dial(
        self, origin: URL, proxy: URL | None, tls: ssl.SSLContext | None
    ) -> asyncio.Transport:
        """Raises `NotSent`. The caller owns the transport, and must set its protocol at once."""
        request = aiohttp.ClientRequest(
            "GET",
            origin,
            loop=asyncio.get_running_loop(),
            ssl=tls or True,
            server_hostname=host_of(origin),
            proxy=proxy.origin() if proxy else None,
            proxy_headers=proxy_headers(proxy) if proxy else None,
        )
        try:
            connection = await self._connector.connect(request, [], _NO_TIMEOUT)
        except (aiohttp.ClientError, HttpProcessingError, OSError, UnicodeError) as error:
            raise _not_sent(error, proxy) from None
        transport = connection.transport
        if connection.protocol is not None:
            connection.protocol.transport = None  # or closing aiohttp's handle would close it
        connection.close()
        if transport is None or transport.is_closing():
            raise NotSent(*explain(None))
        return transport

    async def aclose(self) -> None:
        await self._connector.close()


def proxy_headers(proxy: URL) -> dict[str, str]:
    if proxy.user is None and proxy.password is None:
        return {}
    credentials = f"{proxy.user or ''}:{proxy.password or ''}".encode()
    return {"Proxy-Authorization": f"Basic {b64encode(credentials).decode()}"}


def refused_by(proxy: URL, status: int) -> NotSent:
    meaning = {
        403: "does not allow this host or port",
        407: "refused the credentials" if proxy_headers(proxy) else "asks for credentials",
    }.get(status, "could not connect to the server")
    culprit = Culprit.PROXY if status == 407 else Culprit.BEYOND_PROXY
    return NotSent(f"{proxy_name(proxy)} {meaning} ({status})", culprit)


class _Resolver(aiohttp.ThreadedResolver):
    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        try:
            async with asyncio.timeout(DNS_SECONDS):
                return await super().resolve(host, port, family)
        except TimeoutError:
            raise socket.gaierror(socket.EAI_AGAIN, "no answer") from None


def _not_sent(error: Exception, proxy: URL | None) -> NotSent:
    """aiohttp's own messages are never passed on: they quote URLs and the server's bytes."""
    cause = error.__cause__ if isinstance(error, aiohttp.ClientConnectorError) else error
    text, culprit = explain(cause)
    if isinstance(cause, Forbidden):
        return NotSent(str(cause), Culprit.DESTINATION)
    if isinstance(error, aiohttp.ClientHttpProxyError) and proxy:
        return refused_by(proxy, error.status)
    if culprit is not Culprit.MACHINE and isinstance(
        error, aiohttp.ClientConnectorDNSError | aiohttp.InvalidURL | UnicodeError
    ):
        passing = getattr(cause, "errno", None) == socket.EAI_AGAIN
        text = "DNS did not answer" if passing else "DNS does not know the host name"
        culprit = Culprit.DNS
    if proxy is None or culprit is Culprit.MACHINE:
        return NotSent(text, culprit)
    about_proxy = (proxy.raw_host, proxy.port) == (
        getattr(error, "host", None),
        getattr(error, "port", None),
    )
    if culprit is Culprit.TLS and not about_proxy:
        return NotSent(f"{text}, through {proxy_name(proxy)}", culprit)
    return NotSent(f"{proxy_name(proxy)} failed: {text}", Culprit.PROXY)
