"""A feed's commits. Events, their IDs and the cursor that follows them are always one commit."""

import asyncio
import time
from collections.abc import Mapping, Sequence, Set
from functools import partial

import msgspec

from bridge.config import Feed
from bridge.events import (
    FOLLOWS_HEADER,
    GAP,
    OWN_ID_PREFIX,
    Event,
    Events,
    Record,
    Unusable,
    own_event,
    source_of,
)
from bridge.feeds.placement import place
from bridge.feeds.repeats import Repeats
from bridge.feeds.state import KEY, FeedState, GapReason, claims_of, token_claim
from bridge.log.append import Appender, name_of
from bridge.store.seam import Partition
from bridge.task import CLAIMS, COPIED, ERASED, LOST, Commit, Context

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
        self._own_in_log: Set[bytes] = frozenset()  # of a log that was ahead of the state
        # Until a new token has been seen to work, the feed stays known by the one before.
        self._token_claim = token_claim(feed)
        if state.current and CLAIMS in context.state:
            self._token_claim = msgspec.json.decode(context.state[CLAIMS])[-1]
        self.token_replaced = self._token_claim != token_claim(feed)
        metrics = context.metrics
        self._published = metrics.events_published.labels(feed.name)
        self._repeated = metrics.events_repeated.labels(feed.name)
        self._gaps = metrics.feed_gaps.labels(feed.name)
        self._dead = metrics.events_unpublishable.labels(feed.name)

    @classmethod
    async def open(cls, context: Context, feed: Feed) -> "Publisher":
        appender = await Appender.open(
            context.store, context.topics, context.id, source_of(feed.name), feed.topic
        )
        state, gap, logged = await place(context, feed, appender.described)
        context.writer.rely_on(feed.topic, appender.described.id)
        publisher = cls(context, feed, state, appender)
        if feed.mirror_notes and not state.mirrored:
            state.snapshot_due = "initial"
        state.mirrored = feed.mirror_notes
        if gap:
            publisher.announce_gap(gap, publisher._catch_up_with(logged))
        elif KEY in context.state:
            publisher._queue(Commit(state=publisher._catch_up_with(logged)))
        return publisher

    def close(self) -> None:
        """Free the repeat window now. An ended task is a cycle, which is collected only later."""
        self._repeats = Repeats(self._feed.repeat_window, {})

    @property
    def repeat_window_bytes(self) -> int:
        return self._repeats.stored_bytes

    @property
    def largest_event(self) -> int:
        return self._appender.largest_event

    def save(self) -> None:
        self._queue(Commit(state=self._identity()))

    def accept_token(self) -> None:
        self._token_claim, self.token_replaced = token_claim(self._feed), False
        self.save()

    async def refresh_limit(self) -> None:
        """The topic may have been given a larger one since the gateway started."""
        self._appender.described = await self._context.store.topic(self.state.topic, fresh=True)

    def publish(
        self, events: Sequence[Event], unusable: Sequence[Unusable] = (), *, has_more: bool = False
    ) -> None:
        fit, too_large = self._appender.sort_out(events)
        fresh, remembered = self._repeats.admit(fit, time.time())
        dead = [*unusable, *too_large]
        count = partial(self._count, len(fresh.ids), len(fit.ids) - len(fresh.ids), dead)
        self._queue(Commit(state=remembered, then=count, unhurried=has_more), fresh, dead)

    def publish_own(self, events: Sequence[Event], changes: Mapping[str, bytes | None]) -> None:
        """Events of the gateway's making, which take no place in the repeat window."""
        events = [event for event in events if event.id not in self._own_in_log]
        count = partial(self._published.inc, len(events))
        self._queue(Commit(state=dict(changes), then=count, unhurried=True), Events.of(events))

    def takes(self, events: Sequence[Event]) -> bool:
        return self._appender.takes(Events.of(events))

    def announce_gap(self, reason: GapReason, changes: Mapping[str, bytes | None] = {}) -> None:
        name, sequence = self._feed.name, self.state.sequence
        gap = own_event(GAP, {"feed": name, "reason": reason}, name, reason, sequence)
        if self._feed.snapshot != "never":
            self.state.snapshot_due = "gap"
        self.state.gap_at, self.state.gap_reason = time.time(), reason
        self.gap_announced.set()

        def count() -> None:
            self._published.inc()
            self._gaps.inc()
            self._context.log.warning("gap: events may have been missed", reason=reason)
            self._context.on_change()

        self._queue(Commit(state={**self._identity(), **changes}, then=count), Events.of([gap]))

    def _catch_up_with(self, logged: Sequence[bytes]) -> dict[str, bytes | None]:
        """The cursor may be behind these, and what it reads again is then dropped as repeats."""
        if not logged:
            return {}
        self._own_in_log = own = {each for each in logged if each.startswith(OWN_ID_PREFIX)}
        return self._repeats.remember([each for each in logged if each not in own], time.time())[1]

    def _queue(
        self, commit: Commit, events: Events = _NO_EVENTS, dead: Sequence[Unusable] = ()
    ) -> None:
        state, feed = self.state, self._feed
        commit.records = self._appender.append(
            state, events, dead, feed=feed.name, account=feed.account
        )
        if events.ids:
            state.in_partition += len(events.ids)
            state.published_at = time.time()
            if state.follows:
                partition = Partition(state.topic, state.partition)
                commit.records[partition] = _following(commit.records[partition], state.follows)
                state.follows = None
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

    def _identity(self) -> dict[str, bytes | None]:
        """Its claims. The marks that `place` has acted on go in the same commit."""
        *subscriptions, _ = claims_of(self._feed, self.state.current, self.state.next)
        claims = msgspec.json.encode([*subscriptions, self._token_claim])
        return {CLAIMS: claims, LOST: None, COPIED: None, ERASED: None}


def _following(records: Sequence[Record], follows: str) -> list[Record]:
    first, *rest = records
    headers = [*first.headers, (FOLLOWS_HEADER, follows.encode())]
    return [msgspec.structs.replace(first, headers=headers), *rest]
