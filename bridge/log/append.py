"""The one way into the log: numbers a source's events, and sets aside those that cannot go in."""

import hashlib
import time
from collections.abc import Sequence
from typing import Protocol

from bridge.events import (
    ROOM_FOR_HEADERS,
    Event,
    EventRecords,
    Events,
    Message,
    Record,
    Unusable,
)
from bridge.log import dead_letters
from bridge.store.seam import Partition, Store, Topic
from bridge.topics import OwnTopics

Records = dict[Partition, Sequence[Record]]


class Numbering(Protocol):
    """Where a source's events go, and its last number. Commit it with the records."""

    partition: int
    sequence: int


class LetterWriter:
    """Builds the dead letters of one task."""

    def __init__(self, task: str, topic: str, described: Topic) -> None:
        self.partition = Partition(topic, 0)
        self._task = task
        self._max_record_bytes = described.max_record_bytes

    @classmethod
    async def open(cls, store: Store, topics: OwnTopics, task: object) -> "LetterWriter":
        return cls(str(task), topics.dead_letters, await store.topic(topics.dead_letters))

    def records(
        self,
        feed: str,
        event_id: str,
        reason: str,
        body: bytes,
        message: Message | None = None,
        attempts: Sequence[dead_letters.SpentAttempt] = (),
    ) -> list[Record]:
        """`message` and `attempts` are those of an event that an endpoint gave up on."""
        letter = dead_letters.Letter(
            task=self._task,
            feed=feed,
            event_id=event_id,
            reason=reason,
            time=time.time(),
            size=len(body),
            message=message.without_body() if message else None,
            attempts=tuple(attempts),
        )
        return dead_letters.to_records(letter, body, self._max_record_bytes)


class Appender:
    """Turns the events of one source into the records of a commit."""

    def __init__(self, source: bytes, topic: str, described: Topic, letters: LetterWriter) -> None:
        self.described = described  # replace it when the topic's settings have changed
        self._source = source
        self._topic = topic
        self._letters = letters

    @classmethod
    async def open(
        cls, store: Store, topics: OwnTopics, task: object, source: bytes, topic: str
    ) -> "Appender":
        letters = await LetterWriter.open(store, topics, task)
        return cls(source, topic, await store.topic(topic), letters)

    @property
    def largest_event(self) -> int:
        return self.described.max_record_bytes - ROOM_FOR_HEADERS

    def takes(self, events: Events) -> bool:
        return max(map(len, events.bodies), default=0) <= self.largest_event

    def sort_out(self, events: Sequence[Event]) -> tuple[Events, list[Unusable]]:
        """Those that the topic takes, and those that are too large for it."""
        events, largest = Events.of(events), self.largest_event
        if self.takes(events):
            return events, []
        reason = f"larger than the {largest} bytes that topic {self._topic} takes"
        too_large = [
            Unusable(reason, bytes(body), event_id)
            for event_id, body in zip(events.ids, events.bodies, strict=True)
            if len(body) > largest
        ]
        return events.where([len(body) <= largest for body in events.bodies]), too_large

    def append(
        self,
        numbering: Numbering,
        events: Events,
        unusable: Sequence[Unusable],
        *,
        feed: str,
        account: str | None,
    ) -> Records:
        """Number what `sort_out` let through, which advances `numbering`. The rest is dead."""
        records: Records = {}
        if events.ids:
            partition = Partition(self._topic, numbering.partition)
            records[partition] = EventRecords(events, self._source, numbering.sequence + 1, account)
            numbering.sequence += len(events.ids)
        if unusable:
            records[self._letters.partition] = [
                record
                for event in unusable
                for record in self._letters.records(feed, name_of(event), event.reason, event.body)
            ]
        return records


def name_of(event: Unusable) -> str:
    return event.id.decode() if event.id else f"sha256-{hashlib.sha256(event.body).hexdigest()}"
