"""Single requests to brokers, on connections made on demand. None creates a topic by itself."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from aiokafka import errors
from aiokafka.conn import collect_hosts

from bridge.store.kafka.connection import AnyRequest
from bridge.store.kafka.failures import RETRY_SECONDS, bounded, check, describe, is_transient
from bridge.store.kafka.link import Link
from bridge.store.kafka.security import Security
from bridge.store.kafka.workarounds import metadata_request
from bridge.store.seam import Partition, Unavailable

T = TypeVar("T")


class Address(NamedTuple):
    host: str
    port: int


class Placement(NamedTuple):
    leader: Address | None
    replicas: int


class Brokers:
    def __init__(self, bootstrap_servers: Sequence[str], security: Security) -> None:
        self.bootstrap_servers = bootstrap_servers
        self.security = security
        self._seeds = [Address(host, port) for host, port, _ in collect_hosts(bootstrap_servers)]
        self._known: list[Address] = []
        self._contact = self._seeds[0]
        self._links: dict[Address, Link] = {}

    def apart(self) -> "Brokers":
        """The same brokers on connections of their own, since a connection answers in order."""
        return Brokers(self.bootstrap_servers, self.security)

    def close(self) -> None:
        for link in self._links.values():
            link.close()

    def throttled_for(self) -> float:
        """For how many more seconds a quota makes requests to some broker wait."""
        until = max([link.throttled_until for link in self._links.values()], default=0.0)
        return max(0.0, until - time.monotonic())

    def send(self, address: Address, request: AnyRequest) -> Coroutine[Any, Any, Any]:
        """If a quota has throttled the connection to this broker, it waits for that first."""
        if address not in self._links:
            self._links[address] = Link(partial(self.security.connect, *address))
        return self._links[address].send(request)

    async def send_to_any(self, request: AnyRequest) -> Any:
        """Stays with one broker while it answers, so that metadata never goes back in time."""
        # The contact comes twice, since its connection may have died while it was idle.
        others = [a for a in dict.fromkeys(self._seeds + self._known) if a != self._contact]
        link = self._links.get(self._contact)
        again = [self._contact] if link and link.has_connected else []
        causes = {}
        for address in [self._contact, *others, *again]:
            self._contact = address
            try:
                return await self.send(address, request)
            except (OSError, errors.KafkaConnectionError) as error:
                causes[address] = f"{address.host}:{address.port}: {describe(error)}"
        raise Unavailable(
            f"no Kafka broker answers ({'; '.join(causes.values())}): check that Kafka runs, "
            "and kafka.bootstrap_servers, kafka.tls and kafka.sasl"
        )

    async def send_to_controller(self, request: AnyRequest) -> Any:
        answer = await self.send_to_any(metadata_request([]))
        for node, host, port, _ in answer.brokers:
            if node == answer.controller_id:
                return await self.send(Address(host, port), request)
        raise errors.NotControllerError

    async def count(self) -> int:
        """How many brokers are alive."""
        return len((await self.send_to_any(metadata_request([]))).brokers)

    async def size(self) -> int:
        """How many brokers there are at least. Kafka's own topics count those that are down."""
        size = await self.count()
        for topic in ("__transaction_state", "__consumer_offsets"):
            with suppress(errors.TopicAuthorizationFailedError):
                size = max(
                    size, *(each.replicas for each in (await self.placements(topic)).values()), 1
                )
        return size

    async def placements(self, topic: str) -> dict[Partition, Placement]:
        """Where a topic's partitions are. One that does not exist has none."""
        answer = await self.send_to_any(metadata_request([topic]))
        addresses = {node: Address(host, port) for node, host, port, _ in answer.brokers}
        self._known = list(addresses.values())
        [(code, _, _, partitions)] = answer.topics
        if code == errors.UnknownTopicOrPartitionError.errno:
            return {}
        check(code, topic)
        return {
            Partition(topic, number): Placement(addresses.get(leader), len(replicas))
            for _, number, leader, replicas, *_ in sorted(partitions, key=lambda row: row[1])
        }


async def persist(doing: str, attempt: Callable[[], Awaitable[T]]) -> T:
    """Repeat `attempt` while leaders move or a broker restarts, up to the deadline."""
    setback = None
    try:
        async with bounded(doing):
            while True:
                try:
                    return await attempt()
                except Exception as error:
                    if not is_transient(error):
                        raise
                    setback = error
                await asyncio.sleep(RETRY_SECONDS)
    except Unavailable as error:
        if setback and isinstance(error.__cause__, TimeoutError):
            raise Unavailable(f"cannot {doing} ({describe(setback)})") from setback
        raise


def by_leader(placements: Mapping[Partition, Placement]) -> dict[Address, list[Partition]]:
    led = defaultdict(list)
    for partition, placement in placements.items():
        if placement.leader is None:
            raise errors.LeaderNotAvailableError(f"{partition.topic}[{partition.number}]")
        led[placement.leader].append(partition)
    return led
