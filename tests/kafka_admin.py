"""What an operator does to Kafka behind the gateway's back."""

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
)

from tests.harness import until


class Admin:
    def __init__(self, rig):
        self._name = rig.name
        self._client = AdminClient({"bootstrap.servers": rig.bootstrap})

    async def create(self, suffix, partitions=1, settings=None):
        topic = NewTopic(self._topic(suffix), partitions, 1, config=settings or {})

        def created():
            try:
                return _done(self._client.create_topics([topic]))
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:  # still being deleted
                    raise

        await until(created)
        await self._has(suffix, partitions)

    async def delete(self, suffix):
        _done(self._client.delete_topics([self._topic(suffix)]))
        await self._has(suffix, 0)

    async def grow(self, suffix, partitions):
        _done(self._client.create_partitions([NewPartitions(self._topic(suffix), partitions)]))
        await self._has(suffix, partitions)

    async def set(self, suffix, key, value):
        entry = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", self._topic(suffix), incremental_configs=[entry])
        _done(self._client.incremental_alter_configs([resource]))
        asked = ConfigResource("topic", self._topic(suffix))
        await until(lambda: _done(self._client.describe_configs([asked]))[0][key].value == value)

    def expire(self, suffix):
        """Drop every record, as retention would."""
        partitions = [TopicPartition(self._topic(suffix), n, -1) for n in self._partitions(suffix)]
        _done(self._client.delete_records(partitions))

    async def _has(self, suffix, partitions):
        await until(lambda: len(self._partitions(suffix)) == partitions)

    def _partitions(self, suffix):
        topic = self._client.list_topics(timeout=30).topics.get(self._topic(suffix))
        return topic.partitions if topic else {}

    def _topic(self, suffix):
        return f"{self._name}.{suffix}"


def _done(futures):
    return [future.result(30) for future in futures.values()]
