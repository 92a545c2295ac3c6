"""What an operator does to Kafka behind the gateway's back, with a second client."""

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
    """Each change returns once the broker shows it. A name without a dot is one of a rig's own."""

    def __init__(self, server):
        self._server = server
        self.client = AdminClient({"bootstrap.servers": server.bootstrap})

    def topics(self):
        return self.client.list_topics(timeout=30).topics

    def settings(self, topic):
        [found] = _done(self.client.describe_configs([ConfigResource("topic", self._full(topic))]))
        return {name: entry.value for name, entry in found.items()}

    async def create(self, topic, settings=None, partitions=1, replicas=1):
        new = NewTopic(self._full(topic), partitions, replicas, config=settings or {})

        def created():
            try:
                return _done(self.client.create_topics([new]))
            except KafkaException as error:
                if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:  # still being deleted
                    raise

        await until(created)
        await self._has(topic, partitions)

    async def delete(self, topic):
        _done(self.client.delete_topics([self._full(topic)]))
        await self._has(topic, 0)

    async def grow(self, topic, partitions):
        _done(self.client.create_partitions([NewPartitions(self._full(topic), partitions)]))
        await self._has(topic, partitions)

    async def set(self, topic, key, value):
        entry = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", self._full(topic), incremental_configs=[entry])
        _done(self.client.incremental_alter_configs([resource]))
        await until(lambda: self.settings(topic)[key] == value)

    def expire(self, topic):
        """Drop every record, as retention would."""
        ends = [TopicPartition(self._full(topic), n, -1) for n in self._partitions(topic)]
        _done(self.client.delete_records(ends))

    async def _has(self, topic, partitions):
        await until(lambda: len(self._partitions(topic)) == partitions)

    def _partitions(self, topic):
        found = self.topics().get(self._full(topic))
        return found.partitions if found else {}

    def _full(self, topic):
        return topic if "." in topic else f"{self._server.name}.{topic}"


def _done(futures):
    return [future.result(30) for future in futures.values()]
