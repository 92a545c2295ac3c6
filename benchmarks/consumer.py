"""The one `read_committed` consumer whose sight of an event stops the clock, for every system."""

import time
import uuid
from collections.abc import Iterable

import click
from confluent_kafka import OFFSET_BEGINNING, Consumer, Message, TopicPartition

from benchmarks.records import PARTITIONS

PATIENCE_SECONDS = 420  # default Connect takes over after more than 300


class Watcher:
    def __init__(self, bootstrap: str, topics: Iterable[str]) -> None:
        self._consumer = Consumer(
            {
                "bootstrap.servers": bootstrap,
                "group.id": f"watch-{uuid.uuid4()}",
                "isolation.level": "read_committed",
                "enable.auto.commit": False,
                "log_level": 0,
            }
        )
        self._consumer.assign(
            [
                TopicPartition(each, n, OFFSET_BEGINNING)
                for each in topics
                for n in range(PARTITIONS)
            ]
        )

    def next(self) -> Message:
        """Returns the moment that there is a record."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            if (message := self._consumer.poll(1)) is not None and not message.error():
                return message
        raise click.ClickException(f"no event came within {PATIENCE_SECONDS} s")

    def close(self) -> None:
        self._consumer.close()
