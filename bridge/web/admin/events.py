"""Events in the log: a list from the newest, and one event by its ID."""

import base64
import time
from collections.abc import Iterator, Mapping, Sequence

import msgspec
from aiohttp import web

from bridge.log.search import Search, spans_since
from bridge.store.seam import Entry, Extent, Partition
from bridge.web.admin.finding import Criteria, Found, account_of_event, criteria_for, find
from bridge.web.admin.route import AdminRequest, Ask, Limit, Moment, Name, Route, Text

LISTED_BODY_BYTES = 2_048
LIST_SECONDS = 10.0  # then the page ends early, and its cursor goes on
_OFFSETS_PER_EVENT = 3  # a commit's marker takes one too, and an aborted record may
_NARROWED_STRETCH = 2_048


class EventQuery(Ask, frozen=True):
    feed: Name | None = None
    since: Moment = 0.0
    endpoint: Name | None = None


class EventsQuery(EventQuery, frozen=True):
    limit: Limit = 20
    cursor: str | None = None
    account: Name | None = None
    type: Text | None = None
    subject: Text | None = None


class EventView(msgspec.Struct, frozen=True):
    id: str
    type: str
    feed: str
    account: str | None
    subject: str | None
    sequence: int
    time: float
    topic: str
    partition: int
    offset: int
    size: int
    body: str | None  # None for a viewer
    truncated: bool


class Searched(msgspec.Struct, frozen=True):
    since: float | None
    until: float
    events: int
    complete: bool  # there is nothing older to search


class Events(msgspec.Struct, frozen=True):
    items: list[EventView]
    next_cursor: str | None
    searched: Searched


class EventDetails(msgspec.Struct, frozen=True):
    event: EventView


async def page(request: AdminRequest, ask: EventsQuery) -> Events:
    services, config, now = request.services, request.gateway.config, time.time()
    criteria = criteria_for(request, ask.endpoint, ask.feed)._replace(
        account=ask.account, type=ask.type, subject=ask.subject
    )

    def pick(partition: Partition, entries: Sequence[Entry]) -> Iterator[tuple[Entry, EventView]]:
        matches = list(criteria.matches(config, partition, entries))
        for entry, found in matches[-ask.limit :]:
            yield entry, _view(request, found, LISTED_BODY_BYTES)

    spans = await spans_since(services.store.log, criteria.topics(config), ask.since)
    stretch = ask.limit * _OFFSETS_PER_EVENT if criteria == Criteria() else _NARROWED_STRETCH
    search = Search(services.store.log, services.budget, _rest(spans, ask.cursor), pick, stretch)
    items = await search.newest(ask.limit, LIST_SECONDS)
    remaining = search.remaining()
    searched = Searched(search.reached(), now, search.records, complete=not remaining)
    return Events(items, _cursor(remaining) if remaining else None, searched)


async def show(request: AdminRequest, ask: EventQuery) -> EventDetails:
    found = await find(request, request.path["id"], Criteria(ask.feed), ask.since)
    return EventDetails(_view(request, found, None))


def _view(request: AdminRequest, found: Found, body_bytes: int | None) -> EventView:
    message = found.message
    body = message.body[:body_bytes]
    return EventView(
        id=message.id,
        type=message.type,
        feed=message.feed,
        account=account_of_event(message, request.gateway.config),
        subject=message.subject,
        sequence=int(message.sequence or 0),
        time=message.time,
        topic=found.partition.topic,
        partition=found.partition.number,
        offset=found.offset,
        size=len(message.body),
        body=body.decode(errors="replace") if request.sees_contents else None,
        truncated=len(body) < len(message.body),
    )


def _cursor(ends: Mapping[Partition, int]) -> str:
    by_topic: dict[str, dict[int, int]] = {}
    for (topic, number), end in ends.items():
        by_topic.setdefault(topic, {})[number] = end
    return base64.urlsafe_b64encode(msgspec.msgpack.encode(by_topic)).decode().rstrip("=")


def _rest(spans: Mapping[Partition, Extent], cursor: str | None) -> Mapping[Partition, Extent]:
    """What is left of the spans after the pages before."""
    if cursor is None:
        return spans
    try:
        packed = base64.urlsafe_b64decode(f"{cursor}==")
        ends = msgspec.msgpack.decode(packed, type=dict[str, dict[int, int]])
    except (ValueError, msgspec.DecodeError):
        raise web.HTTPBadRequest(text="cursor must be the next_cursor of an earlier page") from None
    return {
        partition: Extent(first, min(end, ends.get(partition.topic, {}).get(partition.number, 0)))
        for partition, (first, end) in spans.items()
    }


ROUTES = [
    Route("GET", "/events", "Events, newest first, with their bodies cut short", page),
    Route("GET", "/events/{id}", "One event, and what each endpoint did with it", show),
]
