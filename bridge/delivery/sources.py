"""Which of the log's events are an endpoint's, and from when."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field

from bridge.config import EndpointSettings
from bridge.delivery.state import ALL_FEEDS, EndpointState
from bridge.events import Message
from bridge.filters import Filter
from bridge.log.follower import Logged, origin_of


@dataclass(frozen=True)
class Sources:
    """What the configuration's feeds mean for one endpoint."""

    topics: frozenset[str]
    further_topics: frozenset[str]  # of those, the ones that it reads for more than its feeds
    named_at: float = field(compare=False)  # when this replica first saw the endpoint: its "now"
    edited_at: float = field(compare=False)  # and when it first saw these feeds and further topics


class Selector:
    """An endpoint's filter, with the moments from which it applies."""

    def __init__(
        self, endpoint: EndpointSettings, state: EndpointState, is_configured: Callable[[str], bool]
    ) -> None:
        self._state = state
        self._is_configured = is_configured
        self.customer = endpoint.customer
        self.filter = Filter(endpoint, self._is_former)

    @property
    def feeds(self) -> Set[str] | None:
        """Those that it lists or has listed. None means all."""
        return frozenset(self._state.feeds) or None

    def select(self, events: Sequence[Logged]) -> list[Logged]:
        broken_rule = self.filter.broken_rule
        selected = [event for event in events if not broken_rule(event[1])]
        if self._state.added or self._state.floor:
            return [event for event in selected if not self.is_too_early(event[1])]
        return selected

    def is_too_early(self, message: Message) -> bool:
        """Whether it was published before its feed was added to the endpoint, or was erased."""
        added = self._state.added
        moment = max(self._state.floor, added.get(origin_of(message), added.get(ALL_FEEDS, 0.0)))
        return message.time < moment - 0.001  # Kafka rounds its times down

    def _is_former(self, feed: str) -> bool:
        return feed in self._state.feeds and not self._is_configured(feed)


def note_edits(
    state: EndpointState,
    endpoint: EndpointSettings,
    sources: Sources,
    is_configured: Callable[[str], bool],
    *,
    is_new: bool,
) -> None:
    """Bring the state in line with the settings. What an edit adds counts from that edit."""
    listed, before, added = endpoint.feeds or (), state.feeds, state.added
    if before and not listed:
        state.added = {feed: added.get(feed, 0.0) for feed in before}
        state.added[ALL_FEEDS] = sources.edited_at
    elif listed:
        former = [feed for feed in before if feed not in listed and not is_configured(feed)]
        unknown = sources.edited_at if before else added.get(ALL_FEEDS, 0.0)
        since = {feed: added.get(feed, 0.0 if feed in before else unknown) for feed in listed}
        since |= {feed: added.get(feed, 0.0) for feed in former}
        state.added = {feed: moment for feed, moment in since.items() if moment}
        listed = (*listed, *former)
    state.feeds = listed
    known = {position.partition.topic for position in state.positions}
    for topic in sources.further_topics - known:
        state.topics_since.setdefault(topic, state.since if is_new else sources.edited_at)
