"""What the follower knows of one topic: where each partition ends, who reads it, what is wrong."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence, Set
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, NamedTuple

from bridge.log.follower.stretch import Anchor, Decode, Stretch, last_anchor
from bridge.store.seam import Chunk, Entry, Extent, Partition, Refused, StoreError, Unavailable

if TYPE_CHECKING:
    from bridge.log.follower.subscription import Subscription

# The gateway's own transactions time out after 10 s, and brokers look for such every 10 s.
HELD_BACK_SECONDS = 25.0
FAILING_SECONDS = 30.0


class LogFault(NamedTuple):
    """Why a topic cannot be read. It needs an operator."""

    topic: str
    state: Literal["read_refused", "read_failing", "held_back"]
    error: str
    advice: str


class Head:
    """The follower's own place in a partition, which is its end."""

    def __init__(
        self, topic: "FollowedTopic", partition: Partition, extent: Extent, anchor: Anchor | None
    ) -> None:
        self.topic = topic
        self.partition = partition
        self.extent = extent  # at the last look
        self.position = extent.end
        self._anchor = anchor
        self._passed: Sequence[Entry] = ()  # the newest records, until the anchor is asked for
        self.is_verified = True  # False after a failed read: the topic may have been recreated
        self.latest: tuple[int, Chunk] | None = None  # with its start, while someone watches
        self.waiting: dict[Subscription, None] = {}  # behind, and with room
        self.is_catching_up = False
        self.fetching = asyncio.Lock()

    @property
    def anchor(self) -> Anchor | None:
        """The last record before the position."""
        passed, self._passed = self._passed, ()
        with suppress(StoreError):
            self._anchor = last_anchor(passed) or self._anchor
        return self._anchor

    def move_past(self, chunk: Chunk) -> None:
        self.latest = (self.position, chunk) if self.topic.watchers else None
        self.position = chunk.position
        if chunk.entries != []:  # asking for their number would unpack them
            self._passed = chunk.entries

    @property
    def is_current(self) -> bool:
        return self.topic.heads.get(self.partition) is self


class FollowedTopic:
    def __init__(self, name: str, decode: Decode, *, compacted: bool) -> None:
        self.name = name
        self.decode = decode
        self.compacted = compacted
        self.heads: dict[Partition, Head] = {}
        self.looked_at = 0.0  # when the last look that succeeded began
        self.look_again = asyncio.Event()
        self.moved = asyncio.Event()  # pulses when a head moves, comes or goes
        self.kept_until = 0.0  # even if nobody uses it
        self.watchers = 0  # of its raw records
        self.readers = 0  # subscriptions that come back for new events after they were told of them
        self.subscriptions: set[Subscription] = set()
        self._of_all_feeds: set[Subscription] = set()
        self._by_feed: dict[str, set[Subscription]] = defaultdict(set)
        self._failures: dict[bool, tuple[StoreError, float]] = {}  # and since when
        self._open_transactions: dict[tuple[Partition, int], float] = {}  # and since when

    @property
    def is_in_use(self) -> bool:
        return bool(self.watchers or self.subscriptions) or time.monotonic() < self.kept_until

    @property
    def is_failing(self) -> bool:
        return bool(self._failures)

    async def wait_until_known(self) -> None:
        """Until its partitions are. Raises the `StoreError` of a look that fails."""
        while not (failure := self._failures.get(False)):
            if self.looked_at:
                return
            await self.moved.wait()
        raise (Refused if isinstance(failure[0], Refused) else Unavailable)(str(failure[0]))

    def add(self, subscription: "Subscription", feeds: Set[str] | None) -> None:
        self.subscriptions.add(subscription)
        if feeds is None:
            self._of_all_feeds.add(subscription)
        for feed in feeds or ():
            self._by_feed[feed].add(subscription)

    def remove(self, subscription: "Subscription", feeds: Set[str] | None) -> None:
        self.subscriptions.discard(subscription)
        self._of_all_feeds.discard(subscription)
        for feed in feeds or ():
            self._by_feed[feed].discard(subscription)
            if not self._by_feed[feed]:
                del self._by_feed[feed]

    def concerned_by(self, stretch: Stretch) -> "set[Subscription]":
        if not stretch.events:
            return set()
        feeds = stretch.by_feed().keys() & self._by_feed.keys() if self._by_feed else ()
        return self._of_all_feeds.union(*(self._by_feed[feed] for feed in feeds))

    def pulse(self) -> None:
        self.moved.set()
        self.moved.clear()

    def note_failure(self, error: StoreError | None, *, of_the_past: bool = False) -> None:
        """None says that it is over. A damaged record in the past fails only who reads it."""
        since = self._failures.pop(of_the_past, (error, time.monotonic()))[1]
        if error:
            self._failures[of_the_past] = error, since

    def note_open_transactions(self, offsets: Mapping[Partition, int]) -> None:
        now = time.monotonic()
        self._open_transactions = {
            each: self._open_transactions.get(each, now) for each in offsets.items()
        }

    def faults(self) -> Iterator[LogFault]:
        now = time.monotonic()
        match self._failures.get(False) or self._failures.get(True):
            case (Refused() as error, _):
                advice = "Grant the rights that `threadpage-bridge kafka plan` lists."
                yield LogFault(self.name, "read_refused", str(error), advice)
            case (error, since) if now - since >= FAILING_SECONDS:
                advice = "Check the store. Reading goes on by itself once it answers."
                yield LogFault(self.name, "read_failing", str(error), advice)
        for (partition, offset), since in self._open_transactions.items():
            if now - since >= HELD_BACK_SECONDS:
                yield _held_back(partition, offset)


def _held_back(partition: Partition, offset: int) -> LogFault:
    topic, number = partition
    where = f"--topic {topic} --partition {number}"
    return LogFault(
        topic,
        "held_back",
        f"a producer has left a transaction open in {topic}, partition {number}, at offset "
        f"{offset}, and no event behind it can be read",
        f"Find the producer with Kafka's `kafka-transactions.sh describe-producers {where}`, and "
        f"make it commit. Or end it with `kafka-transactions.sh abort {where} --start-offset "
        f"{offset}`.",
    )
