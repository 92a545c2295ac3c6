"""Publishes what is learnt of a request, in one commit with the note that it was."""

import zlib
from collections.abc import Iterator, Mapping, Sequence

import msgspec
import orjson

from bridge.delivery.state import OUTBOX
from bridge.events import REQUEST_PREFIX, Event, endpoint_source, own_event
from bridge.log.append import Appender
from bridge.outlets.agent.state import REQUESTS, Outbox, Request
from bridge.task import Commit, Context

_ROOM_FOR_FIELDS = 4_096  # of an event, beside its replies


async def open_outbox(context: Context, topic: str) -> "ReplyPublisher":
    source = endpoint_source(context.id.name).encode()
    appender = await Appender.open(context.store, context.topics, context.id, source, topic)
    return ReplyPublisher(context, appender)


class ReplyPublisher:
    def __init__(self, context: Context, appender: Appender) -> None:
        self._context = context
        self._appender = appender
        self._outbox = Outbox(zlib.crc32(context.id.name.encode()))
        if stored := context.state.get(OUTBOX):
            self._outbox = msgspec.json.decode(stored, type=Outbox)
        self._outbox.partition %= appender.described.partitions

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
        size = largest = self._appender.largest_event
        for reply in replies:
            if size + len(reply) + 1 > largest - _ROOM_FOR_FIELDS:
                parts.append([])
                size = 0
            parts[-1].append(orjson.Fragment(reply))
            size += len(reply) + 1
        for number, part in enumerate(parts):
            yield self.event(
                request, "responded", {"revision": revision, "replies": part}, revision, number
            )

    def publish(self, request: Request, events: Sequence[Event], *, ended: bool) -> None:
        fit, too_large = self._appender.sort_out(events)
        records = self._appender.append(
            self._outbox, fit, too_large, feed=request.feed, account=request.account
        )
        state = {
            OUTBOX: msgspec.json.encode(self._outbox),
            REQUESTS + request.id: None if ended else msgspec.json.encode(request),
        }
        self._context.queue(Commit(records, state))
