"""A feed's commits. Events, their IDs and the cursor that follows them are always one commit."""

import asyncio
import hashlib
import time
from collections.abc import Mapping, Sequence
from functools import partial

import msgspec

from bridge.config import Feed
from bridge.events import GAP, ROOM_FOR_HEADERS, Event, Record, own_event, source_of, to_records
from bridge.feeds.placement import place
from bridge.feeds.repeats import Repeats
from bridge.feeds.state import KEY, FeedState, GapReason, claims_of
from bridge.log import dead_letters
from bridge.store.seam import Partition, Topic
from bridge.task import CLAIMS, Commit, Context
from bridge.threadpage import Unusable


class Publisher:
    """Whoever changes `state` calls a method here before the next `await`."""

    def __init__(
        self, context: Context, feed: Feed, state: FeedState, topic: Topic, letters: Topic
    ) -> None:
        self.state = state
        self.stored_cursor_time = state.current.cursor_time if state.current else None
        self.gap_announced = asyncio.Event()
        self._context = context
        self._feed = feed
        self._largest_event = topic.max_record_bytes - ROOM_FOR_HEADERS
        self._letters = letters
        self._repeats = Repeats(feed.repeat_window, context.state)
        metrics = context.metrics
        self._published = metrics.events_published.labels(feed.name)
        self._repeated = metrics.events_repeated.labels(feed.name)
        self._gaps = metrics.feed_gaps.labels(feed.name)
        self._dead = metrics.events_unpublishable.labels(feed.name)

    @classmethod
    async def open(cls, context: Context, feed: Feed) -> "Publisher":
        state, gap = await place(context, feed)
        topic = await context.store.topic(feed.topic)
        letters = await context.store.topic(context.topics.dead_letters)
        publisher = cls(context, feed, state, topic, letters)
        if feed.mirror_notes and not state.mirrored:
            state.snapshot_due = "initial"
        state.mirrored = feed.mirror_notes
        if gap:
            publisher.announce_gap(gap)
        return publisher

    def save(self) -> None:
        self._queue(Commit(state={CLAIMS: self._claims()}))

    def publish(self, page: Sequence[Event | Unusable], *, has_more: bool = False) -> None:
        events, unusable = self._sorted_out(page)
        fresh, remembered = self._repeats.admit(events, time.time())
        repeated = len(events) - len(fresh)

        def count() -> None:
            self._published.inc(len(fresh))
            self._repeated.inc(repeated)
            for event in unusable:
                self._dead.inc()
                name = _name(event)
                self._context.log.error("dead letter", event_id=name, reason=event.reason)

        commit = Commit(state=remembered, then=count, unhurried=has_more)
        if unusable:
            commit.records[self._context.letters.partition] = [
                record for event in unusable for record in self._letter(event)
            ]
        self._queue(commit, fresh)

    def publish_own(self, events: Sequence[Event], changes: Mapping[str, bytes | None]) -> None:
        """Events of the gateway's making, which take no place in the repeat window."""
        count = partial(self._published.inc, len(events))
        self._queue(Commit(state=dict(changes), then=count, unhurried=True), events)

    def takes(self, event: Event | Unusable) -> bool:
        return not self._sorted_out([event])[1]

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

        self._queue(Commit(state={CLAIMS: self._claims()}, then=count), [gap])

    def _queue(self, commit: Commit, events: Sequence[Event] = ()) -> None:
        state = self.state
        if events:
            records = to_records(events, source_of(self._feed.name), state.sequence + 1)
            commit.records[Partition(state.topic, state.partition)] = records
            state.sequence += len(events)
            state.in_partition += len(events)
        commit.state[KEY] = msgspec.json.encode(state)
        self.stored_cursor_time = state.current.cursor_time if state.current else None
        self._context.queue(commit)

    def _claims(self) -> bytes:
        return msgspec.json.encode(claims_of(self._feed, self.state.current, self.state.next))

    def _sorted_out(self, page: Sequence[Event | Unusable]) -> tuple[list[Event], list[Unusable]]:
        events, unusable, largest = [], [], self._largest_event
        for event in page:
            if isinstance(event, Unusable):
                unusable.append(event)
            elif len(event.body) > largest:
                reason = f"larger than the {largest} bytes that topic {self.state.topic} takes"
                unusable.append(Unusable(reason, event.body, event.id))
            else:
                events.append(event)
        return events, unusable

    def _letter(self, event: Unusable) -> list[Record]:
        letter = dead_letters.Letter(
            task=str(self._context.id),
            feed=self._feed.name,
            event_id=_name(event),
            reason=event.reason,
            time=time.time(),
            size=len(event.body),
        )
        return dead_letters.to_records(letter, event.body, self._letters.max_record_bytes)


def _name(event: Unusable) -> str:
    return event.id.decode() if event.id else f"sha256-{hashlib.sha256(event.body).hexdigest()}"
