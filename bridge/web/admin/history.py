"""Looks into the log for an operator, in bounded time and memory."""

import asyncio
import heapq
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing

import msgspec

from bridge.events import Message, to_message
from bridge.filters import Filter
from bridge.runtime.plans import EndpointPlan
from bridge.store.scan import scan
from bridge.store.seam import Extent, Log, Partition
from bridge.web.admin.route import AdminRequest, Ask, Limit, Route

BODY_BYTES = 2_048
COUNT_SECONDS = 30.0
_OFFSETS_PER_EVENT = 3  # a commit's marker takes one too, and an aborted record may


class EventsQuery(Ask, frozen=True):
    limit: Limit = 20


class RecentEvent(msgspec.Struct, frozen=True):
    id: str
    type: str
    feed: str
    subject: str | None
    sequence: int
    time: float
    size: int
    body: str
    truncated: bool


class Events(msgspec.Struct, frozen=True):
    items: list[RecentEvent]


async def events(request: AdminRequest, ask: EventsQuery) -> Events:
    log, reach = request.services.store.log, ask.limit * _OFFSETS_PER_EVENT
    tails = {
        partition: Extent(max(first, end - reach), end)
        for topic in request.gateway.config.event_topics
        for partition, (first, end) in (await log.extents(topic)).items()
    }
    newest: list[RecentEvent] = []
    async with aclosing(_messages(log, tails)) as batches:
        async for batch in batches:
            found = [*newest, *map(_shortened, batch)]
            newest = heapq.nlargest(ask.limit, found, lambda each: (each.time, each.sequence))
    if not request.sees_contents:
        newest = [msgspec.structs.replace(each, body="") for each in newest]
    return Events(newest)


async def reaches(log: Log, topics: Iterable[str], since: float) -> bool:
    """False if retention may have taken events that were published after `since`."""
    for topic in topics:
        oldest, wanted = await log.offsets_at(topic, 0), await log.offsets_at(topic, since)
        for partition, extent in (await log.extents(topic)).items():
            if extent.first > 0 and wanted.get(partition) == oldest.get(partition):
                return False
    return True


async def count(log: Log, plan: EndpointPlan, since: float, until: float) -> tuple[int, bool]:
    """The endpoint's events in that span, and whether there was time to count them all."""
    spans: dict[Partition, Extent] = {}
    for topic in plan.sources.topics:
        starts, ends = await log.offsets_at(topic, since), await log.offsets_at(topic, until)
        spans |= {each: Extent(starts[each], ends[each]) for each in starts.keys() & ends.keys()}
    takes, total = Filter(plan.endpoint).takes, 0
    try:
        async with asyncio.timeout(COUNT_SECONDS), aclosing(_messages(log, spans)) as batches:
            async for batch in batches:
                total += sum(map(takes, batch))
    except TimeoutError:
        return total, False
    return total, True


async def _messages(log: Log, spans: Mapping[Partition, Extent]) -> AsyncGenerator[list[Message]]:
    async with aclosing(scan(log, spans)) as chunks:
        async for partition, entries, _ in chunks:
            inside = (each for each in entries if each.offset < spans[partition].end)
            found = (to_message(each.key, each.value, each.headers, each.time) for each in inside)
            yield [message for message in found if message]


def _shortened(message: Message) -> RecentEvent:
    return RecentEvent(
        id=message.id,
        type=message.type,
        feed=message.feed,
        subject=message.subject,
        sequence=int(message.sequence or 0),
        time=message.time,
        size=len(message.body),
        body=message.body[:BODY_BYTES].decode(errors="replace"),
        truncated=len(message.body) > BODY_BYTES,
    )


ROUTES = [Route("GET", "/events", "The newest events of the log, with bodies cut short", events)]
