"""Answers readers' polls. A waiting poll is woken only by events of its reader's feeds."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence, Set

from bridge.concurrency import within
from bridge.config import Config, ReaderSettings
from bridge.events import CONTENT_PREFIX, Message, fingerprint
from bridge.filters import Filter
from bridge.log.content import ContentIndex
from bridge.log.follower import Follower, Head, Logged
from bridge.log.follower.topic import FollowedTopic
from bridge.metrics import Metrics
from bridge.outlets.pull.cursors import Cursors, ReaderPosition, mark_of
from bridge.outlets.pull.former_secrets import FormerSecrets
from bridge.outlets.pull.paging import Expired, ReaderPage, fill, locate
from bridge.store.seam import Extent, Partition, PositionLost, Store
from bridge.task import RenameGuard
from bridge.topics import OwnTopics

_RECHECK_SECONDS = 0.05
_FOLLOWER_SECONDS = 5.0  # after which a first cursor begins a little early


class Busy(Exception):
    """The reader has too many polls under way."""


class PullFeeds:
    """All readers of one replica."""

    def __init__(
        self,
        store: Store,
        follower: Follower,
        metrics: Metrics,
        contents: ContentIndex,
        rename_guard: RenameGuard,
        topics: OwnTopics,
    ) -> None:
        self.store = store
        self.follower = follower
        self.metrics = metrics
        self.contents = contents
        self.rename_guard = rename_guard
        self.former_secrets = FormerSecrets(store.log, topics.state)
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
        self._erased_at = None if reader.customer else 0.0  # it gets nothing from before then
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

    async def first_cursor(self) -> str:
        now, from_start = time.time(), self.reader.start == "earliest"
        since = 0.0 if from_start else now
        place = ReaderPosition(since, {}, self._marks, caught_up_at=since, contents_from=now)
        for name in self.topics:
            topic, extents = self._follower.topic(name), await self._all.store.log.extents(name)
            if not from_start:  # the follower knows the last record, by which a copy is searched
                await within(_FOLLOWER_SECONDS, _until_followed(topic, extents))
            for partition, extent in extents.items():
                if head := None if from_start else topic.heads.get(partition):
                    place.move(partition, head.position, head.anchor)
                else:
                    place.move(partition, extent.first if from_start else extent.end, None)
        return self._cursors().issue(place)

    async def poll(self, after: str, wait: float) -> ReaderPage:
        """Raises `Busy`, `Expired` or a `StoreError`."""
        place = self._cursors().place(after)
        if place is None:
            raise Expired(await self._cursor_in_place_of(after))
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
        heads, now = await self._heads(place), time.time()
        content = next((h for h in heads if h.partition == self._all.contents.partition), None)
        if content and content.partition not in place.positions:
            place.contents_from = now
        holds = await locate(self._follower, heads, place)
        if not holds or (content and place.may_lack_removals(content, now)):
            raise Expired(self._resync_cursor(place))
        if content:
            await self._all.contents.wait_until_loaded()
        former = [mark for mark in place.feeds if mark not in self._all.marks]
        place.feeds = (*former, *self._marks) if self._marks else ()
        feeds, filter_ = self._feeds, self._filter
        if former:
            feeds, filter_ = None, Filter(self.reader, lambda feed: mark_of(feed) in former)
        await fill(page, self._follower, heads, place, feeds, await self._selector(filter_))
        if not page.has_more and not self._follower.faults():
            place.caught_up_at = now

    async def _selector(self, filter_: Filter) -> Callable[[Message], bool]:
        if self._erased_at is None:
            self._erased_at = await self._all.rename_guard.erased_at(self.reader.customer or "")
        erased_at, contents = self._erased_at, self._all.contents
        if not (erased_at or self.reader.content_types):
            return filter_.takes

        def takes(message: Message) -> bool:
            if message.time <= erased_at or not filter_.takes(message):
                return False
            return not (message.type.startswith(CONTENT_PREFIX) and contents.is_replaced(message))

        return takes

    async def _cursor_in_place_of(self, unknown: str) -> str:
        """For a cursor from before a migration, one that skips nothing."""
        for secret in await self._all.former_secrets.read():
            if former := Cursors(secret, self.name).place(unknown):
                return self._resync_cursor(ReaderPosition(former.read_until(), {}, former.feeds))
        return await self.first_cursor()

    def _resync_cursor(self, place: ReaderPosition) -> str:
        """A reader that keeps a copy of the notes can empty it: it gets all of them again."""
        place.contents_from = time.time()
        if self.reader.start == "earliest" and self.reader.content_types:
            content = self._all.contents.partition
            if head := self._follower.topic(content.topic).heads.get(content):
                place.move(content, head.extent.first, None)
                place.caught_up_at = 0.0
        return self._cursors().issue(place)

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


async def _until_followed(topic: FollowedTopic, extents: Mapping[Partition, Extent]) -> None:
    await topic.wait_until_known()
    for partition, extent in extents.items():
        while not (head := topic.heads.get(partition)) or head.position < extent.end:
            await topic.moved.wait()
