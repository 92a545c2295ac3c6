"""The one seam between the gateway and what keeps its data: Kafka, or an embedded SQLite file."""

from contextlib import AbstractAsyncContextManager

from bridge.config import Config
from bridge.store.seam import Log, Store

# Each store is imported on use, so that the embedded one never pays for aiokafka.


def open_store(config: Config) -> AbstractAsyncContextManager[Store]:
    """The configured store, to write. It reaches Kafka only when first used."""
    if config.kafka:
        from bridge.store.kafka import open_store as open_kafka

        return open_kafka(config.name, config.kafka, config.history)
    from bridge.store.sqlite import open_store as open_sqlite

    return open_sqlite(config.name, config.data_dir, config.retention)


def open_log(config: Config) -> AbstractAsyncContextManager[Log]:
    """The configured store, to read only. It creates nothing and disturbs no running gateway."""
    if config.kafka:
        from bridge.store.kafka import open_log as open_kafka

        return open_kafka(config.name, config.kafka)
    from bridge.store.sqlite import open_log as open_sqlite

    return open_sqlite(config.name, config.data_dir)
