"""Publishes what is learnt of a request, in one commit with the note that it was."""

import time
import zlib
from collections.abc import Iterator, Mapping, Sequence

import msgspec
import orjson

from bridge.delivery.state import OUTBOX
from bridge.events import (
    REQUEST_PREFIX,
    ROOM_FOR_HEADERS,
    Event,
    Record,
    endpoint_source,
    own_event,
    to_records,
)
from bridge.log import dead_letters
from bridge.outlets.agent.state import REQUESTS, Outbox, Request
from bridge.store.seam import Partition, Topic
from bridge.task import Commit, Context

_ROOM_FOR_FIELDS = 4_096  # of an event, beside its replies


async def open_outbox(context: Context, topic: str) -> "ReplyPublisher":
    events, letters = (
        await context.store.topic(topic),
        await context.store.topic(context.topics.dead_letters),
    )
    return ReplyPublisher(context, topic, events, letters)


class ReplyPublisher:
    def __init__(self, context: Context, topic: str, events: Topic, letters: Topic) -> None:
        self._context = context
        self._topic = topic
        self._largest = events.max_record_bytes - ROOM_FOR_HEADERS
        self._letters = letters
        self._outbox = Outbox(zlib.crc32(context.id.name.encode()))
        if stored := context.state.get(OUTBOX):
            self._outbox = msgspec.json.decode(stored, type=Outbox)
        self._outbox.partition %= events.partitions

    def event(
        self, request: Request, what: str, data: Mapping[str, object], *identity: object
    ) -> Event:
        about = {
            "endpoint": self._context.id.name,
            "request_id": request.id,
            "event_id": request.event_id,
            "feed": request.feed,
        }
        event = own_event(REQUEST_PREFIX + what, {**about, **data}, request.id, *identity)
        return msgspec.structs.replace(event, subject=request.id.encode())

    def responded(
        self, request: Request, revision: int, replies: Sequence[bytes]
    ) -> Iterator[Event]:
        """One event, or more if the replies do not fit in a record."""
        parts: list[list[orjson.Fragment]] = []
        size = self._largest
        for reply in replies:
            if size + len(reply) + 1 > self._largest - _ROOM_FOR_FIELDS:
                parts.append([])
                size = 0
            parts[-1].append(orjson.Fragment(reply))
            size += len(reply) + 1
        for number, part in enumerate(parts):
            yield self.event(
                request, "responded", {"revision": revision, "replies": part}, revision, number
            )

    def publish(self, request: Request, events: Sequence[Event], *, ended: bool) -> None:
        context, outbox = self._context, self._outbox
        fit = [event for event in events if len(event.body) <= self._largest]
        records = to_records(fit, endpoint_source(context.id.name).encode(), outbox.sequence + 1)
        outbox.sequence += len(fit)
        commit = Commit(
            {Partition(self._topic, outbox.partition): records} if fit else {},
            {
                OUTBOX: msgspec.json.encode(outbox),
                REQUESTS + request.id: None if ended else msgspec.json.encode(request),
            },
        )
        too_large = [event for event in events if len(event.body) > self._largest]
        if too_large:
            commit.records[context.letters.partition] = [
                record for event in too_large for record in self._letter(request, event)
            ]
        context.queue(commit)

    def _letter(self, request: Request, event: Event) -> list[Record]:
        reason = f"a reply is too large for topic {self._topic}"
        letter = dead_letters.Letter(
            str(self._context.id),
            request.feed,
            event.id.decode(),
            reason,
            time.time(),
            len(event.body),
        )
        return dead_letters.to_records(letter, event.body, self._letters.max_record_bytes)
