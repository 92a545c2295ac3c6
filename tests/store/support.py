"""ReplicaServices by the tests of the stores."""

from contextlib import aclosing

from bridge.config import KafkaConfig
from bridge.events import Record
from bridge.store.scan import scan


def config_for(server, **settings):
    defaults = {"bootstrap_servers": server.bootstrap, "shards": 1, "partitions": 1}
    return KafkaConfig.model_validate(defaults | settings)


def records(*keys):
    return [Record(key, b"value") for key in keys]


async def entries_of(log, partition):
    extents = await log.extents(partition.topic)
    async with aclosing(scan(log, {partition: extents[partition]})) as chunks:
        return [entry async for chunk in chunks for entry in chunk.entries]


async def keys_of(log, partition):
    return [entry.key for entry in await entries_of(log, partition)]
