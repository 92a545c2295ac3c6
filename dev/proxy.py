"""A loopback proxy in front of one plaintext Kafka broker, which fails on command.

Clients stay behind it, because it puts its own port into the answers that name the broker.
"""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from enum import IntEnum

_HOST = "127.0.0.1"


class Api(IntEnum):
    PRODUCE = 0
    FETCH = 1
    LIST_OFFSETS = 2
    METADATA = 3
    FIND_COORDINATOR = 10
    API_VERSIONS = 18
    CREATE_TOPICS = 19
    INIT_PRODUCER_ID = 22
    ADD_PARTITIONS_TO_TXN = 24
    END_TXN = 26
    DESCRIBE_CONFIGS = 32


class Proxy:
    port: int

    def __init__(self, broker_port: int) -> None:
        self.requests: Counter[int] = Counter()  # that clients sent, by `Api`
        self.peers = [self]  # the proxies of all brokers, if the cluster has several
        self.rewrites: dict[int, Callable[[bytes], bytes]] = {}  # of answers, by `Api`
        self._broker_port = broker_port
        self._links: set[asyncio.Task[None]] = set()
        self._refusing = False
        self._stalled: set[int] | None = set()  # None: every kind
        self._doomed: Counter[int] = Counter()
        self._healed = asyncio.Event()

    @property
    def bootstrap(self) -> str:
        return f"{_HOST}:{self.port}"

    def cut(self) -> None:
        """Close every connection, and each new one until `heal`."""
        self._refusing = True
        for link in self._links:
            link.cancel()

    def stall(self, *kinds: Api) -> None:
        """Hold back requests of these kinds, or all. On `heal` they arrive, however late."""
        self._healed.clear()
        self._stalled = set(kinds) or None

    def drop_answer(self, kind: Api) -> None:
        """Let the broker act on one more such request, then close its connection unanswered."""
        self._doomed[kind] += 1

    def heal(self) -> None:
        self._refusing, self._stalled = False, set()
        self._doomed.clear()
        self._healed.set()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        link = asyncio.create_task(self._link(reader, writer), name="proxy-link")
        self._links.add(link)
        link.add_done_callback(self._links.discard)
        link.add_done_callback(lambda _: writer.transport.abort())

    async def _link(self, client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        """One request at a time, which is also how a broker serves a connection."""
        if self._refusing:
            return
        with suppress(OSError, asyncio.IncompleteReadError):
            broker, to_broker = await asyncio.open_connection(_HOST, self._broker_port)
            with closing(to_broker):
                while True:
                    request = await _frame(client)
                    kind = int.from_bytes(request[4:6])
                    self.requests[kind] += 1
                    if self._stalled is None or kind in self._stalled:
                        await self._healed.wait()
                    to_broker.write(request)
                    answer = await _frame(broker)
                    if self._doomed[kind]:
                        self._doomed[kind] -= 1
                        return
                    if kind in (Api.METADATA, Api.FIND_COORDINATOR):
                        for to in self.peers:
                            answer = answer.replace(_address(to._broker_port), _address(to.port))
                    if rewrite := self.rewrites.get(kind):
                        answer = rewrite(answer)
                    to_client.write(answer)
                    await to_client.drain()


@asynccontextmanager
async def open_proxy(broker: str) -> AsyncIterator[Proxy]:
    """`broker` is the address that the broker advertises, on 127.0.0.1."""
    host, _, port = broker.rpartition(":")
    if host != _HOST:
        raise ValueError(f"the proxy serves only a broker on {_HOST}, not {broker}")
    proxy = Proxy(int(port))
    async with await asyncio.start_server(proxy._accept, _HOST, 0) as server:
        proxy.port = server.sockets[0].getsockname()[1]
        try:
            yield proxy
        finally:
            proxy.cut()
            await asyncio.gather(*proxy._links, return_exceptions=True)


def _address(port: int) -> bytes:
    return _HOST.encode() + port.to_bytes(4)


async def _frame(stream: asyncio.StreamReader) -> bytes:
    size = await stream.readexactly(4)
    return size + await stream.readexactly(int.from_bytes(size))
