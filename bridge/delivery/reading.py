"""Takes an endpoint's events from the follower. A position passes only what was taken, or a gap."""

import asyncio
import time
from bisect import bisect_left
from collections.abc import Callable, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import assert_never

from bridge.byte_budget import Loan
from bridge.delivery import gaps
from bridge.delivery.delivery import Delivery
from bridge.delivery.positions import Positions
from bridge.delivery.queue import DeliveryQueue
from bridge.delivery.sources import Selector, Sources
from bridge.delivery.state import EndpointState, Position
from bridge.delivery.tally import Tally
from bridge.delivery.unread import UnreadScan
from bridge.log.follower import (
    Copied,
    Expired,
    Head,
    Holds,
    Logged,
    Recreated,
    Subscription,
    check_place,
)
from bridge.store.seam import Partition, PositionLost, Refused
from bridge.task import Context

COUNT_SECONDS = 2.0  # behind, before the backlog is counted: most catch up sooner
# Counting reads a backlog a second time. One that is going down fast may be gone within 10 s.
_FAST_EVENTS, _MOST_DEFERRALS = 1_500, 40
REST_SECONDS = 5.0  # without a window, after giving it up because it was not being sent


class Reading:
    def __init__(
        self,
        context: Context,
        state: EndpointState,
        sources: Sources,
        selector: Selector,
        queue: DeliveryQueue,
        tally: Tally,
        on_change: Callable[[], None],
    ) -> None:
        self.positions = Positions(state.positions)
        self.has_unstored_progress = False  # that is not worth a commit of its own
        self.on_upset: Callable[[], None] = lambda: None  # what is unread has changed its meaning
        self._context = context
        self._state = state
        self._sources = sources
        self._selector = selector
        self._queue = queue
        self._tally = tally
        self._on_change = on_change
        self._loan = Loan(context.budget)
        self._loan.on_turn, self._loan.on_recall = self.read_on, self._shed_if_unused
        self.is_full = False
        self._count: UnreadScan | None = None
        self._taken = self._deferrals = 0  # events since the last turn to count, and turns let go
        self._count_timer: asyncio.TimerHandle | None = None
        self._rest_timer: asyncio.TimerHandle | None = None

    async def run(self) -> None:
        context, positions, woken = self._context, self.positions, asyncio.Event()
        for topic in self._sources.topics:
            with suppress(Refused):  # its feed says why, and must not stop the other feeds
                await context.store.topic(topic)
        # A topic that a feed has left may still hold events that are owed.
        topics = {*self._sources.topics, *(partition.topic for partition in positions.marks)}
        subscription = context.follower.subscribe(topics, self._selector.feeds, self._take)
        positions.subscription, subscription.on_change = subscription, woken.set
        try:
            while not subscription.error:
                woken.clear()
                await self._start_everywhere(subscription)
                await woken.wait()
            raise subscription.error
        finally:
            self._stop_counting()
            if self._rest_timer:
                self._rest_timer.cancel()
            positions.close()
            self._loan.close()

    def unread(self) -> int | None:
        """None until they have been counted."""
        subscription = self.positions.subscription
        if not (subscription and self._is_placed(subscription)):
            return None
        if not subscription.behind:
            return 0
        return self._count.count if self._count and self._count.is_complete else None

    def needs(self) -> dict[Partition, int] | None:
        """What retention should spare: everything, until it has a place in each topic."""
        partitions = self.positions.partitions()
        if not {partition.topic for partition in partitions} >= self._sources.topics:
            return None
        needs = {each: self.positions.of_unread(each).first_needed for each in partitions}
        for delivery in self._queue.window:
            if delivery.partition:
                needs[delivery.partition] = min(needs[delivery.partition], delivery.offset)
        return needs

    def read_on(self) -> None:
        """Call it when the queue may have room again."""
        queue, subscription = self._queue, self.positions.subscription
        self._loan.resize(queue.window_bytes)
        if self.is_full and subscription:
            self._make_room()
            if self._has_room():
                self.is_full = False
                subscription.wake()

    def note_settled_ahead(self, probe: Delivery) -> None:
        assert probe.partition is not None
        if probe.partition in self.positions.lagging():
            self.positions.mark(probe.partition).ahead.add(probe.offset)
            if self._count:
                self._count.count -= 1

    # Taking events

    def _take(self, partition: Partition, events: Sequence[Logged]) -> int:
        queue, passed = self._queue, 0
        if partition.topic == self._context.topics.content:
            self._check_removals(partition)
        self._make_room()
        while passed < len(events) and self._has_room():
            some = events[passed : passed + queue.free_places()]
            selected = self._selector.select(some)
            pending = self.positions.pending(partition, selected)
            admitted = queue.admit(partition, pending, self._loan.allowance()) if pending else 0
            if admitted < len(pending):
                some = some[: bisect_left(some, pending[admitted][0], key=itemgetter(0))]
                selected = selected[
                    : bisect_left(selected, pending[admitted][0], key=itemgetter(0))
                ]
            self._note_passed(partition, some, len(selected), admitted)
            passed += len(some)
        if passed < len(events) and not (queue.window_bytes or self._selector.select(events)):
            self._note_passed(partition, events[passed:], 0, 0)  # these need no memory
            return len(events)
        if passed < len(events):
            self.is_full = True
            self._count_soon(COUNT_SECONDS / 8)
            self._on_change()
        return passed

    def _make_room(self) -> None:
        if self._queue.parked and self._queue.make_room(time.time()):
            self._on_change()

    def _has_room(self) -> bool:
        if self._rest_timer or self._queue.free_places() <= 0:
            return False
        if self._loan.allowance() > 0:
            return True
        if not self._queue.in_flight:
            self._loan.wait_for_turn()
        return False

    def _note_passed(
        self, partition: Partition, events: Sequence[Logged], selected: int, admitted: int
    ) -> None:
        if self._state.feeds and partition.topic != self._context.topics.commands:
            newest = {message.source: message.sequence for _, message in events}
            for source in newest.keys() & self._state.sequences.keys():
                self._state.sequences[source] = int(newest[source] or 0)
                self.has_unstored_progress = True
        if selected < len(events):
            self._tally.filtered += len(self.positions.pending(partition, events)) - admitted
            self._context.on_change()
        if admitted:
            self._taken += admitted
            if self._count:
                self._count.count -= admitted
            self._loan.resize(self._queue.window_bytes)
            self._on_change()

    # The replica's memory

    def _shed_if_unused(self) -> None:
        """Others wait for memory. The log still has the window, so it can be read again."""
        queue, subscription = self._queue, self.positions.subscription
        is_waiting = queue.ready_at() > time.time() + 1 and not queue.in_flight
        if not (subscription and (is_waiting or self._loan.size > 2 * self._loan.fair_share())):
            return
        self.positions.note_losses()
        shed = queue.shed_window()
        for mark in self.positions.owe_again(shed):
            if head := subscription.head_of(mark.partition):
                subscription.start(head, mark.first_needed, mark.anchor)
        if self._count:
            self._count.count += len(shed)
        if is_waiting and not self._rest_timer:
            self._rest_timer = asyncio.get_running_loop().call_later(REST_SECONDS, self._end_rest)
        self.is_full = True
        self._count_soon(COUNT_SECONDS / 8)
        self.read_on()
        self._on_change()

    def _end_rest(self) -> None:
        self._rest_timer = None
        self.read_on()

    # Counting the backlog

    def _count_soon(self, seconds: float) -> None:
        if not self._count_timer:
            self._count_timer = asyncio.get_running_loop().call_later(seconds, self._keep_counting)

    def _keep_counting(self) -> None:
        self._count_timer, subscription = None, self.positions.subscription
        if not (subscription and subscription.behind) or (
            self._count and self._count.has_lost_its_place
        ):
            self._stop_counting()
        taken, self._taken = self._taken, 0
        if not (subscription and subscription.behind):
            self._deferrals = 0
        elif not self._count and taken > _FAST_EVENTS and self._deferrals < _MOST_DEFERRALS:
            self._deferrals += 1
            self._count_soon(COUNT_SECONDS / 8)
        else:
            follower = self._context.follower
            self._count = self._count or UnreadScan(follower, self.positions, self._selector)
            self._count_soon(COUNT_SECONDS if self._count.is_complete else COUNT_SECONDS / 8)
        if (unread := self.unread()) is not None and unread != self._state.unread:
            self.has_unstored_progress = True
        self._context.on_change()

    def _stop_counting(self) -> None:
        if self._count:
            self._count.close()
        if self._count_timer:
            self._count_timer.cancel()
        self._count = self._count_timer = None

    # Finding its places

    def _is_placed(self, subscription: Subscription) -> bool:
        looked = all(topic.looked_at or topic.is_failing for topic in subscription.topics)
        return looked and not any(subscription.unstarted())

    async def _start_everywhere(self, subscription: Subscription) -> None:
        self.positions.note_losses()
        for topic in list(subscription.topics):
            if topic.looked_at and not topic.heads and topic.name not in self._sources.topics:
                self._leave(subscription, topic.name)
        while head := next(subscription.unstarted(), None):
            with suppress(PositionLost):  # the topic has changed again meanwhile
                await self._start(subscription, head)
                continue
            await self._context.follower.look_at(head)
            await asyncio.sleep(0.1)
        self._context.on_change()

    async def _start(self, subscription: Subscription, head: Head) -> None:
        self.positions.note_losses()
        partition, state, follower = head.partition, self._state, self._context.follower
        if mark := self.positions.marks.get(partition):
            await self._check(mark, head)
        else:
            since = state.topics_since.get(partition.topic, state.since)
            mark = Position(partition, await follower.offset_at(head, since))
            self._on_change()
        if head.is_current:
            self.positions.marks[partition] = mark
            subscription.start(head, mark.first_needed, mark.anchor)
            if mark.is_plain and mark.next <= head.position:
                del self.positions.marks[partition]
            self._stop_counting()
            self.on_upset()
            if subscription.behind:
                self._count_soon(COUNT_SECONDS)

    async def _check(self, mark: Position, head: Head) -> None:
        """Move a stored position to where it is to go on, and announce what it has missed."""
        context, partition = self._context, mark.partition
        verdict = await check_place(
            context.follower, head, mark.first_needed, mark.anchor, exact=not mark.owed
        )
        match verdict:
            case Holds():
                if head.topic.compacted and await self._is_just_behind(mark, head):
                    self._state.contents_at = time.time()
                self._check_removals(partition, mark)
                return
            case Expired(offset):
                if await self._has_missed(mark, offset):
                    self._announce_gap(mark, "retention")
                mark.owed = {each for each in mark.owed if each >= offset}
                mark.next = max(mark.next, offset)
            case Copied(offset) | Recreated(offset):
                self._queue.park_window()  # its offsets mean other events now
                if isinstance(verdict, Recreated):
                    self._announce_gap(mark, "topic_recreated")
                mark.next, mark.owed, mark.ahead, mark.rerun = offset, set(), set(), None
                mark.settled = {}
            case _:
                assert_never(verdict)
        mark.set_anchor(None)
        self._on_change()

    async def _has_missed(self, mark: Position, first: int) -> bool:
        subscription = self.positions.subscription
        assert subscription is not None
        if (
            mark.partition.topic in self._sources.further_topics
            or min(mark.owed, default=first) < first
        ):
            return True
        topics = [
            each for each in subscription.topics if each.name not in self._sources.further_topics
        ]
        heads = [head for topic in topics for head in topic.heads.values()]
        return await gaps.may_have_missed(self._context, self._state, heads)

    async def _is_just_behind(self, mark: Position, head: Head) -> bool:
        """Whether all that it has yet to read is new, however long ago it last read."""
        offset = mark.first_needed
        if offset >= head.position:
            return True
        stretch = await self._context.follower.stretch_at(head, offset)
        fresh = time.time() - gaps.REMOVAL_SECONDS
        return any(each.time > fresh for _, each in stretch.between(offset, offset + 1, None))

    def _check_removals(self, partition: Partition, mark: Position | None = None) -> None:
        """Holes from compaction are no gap, but a note's removal is kept for a limited time."""
        if partition.topic == self._context.topics.content:
            position, now = mark or self.positions.of_unread(partition), time.time()
            is_stale = max(position.time, self._state.contents_at) < now - gaps.REMOVAL_SECONDS
            if is_stale and (mark or position.behind):
                self._state.contents_at = now
                self._announce_gap(position, "retention")

    def _leave(self, subscription: Subscription, deleted_topic: str) -> None:
        marks = self.positions.marks
        left = [marks.pop(each) for each in list(marks) if each.topic == deleted_topic]
        subscription.leave(deleted_topic)
        if left:
            self._announce_gap(left[0], "topic_deleted")

    def _announce_gap(self, position: Position, reason: gaps.GapReason) -> None:
        context = self._context
        self._queue.park_window()  # its places may be gone from the log, or mean other events
        self._queue.admit_parked(
            gaps.gap_message(context.id.name, self._selector.customer, position, reason)
        )
        self._state.gap_at = time.time()
        context.metrics.endpoint(context.id.name).gaps += 1
        context.log.warning(
            "gap: events may have been missed", reason=reason, topic=position.partition.topic
        )
        self._on_change()
