"""One connection to a broker. Answers come in the order of their requests, each after its size."""

import asyncio
import math
import struct
from collections import deque
from io import BytesIO
from typing import Any, Protocol, cast

from aiokafka import errors
from aiokafka.protocol.admin import ApiVersionRequest
from aiokafka.protocol.api import Request

REQUEST_SECONDS = 10
_CLIENT_ID = b"threadpage-bridge"
_HEADER = struct.Struct(f">ihhih{len(_CLIENT_ID)}s")  # size, kind, version, number, client
_SIZE_BYTES = 4


class DirectRequest(Protocol):
    """A request that encodes itself. aiokafka's are general, and take several times the CPU."""

    @property
    def kind(self) -> int: ...

    @property
    def versions(self) -> range: ...

    def encode(self) -> bytes: ...

    def decode(self, answer: bytes, version: int) -> Any: ...


AnyRequest = Request[Any] | DirectRequest


class Connection(asyncio.Protocol):
    """Its calls raise aiokafka's errors, and `TimeoutError`."""

    _transport: asyncio.Transport

    def __init__(self, broker: str) -> None:
        self.is_open = False
        self.renew_at = self.use_until = math.inf  # as its SASL session demands
        self._broker = broker
        self._versions: dict[int, tuple[int, int]] = {}
        self._number = 0
        self._unanswered: deque[tuple[int, asyncio.Future[bytes]]] = deque()
        self._received: list[bytes] = []
        self._missing = _SIZE_BYTES  # before what was received can be looked at again
        self._retired = False

    async def learn_versions(self) -> None:
        answer = await self.ask(ApiVersionRequest())
        self._versions = {kind: (least, most) for kind, least, most in answer.api_versions}

    async def ask(self, request: AnyRequest) -> Any:
        if not isinstance(request, Request):
            least, most = self._versions.get(request.kind, (0, -1))
            if (version := min(most, request.versions[-1])) < max(least, request.versions[0]):
                raise errors.IncompatibleBrokerVersion(f"it lacks {type(request).__name__}")
            answer = await self._exchange(request.kind, version, request.encode())
            return request.decode(answer, version)
        try:
            built = request.prepare(self._versions)
        except NotImplementedError:
            raise errors.IncompatibleBrokerVersion(f"it lacks {type(request).__name__}") from None
        tags = b"\0" * built.SCHEMA.has_tagged_fields  # such a request's header has them too
        answer = await self._exchange(built.API_KEY, built.API_VERSION, tags + built.encode())
        built.parse_response_header(fields := BytesIO(answer))
        return built.RESPONSE_TYPE.decode(fields)

    def retire(self) -> None:
        """Close it once the requests under way have been answered."""
        self._retired = True
        if all(waiter.done() for _, waiter in self._unanswered):
            self.close()

    def close(self, cause: Exception | None = None) -> None:
        """At once: what has not been sent yet never will be."""
        if self.is_open:
            self.is_open = False
            self._transport.abort()
        while self._unanswered:
            if not (answer := self._unanswered.popleft()[1]).done():
                answer.set_exception(cause or self._closed())

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, self.is_open = cast(asyncio.Transport, transport), True

    def connection_lost(self, exc: Exception | None) -> None:
        self.close()

    def data_received(self, data: bytes) -> None:
        self._received.append(data)
        self._missing -= len(data)
        while self._missing <= 0 and self.is_open:
            data = b"".join(self._received)
            end = _SIZE_BYTES + int.from_bytes(data[:_SIZE_BYTES])
            if len(data) < end:
                self._received, self._missing = [data], end - len(data)
            else:
                self._received, self._missing = [data[end:]], _SIZE_BYTES - (len(data) - end)
                self._hand_over(data[_SIZE_BYTES:end])

    def _hand_over(self, answer: bytes) -> None:
        if not self._unanswered or self._unanswered[0][0] != int.from_bytes(answer[:4]):
            self.close(errors.KafkaConnectionError(f"{self._broker} does not answer as Kafka does"))
            return
        if not (waiter := self._unanswered.popleft()[1]).done():
            waiter.set_result(answer)

    async def _exchange(self, kind: int, version: int, body: bytes) -> bytes:
        """The answer, from the request's number on."""
        if not self.is_open:
            raise self._closed()
        self._number = number = (self._number + 1) % 2**31
        size = _HEADER.size - _SIZE_BYTES + len(body)
        header = _HEADER.pack(size, kind, version, number, len(_CLIENT_ID), _CLIENT_ID)
        loop = asyncio.get_running_loop()
        self._unanswered.append((number, answer := loop.create_future()))
        self._transport.write(header + body)
        timer = loop.call_later(REQUEST_SECONDS, self._time_out)
        try:
            return cast(bytes, await answer)
        finally:
            timer.cancel()
            if self._retired:
                self.retire()

    def _time_out(self) -> None:
        self.close(TimeoutError())

    def _closed(self) -> Exception:
        return errors.KafkaConnectionError(f"the connection to {self._broker} was closed")
