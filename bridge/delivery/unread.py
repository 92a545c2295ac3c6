"""Looks at the events that an endpoint has not read yet, without keeping them."""

from collections.abc import Callable, Sequence

from bridge.delivery.positions import Positions
from bridge.delivery.sources import Selector
from bridge.log.follower import Follower, Logged
from bridge.store.seam import Partition


class UnreadScan:
    """From where the endpoint is now, to the end of the log and on with it. Close it."""

    def __init__(
        self,
        follower: Follower,
        positions: Positions,
        selector: Selector,
        note: Callable[[Partition, Sequence[Logged]], None] | None = None,
    ) -> None:
        own = positions.subscription
        assert own is not None
        self.count = 0  # offsets would not do: they also count markers, and others' events
        self._positions = Positions(
            map(positions.of_unread, positions.marks.keys() & own.partitions)
        )
        self._selector = selector
        self._note = note
        topics = [topic.name for topic in own.topics]
        self._subscription = follower.subscribe(topics, own.feeds, self._take)
        self._subscription.is_background = True
        self._subscription.start_like(own)

    @property
    def is_complete(self) -> bool:
        return not (self._subscription.behind or self._subscription.lost)

    @property
    def has_lost_its_place(self) -> bool:
        return bool(self._subscription.lost)

    def close(self) -> None:
        self._subscription.close()

    def _take(self, partition: Partition, events: Sequence[Logged]) -> int:
        selected = self._positions.pending(partition, self._selector.select(events))
        self.count += len(selected)
        if self._note:
            self._note(partition, selected)
        return len(events)
