"""Answers readers' polls. A cursor moves only past what its reader was given, or may not see."""

import asyncio
import random
import time
from collections.abc import Set
from dataclasses import dataclass, field

from bridge.concurrency import within
from bridge.config import Config, ReaderSettings
from bridge.events import fingerprint
from bridge.filters import Filter
from bridge.metrics import Metrics
from bridge.outlets.pull.cursors import Cursors, ReaderPosition, mark_of
from bridge.outlets.pull.tail import Stretch, Tail
from bridge.store.seam import Partition, PositionLost, Store

PAGE_EVENTS = 1_000
PAGE_BYTES = 2**20  # a page ends with the event that passes this
CATCHING_UP_AT_ONCE = 8  # polls that read the log for themselves
_CATCH_UP_SECONDS = 2.0


class Busy(Exception):
    """The reader has too many polls under way."""


class Expired(Exception):
    """The cursor is not this reader's, or the log no longer has its place."""


@dataclass
class ReaderPage:
    bodies: list[bytes] = field(default_factory=list)
    size: int = 0
    has_more: bool = False
    cursor: str = ""

    def is_full(self) -> bool:
        return len(self.bodies) >= PAGE_EVENTS or self.size >= PAGE_BYTES


class PullFeeds:
    """All readers of one replica."""

    def __init__(self, store: Store, metrics: Metrics) -> None:
        self.store = store
        self.metrics = metrics
        self.tail = Tail(store.log)
        self.catching_up = asyncio.Semaphore(CATCHING_UP_AT_ONCE)
        self.by_name: dict[str, PullFeed] = {}
        self.marks: Set[int] = frozenset()  # of the feeds in the file
        self._by_token: dict[str, PullFeed] = {}

    def configure(self, config: Config) -> None:
        before, self.by_name = self.by_name, {}
        self.marks = frozenset(map(mark_of, config.feeds))
        for name, reader in config.readers.items():
            topics, feed = config.topics_of(reader), before.get(name)
            if not (feed and (feed.reader, feed.topics) == (reader, topics)):
                feed = PullFeed(name, reader, topics, self)
            self.by_name[name] = feed
        for name, feed in before.items():
            feed.revoked = self.by_name.get(name) is not feed
        feeds = self.by_name.values()
        self._by_token = {fingerprint(f.reader.token.get_secret_value()): f for f in feeds}
        self.tail.follow({topic for feed in feeds for topic in feed.topics})

    def of_token(self, token: str) -> "PullFeed | None":
        """By digest, so that the time taken tells nothing of any token."""
        return self._by_token.get(fingerprint(token))


class PullFeed:
    def __init__(
        self, name: str, reader: ReaderSettings, topics: Set[str], all_: PullFeeds
    ) -> None:
        self.name = name
        self.reader = reader
        self.topics = topics
        self.polls = 0  # under way
        self.polled_at: float | None = None
        self.revoked = False  # by a reload: its waiting polls get nothing more
        self._all = all_
        self._tail = all_.tail
        self._log = all_.store.log
        self._filter = Filter(reader)
        self._marks = tuple(map(mark_of, reader.feeds or ()))
        self._cursors = Cursors(all_.store.secret, name)
        self._served = all_.metrics.reader_events.labels(name)

    async def current_cursor(self) -> str:
        place = ReaderPosition(time.time(), {}, self._marks)
        for topic in self.topics:
            place.positions |= {p: each.end for p, each in (await self._log.extents(topic)).items()}
        return self._cursors.issue(place)

    async def poll(self, after: str, wait: float) -> ReaderPage:
        """Raises `Busy`, `Expired` or a `StoreError`."""
        place = self._cursors.place(after)
        if place is None:
            raise Expired
        if self.polls >= self.reader.polls_at_once:
            raise Busy
        self.polls += 1
        self.polled_at, until = time.time(), time.monotonic() + wait
        try:
            while True:
                moved, page = self._tail.moved, ReaderPage()
                if self.revoked:
                    break
                await self._fill(page, place)
                left = until - time.monotonic()
                if page.bodies or left <= 0:
                    break
                if not page.has_more and not await within(left, moved.wait()):
                    break
        except PositionLost:
            raise Expired from None
        finally:
            self.polls -= 1
        self._served.inc(len(page.bodies))
        page.cursor = self._cursors.issue(place)
        return page

    async def _fill(self, page: ReaderPage, place: ReaderPosition) -> None:
        await self._locate(place)
        stretches, filter_ = self._tail.stretches, self._filter_at(place)
        unread = [
            partition
            for partition, position in place.positions.items()
            if partition.topic in self.topics
            and (partition not in stretches or stretches[partition].end != position)
        ]
        random.shuffle(unread)  # or a busy feed would starve the others
        for partition in [*await self._left_unread(place), *unread]:
            position, stretch = place.positions[partition], stretches.get(partition)
            if page.is_full():
                page.has_more = True
                return
            if not (stretch and stretch.start <= position <= stretch.end):
                stretch = await self._catch_up(partition, position, page)
            place.positions[partition] = _take(stretch, position, filter_, page)
            if page.has_more and partition.topic not in self.topics:
                return  # its feed's later events are in another topic

    def _filter_at(self, place: ReaderPosition) -> Filter:
        former = [mark for mark in place.feeds if mark not in self._all.marks]
        place.feeds = (*former, *self._marks) if self._marks else ()
        return Filter(self.reader, lambda feed: mark_of(feed) in former) if former else self._filter

    async def _locate(self, place: ReaderPosition) -> None:
        """Add the partitions that are newer than the cursor, from when its reader began."""
        stretches = self._tail.stretches
        followed = {partition.topic for partition in stretches} & self.topics
        unknown = {partition.topic for partition in stretches.keys() - place.positions.keys()}
        for topic in (unknown & self.topics) | (self.topics - followed):
            place.positions = {**await self._log.offsets_at(topic, place.since), **place.positions}

    async def _left_unread(self, place: ReaderPosition) -> list[Partition]:
        """A topic that its feed has left stays in the cursor for as long as it exists: the feed's
        owner may still have the older file, or the edit may be taken back."""
        unread = []
        for topic in {partition.topic for partition in place.positions} - self.topics:
            extents = await self._log.extents(topic)
            for partition in [each for each in place.positions if each.topic == topic]:
                if partition not in extents or place.positions[partition] > extents[partition].end:
                    del place.positions[partition]
                elif place.positions[partition] < extents[partition].end:
                    unread.append(partition)
        return unread

    async def _catch_up(self, partition: Partition, position: int, page: ReaderPage) -> Stretch:
        """For a position outside the shared stretch."""
        stretch = Stretch(position)
        async with self._all.catching_up:
            extent = (await self._log.extents(partition.topic)).get(partition)
            if extent is None or not extent.first <= position <= extent.end:
                raise PositionLost(partition)
            if position < extent.end:
                async with self._log.reader({partition: position}) as reader:
                    for chunk in await reader.read(_CATCH_UP_SECONDS):
                        stretch.extend(chunk)
        page.has_more |= position < stretch.end < extent.end
        return stretch


def _take(stretch: Stretch, position: int, filter_: Filter, page: ReaderPage) -> int:
    """Fill the page from `position` on. Returns the position after it."""
    for offset, message in stretch.from_(position):
        if filter_.takes(message):
            if page.is_full():
                page.has_more = True
                return offset
            page.bodies.append(message.body)
            page.size += len(message.body)
    return stretch.end
