"""The events of some topics for a command that shows them, each feed's in order."""

import asyncio
from collections.abc import AsyncGenerator, Collection, Sequence, Set

from bridge.concurrency import within
from bridge.events import Message
from bridge.log.follower.follower import Follower
from bridge.log.follower.stretch import Logged
from bridge.log.follower.subscription import Subscription
from bridge.store.seam import Partition, PositionLost

_CHECK_SECONDS = 0.05  # whether the end has been reached, or the store has failed


class EventStream:
    def __init__(self, follower: Follower, topics: Collection[str], feeds: Set[str] | None) -> None:
        self._follower = follower
        self._batch: list[Message] = []
        self._news = asyncio.Event()
        self._subscription: Subscription = follower.subscribe(topics, feeds, self._take)
        self._subscription.on_change = self._news.set

    async def skip_to_end(self) -> None:
        await self._wait_until_known()
        for head in list(self._subscription.unstarted()):
            self._subscription.start(head, head.position)

    async def batches(self, *, follow: bool) -> AsyncGenerator[list[Message]]:
        """Without `follow`, up to the log's present end. A new partition is read from its start."""
        subscription, ends = self._subscription, dict[Partition, int]()
        await self._wait_until_known()
        for topic in subscription.topics if not follow else ():
            for head in list(topic.heads.values()):
                await self._follower.look_at(head)
                ends[head.partition] = head.extent.end
        while True:
            self._news.clear()
            if subscription.lost:
                raise PositionLost(next(iter(subscription.lost)))
            for head in list(subscription.unstarted()):
                subscription.start(head, head.extent.first)
            if self._batch:
                batch, self._batch = self._batch, []
                subscription.wake()
                yield batch
            elif not follow and all(subscription.place(each)[0] >= ends[each] for each in ends):
                return
            else:
                self._follower.raise_fault(passing_too=not follow)
                await within(_CHECK_SECONDS * (20 if follow else 1), self._news.wait())

    async def _wait_until_known(self) -> None:
        for topic in self._subscription.topics:
            await topic.wait_until_known()

    def _take(self, partition: Partition, events: Sequence[Logged]) -> int:
        if self._batch:
            return 0
        self._batch = [message for _, message in events]
        self._news.set()
        return len(events)
