"""Reads the heads of all topics that someone follows, and the past for those left behind."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Set
from contextlib import aclosing, suppress

import structlog

from bridge.backoff import Backoff
from bridge.byte_budget import ByteBudget
from bridge.concurrency import race, within
from bridge.log.follower.recent import RecentStretches
from bridge.log.follower.stretch import Anchor, Stretch, chunk_decoder_of, last_anchor
from bridge.log.follower.subscription import Subscription, Take
from bridge.log.follower.topic import FollowedTopic, Head, LogFault
from bridge.store.seam import (
    Chunk,
    Extent,
    Log,
    Partition,
    PositionLost,
    Refused,
    StoreError,
    Unavailable,
)
from bridge.topics import OwnTopics

LOOK_SECONDS = 10.0  # between two looks for new partitions and open transactions
MISSING_TOPIC = Backoff(first=0.1, longest=1.0)
RETRY_SECONDS = 0.5
FETCHES_AT_ONCE = 4  # of the past. Each is of about a megabyte
_READ_SECONDS = 5.0
_PAUSE_FACTOR = 4
_KEPT_SECONDS = 60.0  # that a topic is followed after it was last asked for
_REMEMBERED_TIMES = 64
_OFFSETS_BACK = 4  # from a partition's end to its last record, past transaction markers

log = structlog.get_logger()


class Follower:
    def __init__(
        self, store_log: Log, own_topics: OwnTopics, budget: ByteBudget | None = None
    ) -> None:
        self._log = store_log
        self._own_topics = own_topics
        self._topics: dict[str, FollowedTopic] = {}
        self._recent = RecentStretches(budget or ByteBudget())
        self._fetches = asyncio.Semaphore(FETCHES_AT_ONCE)
        self._heads_changed = asyncio.Event()
        self._group: asyncio.TaskGroup | None = None
        self._offsets_at: dict[tuple[Head, float], int] = {}
        self.last_served: tuple[Subscription | None, float] = None, 0.0  # with new events
        self._looking_up = asyncio.Lock()

    async def run(self) -> None:
        """Until cancelled. It waits out every error of the store, and `faults` shows them."""
        try:
            async with asyncio.TaskGroup() as group:
                self._group = group
                try:
                    for topic in self._topics.values():
                        group.create_task(self._keep_looking(topic), name=f"look at {topic.name}")
                    await self._keep_reading()
                finally:
                    self._group = None
        finally:
            self._recent.close()

    def subscribe(self, topics: Iterable[str], feeds: Set[str] | None, take: Take) -> Subscription:
        """It is handed nothing of a partition until it starts there. Close it."""
        return Subscription(self, topics, feeds, take)

    def faults(self) -> list[LogFault]:
        return [fault for topic in self._topics.values() for fault in topic.faults()]

    def raise_fault(self, *, passing_too: bool) -> None:
        """For a command, which has nowhere to show one."""
        for fault in self.faults():
            if passing_too or fault.state == "read_refused":
                raise Refused(fault.error)

    def heads(self) -> list[Head]:
        return [head for topic in self._topics.values() for head in topic.heads.values()]

    def topic(self, name: str) -> FollowedTopic:
        if name not in self._topics:
            own = self._own_topics
            topic = FollowedTopic(
                name, chunk_decoder_of(name, own), compacted=name in own.compacted
            )
            self._topics[name] = topic
            if self._group:
                self._group.create_task(self._keep_looking(topic), name=f"look at {name}")
        self._topics[name].kept_until = time.monotonic() + _KEPT_SECONDS
        return self._topics[name]

    async def watch(self, topic: str, handle: Callable[[Chunk], None], since: float = 0) -> None:
        """Hand over a topic's records from that time on, and what comes later, until cancelled."""
        starts: Mapping[Partition, int] = {}
        with suppress(StoreError):  # then it reads more than it needs
            starts = await self._log.offsets_at(topic, since) if since else {}
        async with aclosing(self.records(topic, starts)) as chunks:
            async for chunk in chunks:
                handle(chunk)

    async def records(
        self, name: str, starts: Mapping[Partition, int] = {}
    ) -> AsyncGenerator[Chunk]:
        """A topic's records as they are stored. A recreated topic is read from its start."""
        topic, positions, starts = self.topic(name), dict[Head, int](), dict(starts)
        topic.watchers += 1
        try:
            while True:
                positions = {
                    head: positions.get(head, starts.pop(head.partition, head.extent.first))
                    for head in topic.heads.values()
                }
                unread = [head for head, position in positions.items() if position < head.position]
                for head in unread:
                    if chunk := await self._records_from(head, positions[head]):
                        positions[head] = chunk.position
                        yield chunk
                    else:
                        positions[head] = max(positions[head], head.extent.first)
                if not unread:
                    await topic.moved.wait()
        finally:
            topic.watchers -= 1

    async def stretch_at(self, head: Head, offset: int) -> Stretch:
        """One that holds `offset`, which is before the partition's end. Raises a `StoreError`."""
        if stretch := self._recent.find(head.partition, offset):
            return stretch
        async with head.fetching:
            if stretch := self._recent.find(head.partition, offset):
                return stretch
            stretch = Stretch(offset, await self._fetch(head, offset), head.topic.decode)
            if not head.is_current:
                raise PositionLost(head.partition)
            self._recent.add(head.partition, stretch)
            return stretch

    async def offset_at(self, head: Head, moment: float) -> int:
        """Where the records published from `moment` on begin. Thousands may ask at once."""
        async with self._looking_up:
            if (head, moment) not in self._offsets_at:
                if len(self._offsets_at) >= _REMEMBERED_TIMES:
                    self._offsets_at.clear()
                offsets = await self._log.offsets_at(head.partition.topic, moment)
                for each in head.topic.heads.values():
                    if each.partition in offsets:
                        self._offsets_at[each, moment] = offsets[each.partition]
            return max(self._offsets_at.get((head, moment), 0), head.extent.first)

    async def look_at(self, head: Head) -> None:
        """Bring its extent up to date."""
        extents = await self._log.extents(head.partition.topic)
        head.extent = extents.get(head.partition, head.extent)

    def catch_up(self, head: Head, subscription: Subscription) -> None:
        """Serve a subscription that is behind, when its turn comes."""
        head.waiting[subscription] = None
        if self._group and not head.is_catching_up:
            head.is_catching_up = True
            self._group.create_task(self._serve_waiting(head), name=f"catch up {head.partition}")

    # The heads

    async def _keep_reading(self) -> None:
        while True:
            await self._heads_changed.wait()
            await asyncio.sleep(0.002 * len(self._topics))  # more are likely to change meanwhile
            self._heads_changed.clear()
            heads = {head.partition: head for head in self.heads() if head.is_verified}
            with suppress(StoreError):  # the looks that follow find the cause, topic by topic
                await race(self._read(heads), self._heads_changed.wait())
                continue
            await asyncio.sleep(RETRY_SECONDS / 10)
            for head in heads.values():
                head.is_verified = False
                head.topic.look_again.set()

    async def _read(self, heads: Mapping[Partition, Head]) -> None:
        """Even an error that the reader got over ends it: a topic may have been recreated."""
        positions = {partition: head.position for partition, head in heads.items()}
        async with self._log.reader(positions) as reader:
            while True:
                chunks = await reader.read(_READ_SECONDS)
                if reader.was_interrupted:
                    raise Unavailable("the read was interrupted")
                for chunk in chunks:
                    if (head := heads[chunk.partition]).is_current:
                        self._advance(head, chunk)

    def _advance(self, head: Head, chunk: Chunk) -> None:
        topic = head.topic
        if topic.readers or any(each.is_at(head) for each in topic.subscriptions):
            stretch, anchor = Stretch(head.position, chunk, topic.decode), head.anchor
            head.move_past(chunk)
            needed_again = [
                each.serve_new(head, stretch, anchor) for each in topic.concerned_by(stretch)
            ]
            if topic.readers or any(needed_again):
                self._recent.add(head.partition, stretch)
        else:
            head.move_past(chunk)
        topic.pulse()

    # The past

    async def _serve_waiting(self, head: Head) -> None:
        """Those who wait take turns, and one fetch serves all who stand in it."""
        try:
            while head.waiting:
                first = next(iter(head.waiting))
                offset = first.place(head.partition)[0]
                began = time.thread_time()
                try:
                    stretch = await self.stretch_at(head, offset)
                except StoreError as error:
                    await self._recover(head, error)
                    if first in head.waiting:
                        del head.waiting[first]
                        if isinstance(error, PositionLost):
                            first.lose(head.partition)
                        else:
                            head.waiting[first] = None
                    continue
                for each in list(head.waiting):
                    if head.partition not in each.behind:
                        head.waiting.pop(each, None)
                    elif stretch.start <= each.place(head.partition)[0] < stretch.end:
                        del head.waiting[each]
                        each.serve_old(head, stretch)
                await asyncio.sleep(self._pause_after(first, time.thread_time() - began))
        finally:
            head.is_catching_up = False

    def _pause_after(self, served: Subscription, seconds: float) -> float:
        """While others get new events, reading old ones may take only a small part of the time."""
        other, at = self.last_served
        is_busy = other is not served and time.monotonic() - at < 1.0
        return min(_PAUSE_FACTOR * seconds, 0.1) if is_busy and seconds > 0.002 else 0

    async def _records_from(self, head: Head, position: int) -> Chunk | None:
        if head.latest and head.latest[0] == position:
            return head.latest[1]
        try:
            return await self._fetch(head, position)
        except StoreError as error:
            await self._recover(head, error)
            return None

    async def _fetch(self, head: Head, offset: int) -> Chunk:
        async with self._fetches:
            try:
                chunk = await self._log.fetch(head.partition, offset)
            except PositionLost:
                raise
            except StoreError as error:
                head.topic.note_failure(error, of_the_past=True)
                raise
        head.topic.note_failure(None, of_the_past=True)
        if chunk.position <= offset:
            raise Unavailable(f"an open transaction holds back {head.partition.topic}")
        return chunk

    async def _recover(self, head: Head, error: StoreError) -> None:
        if isinstance(error, PositionLost):
            first = head.extent.first
            with suppress(StoreError):
                await self.look_at(head)
            if head.extent.first > first or not head.is_current:
                return
            head.topic.look_again.set()
        await asyncio.sleep(RETRY_SECONDS)

    # The partitions

    async def _keep_looking(self, topic: FollowedTopic) -> None:
        misses, shown = 0, set[LogFault]()
        while True:
            topic.look_again.clear()
            try:
                await self._look(topic)
                topic.note_failure(None)
                if not (topic.watchers or any(head.waiting for head in topic.heads.values())):
                    topic.note_failure(None, of_the_past=True)  # nobody is trying any more
            except StoreError as error:
                topic.note_failure(error)
                topic.pulse()
            shown = _log_changes(shown, set(topic.faults()))
            misses = 0 if topic.heads and not topic.is_failing else misses + 1
            seconds = MISSING_TOPIC.after(misses) if misses else LOOK_SECONDS
            await within(seconds * max(1, len(self._topics) / 200), topic.look_again.wait())
            if not topic.is_in_use:
                break
        del self._topics[topic.name]
        for head in list(topic.heads.values()):
            self._drop(head)

    async def _look(self, topic: FollowedTopic) -> None:
        began, extents = time.time(), await self._log.extents(topic.name)
        for head in list(topic.heads.values()):
            head.extent = extents.get(head.partition, head.extent)
            if head.partition not in extents or not (head.is_verified or await self._holds(head)):
                self._drop(head)
            elif not head.is_verified:
                head.is_verified = True
                self._heads_changed.set()
        new = [
            Head(topic, partition, extent, await self._last_record(partition, extent))
            for partition, extent in extents.items()
            if partition not in topic.heads
        ]
        topic.heads |= {head.partition: head for head in new}
        is_first, topic.looked_at = not topic.looked_at, began
        if new or is_first or not extents:
            for subscription in list(topic.subscriptions):
                subscription.on_change()
            topic.pulse()
        if new:
            self._heads_changed.set()
        topic.note_open_transactions(await self._log.open_transactions(topic.name))

    async def _holds(self, head: Head) -> bool:
        """Whether the partition is still the one that the head has read."""
        (first, end), anchor = head.extent, head.anchor
        if not first <= head.position <= end:
            return False
        with suppress(PositionLost):
            await self._log.fetch(head.partition, head.position)  # raises if it is refused
            if anchor is None or anchor.offset < first:
                return True
            chunk = await self._log.fetch(head.partition, anchor.offset)
            found = [each.key for each in chunk.entries[:1] if each.offset == anchor.offset]
            return found == [anchor.key] or (head.topic.compacted and not found)
        return False

    async def _last_record(self, partition: Partition, extent: Extent) -> Anchor | None:
        chunk = await self._log.fetch(partition, max(extent.first, extent.end - _OFFSETS_BACK))
        entries = [each for each in chunk.entries if each.offset < extent.end]
        return last_anchor(entries) if chunk.position >= extent.end else None

    def _drop(self, head: Head) -> None:
        for subscription in list(head.topic.subscriptions):
            subscription.lose(head.partition)
        del head.topic.heads[head.partition]
        self._recent.forget(head.partition)
        self._heads_changed.set()


def _log_changes(before: Set[LogFault], now: set[LogFault]) -> set[LogFault]:
    known = {fault[:2] for fault in before}
    for fault in now:
        if fault[:2] not in known:
            log.error("the log cannot be read", **fault._asdict())
    if before and not now:
        log.info("the log can be read again", topic=next(iter(before)).topic)
    return now
