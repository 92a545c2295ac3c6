"""Events in the log: a list from the newest, and one event by its ID."""

import base64
import time
from collections.abc import Iterator, Mapping, Sequence

import msgspec
from aiohttp import web

from bridge import commands
from bridge.commands import TaskId
from bridge.delivery.fate import Fate, LoggedEvent
from bridge.events import Message
from bridge.log.follower import origin_of
from bridge.log.search import Search, spans_since
from bridge.runtime.accounts import account_in_name
from bridge.runtime.fates import fates_of
from bridge.runtime.operations import Receipt, ensure_known
from bridge.runtime.plans import EndpointPlan
from bridge.store.seam import Entry, Extent, Partition
from bridge.web.admin.finding import (
    Criteria,
    EventAtEndpoint,
    account_of_event,
    criteria_for,
    find,
    find_for_endpoint,
    recent_failures,
    why_no_history,
)
from bridge.web.admin.route import AdminRequest, Ask, Limit, Moment, Name, Route, Text

LISTED_BODY_BYTES = 2_048
ENDPOINTS_SHOWN = 50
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
    failed: bool = False  # only those with a failed attempt, at `endpoint` if that is given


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
    deliveries: list[Fate]
    more_endpoints: int  # that are not shown: ask for one by `endpoint`
    history_off: str | None  # why attempts are missing, and the remedy


async def page(request: AdminRequest, ask: EventsQuery) -> Events:
    services, config, now = request.services, request.gateway.config, time.time()
    criteria = criteria_for(request, ask.endpoint, ask.feed)._replace(
        account=ask.account, type=ask.type, subject=ask.subject
    )
    limit = ask.limit
    if ask.failed:
        failures = await recent_failures(request, ask.endpoint, ask.since)
        criteria = criteria._replace(among=failures, contents=criteria.contents or not ask.endpoint)
        limit = min(limit, len(failures))

    def pick(partition: Partition, entries: Sequence[Entry]) -> Iterator[tuple[Entry, EventView]]:
        matches = list(criteria.matches(config, partition, entries))
        for entry, found in matches[-ask.limit :]:
            yield entry, _view(request, found, LISTED_BODY_BYTES)

    since = ask.since
    if ask.account in config.customers:  # what came before was an earlier customer's
        since = max(since, await services.rename_guard.erased_at(ask.account or ""))
    spans = await spans_since(services.store.log, criteria.topics(config), since)
    stretch = ask.limit * _OFFSETS_PER_EVENT if criteria == Criteria() else _NARROWED_STRETCH
    search = Search(services.store.log, services.budget, _rest(spans, ask.cursor), pick, stretch)
    items = await search.newest(limit, LIST_SECONDS)
    has_all_failures = criteria.among is not None and len(items) == len(criteria.among)
    remaining = {} if has_all_failures else search.remaining()
    if not (items or ask.cursor):
        request.ensure_account(ask.account)
        ensure_known("feed", ask.feed, config.feeds)
    searched = Searched(search.reached(), now, search.records, complete=not remaining)
    return Events(items, _cursor(remaining) if remaining else None, searched)


async def show(request: AdminRequest, ask: EventQuery) -> EventDetails:
    if ask.endpoint:
        request.settings_of(ask.endpoint)  # a mistyped name is refused before the search
    found = await find(request, request.path["id"], Criteria(ask.feed), ask.since)
    plans = _endpoints_for(request, found.message, ask.endpoint)
    fates = await fates_of(request.services, dict(plans[:ENDPOINTS_SHOWN]), found)
    view, more = _view(request, found, None), len(plans) - len(fates)
    return EventDetails(view, fates, more, why_no_history(request))


def _endpoints_for(
    request: AdminRequest, message: Message, named: str | None
) -> list[tuple[TaskId, EndpointPlan]]:
    """Those that take its feed come first. Other accounts' own endpoints are left out."""
    config, feed = request.gateway.config, origin_of(message)
    accounts = None, account_of_event(message, config)
    plans = [
        (task, plan)
        for task, plan in request.gateway.plans.items()
        if isinstance(plan, EndpointPlan)
        and (task.name == named if named else account_in_name(task) in accounts)
    ]
    return sorted(plans, key=lambda each: feed not in (each[1].endpoint.feeds or [feed]))


async def resend(request: AdminRequest, ask: EventAtEndpoint) -> Receipt:
    message, partition, offset = await find_for_endpoint(request, ask)
    action = commands.Resend(*partition, offset, message.id)
    return await request.operations.command(TaskId("endpoint", ask.endpoint), action)


def _view(request: AdminRequest, found: LoggedEvent, body_bytes: int | None) -> EventView:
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
    Route("POST", "/events/{id}/resend", "Send one event to an endpoint again", resend),
]
