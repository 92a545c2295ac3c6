"""Shared by the tests of the Kafka store. A second client, confluent-kafka, plays the operator."""

import asyncio
from contextlib import aclosing

from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
)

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


async def until(condition, seconds=60):
    async with asyncio.timeout(seconds):
        while not condition():
            await asyncio.sleep(0.01)


class Operator:
    """Each change returns once the broker shows it."""

    def __init__(self, server):
        self.admin = AdminClient({"bootstrap.servers": server.bootstrap})

    def topics(self):
        return self.admin.list_topics(timeout=30).topics

    def settings(self, topic):
        (answer,) = self.admin.describe_configs([ConfigResource("topic", topic)]).values()
        return {name: entry.value for name, entry in answer.result().items()}

    async def create(self, topic, settings, partitions=1, replicas=1):
        new = NewTopic(topic, partitions, replicas, config=settings)
        self.admin.create_topics([new])[topic].result()
        await until(lambda: topic in self.topics())

    async def delete(self, topic):
        self.admin.delete_topics([topic])[topic].result()
        await until(lambda: topic not in self.topics())

    async def grow(self, topic, partitions):
        self.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        await until(lambda: len(self.topics()[topic].partitions) == partitions)

    async def set(self, topic, setting, value):
        entry = ConfigEntry(setting, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", topic, incremental_configs=[entry])
        self.admin.incremental_alter_configs([resource])[resource].result()
        await until(lambda: self.settings(topic)[setting] == value)
