"""Finds events in the log for an operator."""

from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from bridge.commands import written_time
from bridge.config import Config
from bridge.events import Message, to_message
from bridge.log.search import Search, spans_since
from bridge.runtime.operations import NotFound
from bridge.store.seam import Entry, Partition
from bridge.web.admin.route import AdminRequest

FIND_SECONDS = 60.0
_FIRST_STRETCH = 4_096  # each fetch brings about as many, wanted or not


class Found(NamedTuple):
    message: Message
    partition: Partition
    offset: int


class Criteria(NamedTuple):
    """An event must meet all that are given."""

    feed: str | None = None
    account: str | None = None
    type: str | None = None  # a pattern, such as note.*
    subject: str | None = None
    takes: Callable[[Found], bool] | None = None

    def topics(self, config: Config) -> set[str]:
        feed = config.feeds.get(self.feed or "")
        return {feed.topic} if feed else config.event_topics

    def matches(
        self, config: Config, partition: Partition, entries: Sequence[Entry]
    ) -> Iterator[tuple[Entry, Found]]:
        for entry in self._candidates(entries):
            message = to_message(entry.key, entry.value, entry.headers, entry.time)
            if (
                message
                and self.feed in (None, message.feed)
                and self.account in (None, account_of_event(message, config))
                and (self.type is None or fnmatchcase(message.type, self.type))
                and self.subject in (None, message.subject)
            ):
                found = Found(message, partition, entry.offset)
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
    takes = request.filter_of(endpoint).takes
    return Criteria(feed, takes=lambda found: takes(found.message))


def account_of_event(message: Message, config: Config) -> str | None:
    feed = config.feeds.get(message.feed)
    return message.account or (feed.account if feed else None)


async def find(request: AdminRequest, event_id: str, criteria: Criteria, since: float) -> Found:
    """The newest event with this ID. Otherwise the error says which period was searched."""
    services, config, key = request.services, request.gateway.config, event_id.encode()

    def pick(partition: Partition, entries: Sequence[Entry]) -> Iterator[tuple[Entry, Found]]:
        return criteria.matches(config, partition, [each for each in entries if each.key == key])

    spans = await spans_since(services.store.log, criteria.topics(config), since)
    search = Search(services.store.log, services.budget, spans, pick, _FIRST_STRETCH)
    for found in await search.newest(1, FIND_SECONDS):
        return found
    start = search.reached() if search.remaining() else since or search.reached()
    period = f"published since {written_time(start)}" if start else "that were read"
    if search.remaining():
        why = f"The search stopped after {FIND_SECONDS:g} s: narrow it to one feed."
    else:
        why = "Older ones were not searched." if since else "The log holds no older ones."
    raise NotFound(
        f"No such event{' for that endpoint' if criteria.takes else ''} is among the "
        f"{search.records:,} {period}. {why}"
    )
