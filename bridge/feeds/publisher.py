"""A feed's commits. Events, their IDs and the cursor that follows them are always one commit."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from functools import partial

import msgspec

from bridge.config import Feed
from bridge.events import GAP, Event, Events, Unusable, own_event, source_of
from bridge.feeds.placement import place
from bridge.feeds.repeats import Repeats
from bridge.feeds.state import KEY, FeedState, GapReason, claims_of
from bridge.log.append import Appender, name_of
from bridge.task import CLAIMS, Commit, Context

_NO_EVENTS = Events.of([])


class Publisher:
    """Whoever changes `state` calls a method here before the next `await`."""

    def __init__(self, context: Context, feed: Feed, state: FeedState, appender: Appender) -> None:
        self.state = state
        self.stored_cursor_time = state.current.cursor_time if state.current else None
        self.gap_announced = asyncio.Event()
        self._context = context
        self._feed = feed
        self._appender = appender
        self._repeats = Repeats(feed.repeat_window, context.state)
        metrics = context.metrics
        self._published = metrics.events_published.labels(feed.name)
        self._repeated = metrics.events_repeated.labels(feed.name)
        self._gaps = metrics.feed_gaps.labels(feed.name)
        self._dead = metrics.events_unpublishable.labels(feed.name)

    @classmethod
    async def open(cls, context: Context, feed: Feed) -> "Publisher":
        state, gap = await place(context, feed)
        appender = await Appender.open(
            context.store, context.topics, context.id, source_of(feed.name), feed.topic
        )
        publisher = cls(context, feed, state, appender)
        if feed.mirror_notes and not state.mirrored:
            state.snapshot_due = "initial"
        state.mirrored = feed.mirror_notes
        if gap:
            publisher.announce_gap(gap)
        return publisher

    def save(self) -> None:
        self._queue(Commit(state={CLAIMS: self._claims()}))

    def publish(
        self, events: Sequence[Event], unusable: Sequence[Unusable] = (), *, has_more: bool = False
    ) -> None:
        fit, too_large = self._appender.sort_out(events)
        fresh, remembered = self._repeats.admit(fit, time.time())
        dead = [*unusable, *too_large]
        count = partial(self._count, len(fresh), len(fit) - len(fresh), dead)
        self._queue(Commit(state=remembered, then=count, unhurried=has_more), fresh, dead)

    def publish_own(self, events: Sequence[Event], changes: Mapping[str, bytes | None]) -> None:
        """Events of the gateway's making, which take no place in the repeat window."""
        count = partial(self._published.inc, len(events))
        self._queue(Commit(state=dict(changes), then=count, unhurried=True), Events.of(events))

    def takes(self, events: Sequence[Event]) -> bool:
        return self._appender.takes(Events.of(events))

    def announce_gap(self, reason: GapReason) -> None:
        name, sequence = self._feed.name, self.state.sequence
        gap = own_event(GAP, {"feed": name, "reason": reason}, name, reason, sequence)
        if self._feed.snapshot != "never":
            self.state.snapshot_due = "gap"
        self.gap_announced.set()

        def count() -> None:
            self._published.inc()
            self._gaps.inc()
            self._context.log.warning("gap: events may have been missed", reason=reason)

        self._queue(Commit(state={CLAIMS: self._claims()}, then=count), Events.of([gap]))

    def _queue(
        self, commit: Commit, events: Events = _NO_EVENTS, dead: Sequence[Unusable] = ()
    ) -> None:
        state, feed = self.state, self._feed
        commit.records = self._appender.append(
            state, events, dead, feed=feed.name, account=feed.account
        )
        state.in_partition += len(events.ids)
        # First, so that a copy of the state that stops midway never has IDs ahead of the cursor.
        commit.state = {KEY: msgspec.json.encode(state), **commit.state}
        self.stored_cursor_time = state.current.cursor_time if state.current else None
        self._context.queue(commit)

    def _count(self, published: int, repeated: int, dead: Sequence[Unusable]) -> None:
        self._published.inc(published)
        self._repeated.inc(repeated)
        for event in dead:
            self._dead.inc()
            self._context.log.error("dead letter", event_id=name_of(event), reason=event.reason)

    def _claims(self) -> bytes:
        return msgspec.json.encode(claims_of(self._feed, self.state.current, self.state.next))
