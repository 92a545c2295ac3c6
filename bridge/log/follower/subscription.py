"""One reader's offsets. In each partition it is at the head, behind it, or has not started."""

import asyncio
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from typing import TYPE_CHECKING

from bridge.log.follower.stretch import Anchor, Logged, Predecessor, Stretch, offset_of
from bridge.log.follower.topic import FollowedTopic, Head
from bridge.store.seam import Partition

if TYPE_CHECKING:
    from bridge.log.follower.follower import Follower

ORDER_RECHECK_SECONDS = 0.1  # while it waits for a feed's events in another partition
_CLOCK_SKEW_SECONDS = 5.0

# Is handed events in order, and returns how many of them it took. Fewer means that it is full.
Take = Callable[[Partition, Sequence[Logged]], int]


class Subscription:
    __slots__ = (
        "_behind",
        "_follower",
        "_heads",
        "_is_full",
        "_take",
        "_topics",
        "error",
        "feeds",
        "is_background",
        "lost",
        "on_change",
    )

    def __init__(
        self, follower: "Follower", topics: Iterable[str], feeds: Set[str] | None, take: Take
    ) -> None:
        """With `feeds` None, it is handed the events of all."""
        self.feeds = feeds
        self.is_background = False  # nobody waits for what it is handed
        self.lost: dict[Partition, tuple[int, Anchor | None]] = {}  # places that no longer hold
        self.error: Exception | None = None  # that `take` raised. It is handed nothing more
        self.on_change: Callable[[], None] = _ignore  # of the partitions, `lost` or `error`
        self._follower = follower
        self._take = take
        self._topics = {name: follower.topic(name) for name in topics}
        self._heads: dict[Partition, Head] = {}
        self._behind: dict[Partition, tuple[int, Anchor | None]] = {}
        self._is_full = False
        for topic in self._topics.values():
            topic.add(self, feeds)

    @property
    def topics(self) -> Iterable[FollowedTopic]:
        return self._topics.values()

    @property
    def partitions(self) -> Set[Partition]:
        """Those in which it has started."""
        return self._heads.keys()

    @property
    def behind(self) -> Set[Partition]:
        return self._behind.keys()

    def is_at(self, head: Head) -> bool:
        return head.partition in self._heads and head.partition not in self._behind

    def head_of(self, partition: Partition) -> Head | None:
        return self._heads.get(partition)

    def unstarted(self) -> Iterator[Head]:
        for topic in self._topics.values():
            yield from (head for head in topic.heads.values() if head.partition not in self._heads)

    def place(self, partition: Partition) -> tuple[int, Anchor | None]:
        """The next offset that it reads, and the record at it or else the last one before it."""
        head = self._heads[partition]
        return self._behind.get(partition) or (head.position, head.anchor)

    def start(self, head: Head, offset: int, anchor: Anchor | None = None) -> None:
        """Also to go back. From beyond the head it starts at the head, and is handed too much."""
        self._heads[head.partition] = head
        if offset < head.position:
            self._behind[head.partition] = offset, anchor
            if not self._is_full:
                self._follower.catch_up(head, self)

    def start_like(self, other: "Subscription") -> None:
        for partition, head in other._heads.items():
            self.start(head, *other.place(partition))

    def wake(self) -> None:
        """It has room again."""
        self._is_full = False
        for partition in self._behind:
            self._follower.catch_up(self._heads[partition], self)

    def leave(self, topic: str) -> None:
        self._topics.pop(topic).remove(self, self.feeds)
        for partition in [each for each in self._heads if each.topic == topic]:
            self._stop(partition)

    def close(self) -> None:
        for topic in list(self._topics):
            self.leave(topic)

    # The rest is called by the follower.

    def serve_new(self, head: Head, stretch: Stretch, anchor: Anchor | None) -> bool:
        """`anchor` is the head's before this stretch. Returns whether it may come back for it."""
        if self.is_at(head):
            self._hand_over(head, stretch, stretch.start, anchor)
            if not self.is_background:
                self._follower.last_served = self, time.monotonic()
        return head.partition in self._behind and not self._is_far_behind(head)

    def serve_old(self, head: Head, stretch: Stretch) -> None:
        if self._hand_over(head, stretch, *self._behind[head.partition]):
            if stretch.end >= head.position:
                del self._behind[head.partition]
            else:
                anchor = stretch.last_anchor() or self._behind[head.partition][1]
                self.start(head, stretch.end, anchor)

    def lose(self, partition: Partition) -> None:
        """Its place is gone from the log. Its owner finds out why, and starts it again."""
        if partition in self._heads:
            self.lost[partition] = self.place(partition)
            self._stop(partition)
            self.on_change()

    def awaited_by(self, predecessors: Iterable[Predecessor]) -> Predecessor | None:
        """The first of these whose earlier events it has yet to read."""
        for each in predecessors:
            if topic := self._topics.get(each.partition.topic):
                started = each.partition in self._heads
                if comes_too_early(each, topic, self.place(each.partition)[0] if started else -1):
                    return each
        return None

    def _hand_over(self, head: Head, stretch: Stretch, start: int, anchor: Anchor | None) -> bool:
        """Returns whether it took all."""
        events = stretch.between(start, head.position, self.feeds)
        allowed = len(events)
        if stretch.predecessors:
            offsets = set(map(offset_of, events))
            if awaited := self.awaited_by(p for p in stretch.predecessors if p.offset in offsets):
                allowed = bisect_left(events, awaited.offset, key=offset_of)
        try:
            taken = self._take(head.partition, events[:allowed]) if allowed else 0
        except Exception as error:  # a fault of one subscriber must not stop the follower
            self.error, self._is_full = error, True
            self._behind[head.partition] = start, anchor
            self.on_change()
            return False
        if taken == len(events):
            return True
        offset, message = events[taken]
        self._behind[head.partition] = offset, stretch.anchor_at(offset, message)
        if taken < allowed:
            self._is_full = True
        else:
            asyncio.get_running_loop().call_later(ORDER_RECHECK_SECONDS, self.wake)
        return False

    def _is_far_behind(self, head: Head) -> bool:
        """So far behind that the newest events will have been dropped before it gets to them."""
        return head.position - self._behind[head.partition][0] > 20_000

    def _stop(self, partition: Partition) -> None:
        self._heads.pop(partition).waiting.pop(self, None)
        self._behind.pop(partition, None)


def comes_too_early(predecessor: Predecessor, old_topic: FollowedTopic, position: int) -> bool:
    """Whether a reader at `position` in the feed's old partition must read on there first."""
    end = predecessor.end
    if old_topic.looked_at > predecessor.time + _CLOCK_SKEW_SECONDS:  # it may have been recreated
        head = old_topic.heads.get(predecessor.partition)
        end = min(end, head.extent.end if head else -1)
    return position < end


def _ignore() -> None:
    pass
