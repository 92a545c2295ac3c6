"""The connection to one broker. It is replaced before its SASL session ends, and obeys quotas.

A broker closes a connection on the first request after its session has ended. No request depends
on its connection, not even inside a transaction, so a new one can take over at any moment.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection, OAuthAuthenticator
from aiokafka.protocol.admin import SaslAuthenticateRequest
from aiokafka.protocol.api import Request

from bridge.store.seam import StoreError

# Parts of a session's lifetime.
_RENEW_AFTER = 0.6
_USE_FOR = 0.85


class _Bearer(OAuthAuthenticator):
    async def step(self, payload: bytes | None) -> Any:
        """A broker rejects a token by a challenge (RFC 7628), which aiokafka takes for success."""
        if payload:
            raise errors.SaslAuthenticationFailed("the broker rejected the token")
        return await super().step(payload)


class Connection(AIOKafkaConnection):
    """Relies on the internals of aiokafka 0.15.0."""

    renew_at = use_until = math.inf
    _waiting = 0  # callers of `ask`
    _retired = False

    async def ask(self, request: Request[Any]) -> Any:
        self._waiting += 1
        try:
            return await super().send(request)
        except TimeoutError:
            self.close()
            raise
        except NotImplementedError as error:  # no version of the request suits both sides
            raise errors.IncompatibleBrokerVersion(str(error)) from None
        finally:
            self._waiting -= 1
            if self._retired:
                self.retire()

    def retire(self) -> None:
        """Close it once the requests under way have been answered."""
        self._retired = True
        if not self._waiting:
            self.close()

    def close(self, reason: Any = None, exc: Any = None) -> Any:
        if self._writer:
            self._writer.transport.abort()  # closing alone would still send what is buffered
        return super().close(reason, exc)

    def authenticator_oauth(self) -> OAuthAuthenticator:
        return _Bearer(sasl_oauth_token_provider=self._sasl_oauth_token_provider)

    async def send(self, request: Request[Any], expect_response: bool = True) -> Any:
        """aiokafka logs in through this, and ignores how long the session lasts."""
        sent = time.monotonic()
        answer = await self.ask(request)
        if isinstance(request, SaslAuthenticateRequest) and (
            seconds := getattr(answer, "session_lifetime_ms", 0) / 1000
        ):
            self.renew_at, self.use_until = sent + _RENEW_AFTER * seconds, sent + _USE_FOR * seconds
        return answer


class Link:
    """Sends requests to one broker, on a connection that it opens when it needs one."""

    def __init__(self, connect: Callable[[], Awaitable[Connection]]) -> None:
        self.throttled_until = 0.0  # by a quota. Until then, the broker would read no request
        self._connect = connect
        self._connecting = asyncio.Lock()
        self._connection: Connection | None = None
        self._retired: Connection | None = None
        self._renewal: asyncio.Task[None] | None = None

    @property
    def has_connected(self) -> bool:
        return self._connection is not None

    async def send(self, request: Request[Any]) -> Any:
        while (wait := self.throttled_until - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        connection = self._usable() or await self._reconnect()
        if time.monotonic() >= connection.renew_at:
            connection.renew_at = math.inf
            self._renewal = asyncio.create_task(self._renew(connection), name="kafka-renewal")
        answer = await connection.ask(request)
        if throttle_ms := getattr(answer, "throttle_time_ms", 0):
            self.throttled_until = time.monotonic() + throttle_ms / 1000
        return answer

    def close(self) -> None:
        """Requests under way fail. A later one connects again."""
        if self._renewal:
            self._renewal.cancel()
        for connection in filter(None, (self._connection, self._retired)):
            connection.close()
        self._connection = self._retired = None

    def _usable(self) -> Connection | None:
        found = self._connection
        return found if found and found.connected() and time.monotonic() < found.use_until else None

    async def _reconnect(self) -> Connection:
        async with self._connecting:
            return self._usable() or await self._replace()

    async def _renew(self, old: Connection) -> None:
        """In the background, so that a slow token endpoint delays no request."""
        try:
            async with self._connecting:
                if self._connection is old:
                    await self._replace()
        except (OSError, errors.KafkaError, StoreError):  # if it lasts, `_reconnect` raises it
            old.renew_at = (time.monotonic() + old.use_until) / 2

    async def _replace(self) -> Connection:
        new = await self._connect()
        self._retired, self._connection = self._connection, new
        if self._retired:
            self._retired.retire()
        return new
