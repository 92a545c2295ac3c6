"""Finds events in the log for an operator."""

from collections.abc import Callable, Iterator, Sequence, Set
from fnmatch import fnmatchcase
from typing import NamedTuple

from bridge.commands import written_time
from bridge.config import Config
from bridge.delivery.fate import LoggedEvent
from bridge.events import CONTENT_PREFIX, Message
from bridge.filters import Filter
from bridge.log.follower import decoder_of
from bridge.log.history import record_of
from bridge.log.search import Search, spans_since
from bridge.runtime.operations import Conflict, NotFound
from bridge.store.seam import Entry, Partition
from bridge.web.admin.route import AdminRequest, Ask, Moment, Name

FIND_SECONDS = 60.0
FAILURES_SECONDS = 5.0
FAILURE_RECORDS = 5_000  # each has up to 20 attempts
_FIRST_STRETCH = 4_096  # each fetch brings about as many, wanted or not


class EventAtEndpoint(Ask, frozen=True):
    endpoint: Name
    feed: Name | None = None
    since: Moment = 0.0


class Criteria(NamedTuple):
    """An event must meet all that are given."""

    feed: str | None = None
    account: str | None = None
    type: str | None = None  # a pattern, such as note.*
    subject: str | None = None
    takes: Callable[[LoggedEvent], bool] | None = None
    among: Set[tuple[str, str]] | None = None  # by source and ID
    contents: bool = False  # whether the topic with the notes' text is searched too

    def topics(self, config: Config) -> set[str]:
        feed = config.feeds.get(self.feed or "")
        topics = {feed.topic} if feed else config.event_topics
        wants_contents = self.contents or (self.type or "").startswith(CONTENT_PREFIX)
        return topics | {config.own_topics.content} if wants_contents else topics

    def matches(
        self, config: Config, partition: Partition, entries: Sequence[Entry]
    ) -> Iterator[tuple[Entry, LoggedEvent]]:
        decode = decoder_of(partition.topic, config.own_topics)
        for entry in self._candidates(entries):
            message = decode(entry)
            if (
                message
                and self.feed in (None, message.feed)
                and self.account in (None, account_of_event(message, config))
                and (self.type is None or fnmatchcase(message.type, self.type))
                and self.subject in (None, message.subject)
                and (self.among is None or (message.source, message.id) in self.among)
            ):
                found = LoggedEvent(message, partition, entry.offset)
                if self.takes is None or self.takes(found):
                    yield entry, found

    def _candidates(self, entries: Sequence[Entry]) -> Sequence[Entry]:
        """A look at one header is several times as fast as making a `Message`."""
        if self.subject is None:
            return entries
        header = "ce_subject", self.subject.encode(errors="replace")
        return [entry for entry in entries if header in entry.headers]


def criteria_for(request: AdminRequest, endpoint: str | None, feed: str | None) -> Criteria:
    """With an endpoint, only the events that it takes."""
    if endpoint is None:
        return Criteria(feed)
    settings = request.settings_of(endpoint)
    takes, contents = Filter(settings).takes, bool(settings.content_types)
    return Criteria(feed, takes=lambda found: takes(found.message), contents=contents)


def account_of_event(message: Message, config: Config) -> str | None:
    feed = config.feeds.get(message.feed)
    return message.account or (feed.account if feed else None)


async def find(
    request: AdminRequest, event_id: str, criteria: Criteria, since: float
) -> LoggedEvent:
    """The newest event with this ID. Otherwise the error says which period was searched."""
    services, config, key = (
        request.services,
        request.gateway.config,
        event_id.encode(errors="replace"),
    )

    criteria = criteria._replace(contents=event_id.startswith("bridge_"))  # as the gateway's own do

    def pick(partition: Partition, entries: Sequence[Entry]) -> Iterator[tuple[Entry, LoggedEvent]]:
        if partition.topic == services.topics.content:  # its keys are those of notes
            same_id = [each for each in entries if ("ce_id", key) in each.headers]
        else:
            same_id = [each for each in entries if each.key == key]
        return criteria.matches(config, partition, same_id)

    spans = await spans_since(services.store.log, criteria.topics(config), since)
    search = Search(services.store.log, services.budget, spans, pick, _FIRST_STRETCH, key)
    for found in await search.newest(1, FIND_SECONDS):
        return found
    start = search.reached() if search.remaining() else since or search.reached()
    period = f"was published since {written_time(start)}" if start else "was found"
    if search.remaining():
        why = f"The search stopped after {FIND_SECONDS:g} s: narrow it to one feed."
    else:
        why = "Older ones were not searched." if since else "The log holds no older ones."
    taken = " that this endpoint takes" if criteria.takes else ""
    raise NotFound(f"No event with that ID{taken} {period}. {why}")


async def find_for_endpoint(request: AdminRequest, ask: EventAtEndpoint) -> LoggedEvent:
    criteria = criteria_for(request, ask.endpoint, ask.feed)
    return await find(request, request.path["id"], criteria, ask.since)


async def recent_failures(
    request: AdminRequest, endpoint: str | None, since: float
) -> set[tuple[str, str]]:
    """The source and ID of each event in the newest failed attempts that the history has."""
    services, key = request.services, endpoint.encode() if endpoint else None
    if why := why_no_history(request):
        raise Conflict(why)

    def pick(
        _: Partition, entries: Sequence[Entry]
    ) -> Iterator[tuple[Entry, set[tuple[str, str]]]]:
        for entry in entries:
            if key in (None, entry.key) and (attempts := record_of(entry).attempts):
                yield entry, {(a.source, a.event_id) for a in attempts if a.outcome != "delivered"}

    spans = await spans_since(services.store.log, [services.topics.history], since)
    search = Search(services.store.log, services.budget, spans, pick, _FIRST_STRETCH)
    return set[tuple[str, str]]().union(*await search.newest(FAILURE_RECORDS, FAILURES_SECONDS))


def why_no_history(request: AdminRequest) -> str | None:
    history = request.services.history
    if history.seconds is None:
        return "Attempts are not kept, because `history` is off. Set it to a time, such as 3d."
    return history.refusal
