"""The way to one broker. It obeys quotas, and replaces a connection before its SASL session ends.

A broker closes a connection on the first request after its session has ended. No request depends
on its connection, not even inside a transaction, so a new one can take over at any moment.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any

from aiokafka import errors

from bridge.store.kafka.connection import AnyRequest, Connection
from bridge.store.seam import StoreError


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

    async def send(self, request: AnyRequest) -> Any:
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
        return found if found and found.is_open and time.monotonic() < found.use_until else None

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
