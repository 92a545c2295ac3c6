"""Answers readers' polls. A waiting poll is woken only by events of its reader's feeds."""

import asyncio
import time
from collections.abc import Sequence, Set

from bridge.concurrency import within
from bridge.config import Config, ReaderSettings
from bridge.events import fingerprint
from bridge.filters import Filter
from bridge.log.follower import Follower, Head, Logged
from bridge.metrics import Metrics
from bridge.outlets.pull.cursors import Cursors, ReaderPosition, mark_of
from bridge.outlets.pull.paging import Expired, ReaderPage, fill, locate
from bridge.store.seam import Partition, PositionLost, Store

_RECHECK_SECONDS = 0.05


class Busy(Exception):
    """The reader has too many polls under way."""


class PullFeeds:
    """All readers of one replica."""

    def __init__(self, store: Store, follower: Follower, metrics: Metrics, *_: object) -> None:
        self.store = store
        self.follower = follower
        self.metrics = metrics
        self.by_name: dict[str, PullFeed] = {}
        self.marks: Set[int] = frozenset()  # of the feeds in the file
        self._by_token: dict[str, PullFeed] = {}

    def configure(self, config: Config) -> None:
        before, self.by_name = self.by_name, {}
        self.marks = frozenset(map(mark_of, config.feeds)) if config.readers else frozenset()
        for name, reader in config.readers.items():
            topics, feed = config.topics_of(reader), before.get(name)
            if not (
                feed and feed.topics == topics and (feed.reader is reader or feed.reader == reader)
            ):
                feed = PullFeed(name, reader, topics, self)
            self.by_name[name] = feed
        for name, feed in before.items():
            if self.by_name.get(name) is not feed:
                feed.revoke()
        self._by_token = {feed.token_digest: feed for feed in self.by_name.values()}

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
        self.token_digest = fingerprint(reader.token.get_secret_value())
        self.polls = 0  # under way
        self.polled_at: float | None = None
        self._is_revoked = False  # by a reload: its waiting polls get nothing more
        self._all = all_
        self._follower = all_.follower
        self._feeds = frozenset(reader.feeds) if reader.feeds else None
        self._filter = Filter(reader)
        self._marks = tuple(map(mark_of, reader.feeds or ()))
        self._served = all_.metrics.reader_events.labels(name)
        self._news = asyncio.Event()  # replaced whenever it is set
        self._subscription = all_.follower.subscribe(topics, self._feeds, self._note_events)
        self._subscription.on_change = self._follow_heads
        for topic in self._subscription.topics:
            topic.readers += 1
        self._follow_heads()

    def revoke(self) -> None:
        self._is_revoked = True
        for topic in self._subscription.topics:
            topic.readers -= 1
        self._subscription.close()
        self._wake()

    async def current_cursor(self) -> str:
        place = ReaderPosition(time.time(), {}, self._marks)
        for topic in self.topics:
            heads = self._follower.topic(topic).heads
            for partition, extent in (await self._all.store.log.extents(topic)).items():
                head = heads.get(partition)
                is_at_end = head and head.position == extent.end
                place.move(partition, extent.end, head.anchor if head and is_at_end else None)
        return self._cursors().issue(place)

    async def poll(self, after: str, wait: float) -> ReaderPage:
        """Raises `Busy`, `Expired` or a `StoreError`."""
        place = self._cursors().place(after)
        if place is None:
            raise Expired
        if self.polls >= self.reader.polls_at_once:
            raise Busy
        self.polls += 1
        self.polled_at = time.time()
        try:
            page = await self._next_page(place, time.monotonic() + wait)
        finally:
            self.polls -= 1
        self._served.inc(len(page.bodies))
        page.cursor = self._cursors().issue(place)
        return page

    async def _next_page(self, place: ReaderPosition, until: float) -> ReaderPage:
        while not self._is_revoked:
            news, page = self._news, ReaderPage()
            try:
                await self._fill(page, place)
            except PositionLost as lost:  # the next round finds out why
                if head := self._follower.topic(lost.partition.topic).heads.get(lost.partition):
                    await self._follower.look_at(head)
                page.has_more = page.is_out_of_order = True
            left = until - time.monotonic()
            if page.bodies or left <= 0:
                return page
            if page.is_out_of_order:
                await asyncio.sleep(_RECHECK_SECONDS)
            elif not page.has_more:
                await within(left, news.wait())
        return ReaderPage()

    async def _fill(self, page: ReaderPage, place: ReaderPosition) -> None:
        heads = await self._heads(place)
        if not await locate(self._follower, heads, place):
            raise Expired(self._cursors().issue(place))
        former = [mark for mark in place.feeds if mark not in self._all.marks]
        place.feeds = (*former, *self._marks) if self._marks else ()
        if former:
            filter_ = Filter(self.reader, lambda feed: mark_of(feed) in former)
            await fill(page, self._follower, heads, place, None, filter_)
        else:
            await fill(page, self._follower, heads, place, self._feeds, self._filter)

    async def _heads(self, place: ReaderPosition) -> list[Head]:
        """A topic that its feed has left stays in the cursor for as long as it exists: the feed's
        owner may still have the older file, or the edit may be taken back."""
        heads: list[Head] = []
        for name in {*self.topics, *(partition.topic for partition in place.positions)}:
            topic = self._follower.topic(name)
            await topic.wait_until_known()
            heads += topic.heads.values()
            if not topic.heads and name not in self.topics:
                place.leave(name)
        return heads

    def _cursors(self) -> Cursors:
        return Cursors(self._all.store.secret, self.name)

    def _follow_heads(self) -> None:
        self._subscription.lost.clear()
        for head in list(self._subscription.unstarted()):
            self._subscription.start(head, head.position)
        self._wake()

    def _note_events(self, partition: Partition, events: Sequence[Logged]) -> int:
        self._wake()
        return len(events)

    def _wake(self) -> None:
        news, self._news = self._news, asyncio.Event()
        news.set()
