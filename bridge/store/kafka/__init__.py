"""The store on Apache Kafka. aiokafka is imported on use, so that `plan` costs nothing."""

from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, asynccontextmanager

from bridge.config import KafkaConfig
from bridge.store.kafka.rules import Finding
from bridge.store.seam import Log, Store

__all__ = ["Finding", "diagnose", "open_log", "open_store"]


@asynccontextmanager
async def open_store(
    name: str, config: KafkaConfig, history: float | None = None
) -> AsyncIterator[Store]:
    """`history` is the retention, in seconds, of a history topic that it creates."""
    from bridge.store.kafka.store import KafkaStore

    async with aclosing(KafkaStore(name, config, history)) as store:
        yield store


@asynccontextmanager
async def open_log(name: str, config: KafkaConfig) -> AsyncIterator[Log]:
    async with open_store(name, config) as store:
        yield store.log


async def diagnose(
    name: str, config: KafkaConfig, event_topics: Iterable[str], history: float | None = None
) -> list[Finding]:
    """What a gateway would find on starting. Creates nothing and fences nobody."""
    from bridge.store.kafka.diagnosis import examine

    return await examine(name, config, event_topics, history)
