"""An independent judge: it reads Kafka with another client, and shares no code with the gateway."""

import time
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

from dev.receiver import Arrival

PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Verdict:
    lost: int = 0
    doubled: int = 0
    out_of_order: int = 0
    unexpected: int = 0


def judge(sent: Sequence[str], received: Iterable[str]) -> Verdict:
    """Compare the IDs of one feed."""
    place = {event_id: number for number, event_id in enumerate(sent)}
    arrivals = list(received)
    firsts = dict.fromkeys(arrivals)
    places = [place[event_id] for event_id in firsts if event_id in place]
    return Verdict(
        lost=len(place) - len(places),
        doubled=len(arrivals) - len(firsts),
        out_of_order=sum(earlier > later for earlier, later in pairwise(places)),
        unexpected=len(firsts) - len(places),
    )


@dataclass(frozen=True)
class WebhookVerdict:
    lost: int = 0
    redelivered: int = 0
    out_of_order: int = 0  # first deliveries that came after a later event of their subject
    unexpected: int = 0

    @property
    def sound(self) -> bool:
        """Webhooks are delivered at least once, so a redelivery is no fault."""
        return not (self.lost or self.out_of_order or self.unexpected)


def judge_webhooks(sent: Sequence[str], arrivals: Iterable[Arrival]) -> WebhookVerdict:
    """Compare the IDs of one feed with what one endpoint answered with 2xx."""
    place = {event_id: number for number, event_id in enumerate(sent)}
    delivered: set[str] = set()
    newest: dict[str, int] = {}
    redelivered = out_of_order = 0
    for arrival in arrivals:
        if not 200 <= arrival.status < 300:
            continue
        if arrival.id in delivered:
            redelivered += 1
        elif arrival.subject and (number := place.get(arrival.id)) is not None:
            latest = newest[arrival.subject] = max(number, newest.get(arrival.subject, 0))
            out_of_order += number < latest
        delivered.add(arrival.id)
    lost, unexpected = len(place.keys() - delivered), len(delivered - place.keys())
    return WebhookVerdict(lost, redelivered, out_of_order, unexpected)


def committed(bootstrap: str, topic: str) -> Iterator[Message]:
    """What a `read_committed` consumer sees in the topic now."""
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": f"audit-{uuid.uuid4()}",
            "isolation.level": "read_committed",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 20,
            "fetch.queue.backoff.ms": 10,
            "log_level": 0,
        }
    )
    try:
        unread = set(consumer.list_topics(timeout=PATIENCE_SECONDS).topics[topic].partitions)
        consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unread])
        heard = time.monotonic()
        while unread:
            for message in consumer.consume(1_000, 0.05):
                heard = time.monotonic()
                if (error := message.error()) is None:
                    yield message
                elif error.code() == KafkaError._PARTITION_EOF:
                    unread.discard(message.partition())
            if time.monotonic() - heard > PATIENCE_SECONDS:
                raise TimeoutError(f"partitions {sorted(unread)} of {topic} do not end")
    finally:
        consumer.close()
