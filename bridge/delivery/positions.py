"""Where an endpoint is in each partition.

Mostly that is just where its subscription is. A *mark* says more: where it is to start, what it
has settled already, or what it is to send again.
"""

import copy
from collections.abc import Iterable, Mapping, Sequence, Set

from bridge.delivery.delivery import Delivery
from bridge.delivery.state import Position
from bridge.events import CONTENT_PREFIX
from bridge.log.follower import Anchor, Logged, Subscription
from bridge.store.seam import Partition


class Positions:
    def __init__(self, stored: Iterable[Position]) -> None:
        self.marks = {position.partition: position for position in stored}
        self.subscription: Subscription | None = None  # while the endpoint runs

    def partitions(self) -> Set[Partition]:
        return self.marks.keys() | (self.subscription.partitions if self.subscription else ())

    def lagging(self) -> Set[Partition]:
        """Those in which it may have events left to read."""
        if not (subscription := self.subscription):
            return {partition for partition, mark in self.marks.items() if mark.behind}
        return subscription.behind | (self.marks.keys() - subscription.partitions)

    def is_replaying(self) -> bool:
        return any(mark.rerun and mark.rerun.before is None for mark in self.marks.values())

    def of_unread(self, partition: Partition) -> Position:
        """A copy, which does not know the window."""
        subscription, mark = self.subscription, self.marks.get(partition)
        if subscription and partition in subscription.lost:
            return _advanced(mark, partition, *subscription.lost[partition], behind=True)
        if subscription and partition in subscription.partitions:
            is_behind = partition in subscription.behind
            return _advanced(mark, partition, *subscription.place(partition), behind=is_behind)
        position = copy.deepcopy(self.marks[partition])
        position.behind |= subscription is not None
        return position

    def to_store(self, window: Iterable[Delivery]) -> list[Position]:
        positions = {
            partition: self.of_unread(partition) for partition in sorted(self.partitions())
        }
        _add_owed(positions, window)
        for partition, position in positions.items():
            if position.rerun and position.first_needed >= position.rerun.resume:
                position.rerun = None
            self._keep_mark(partition, position)
        return list(positions.values())

    def pending(self, partition: Partition, events: Sequence[Logged]) -> Sequence[Logged]:
        mark = self.marks.get(partition)
        return mark.pending(events) if mark else events

    def mark(self, partition: Partition) -> Position:
        """The partition's mark, brought up to date, for changing it."""
        self.marks[partition] = mark = self.of_unread(partition)
        return mark

    def owe_again(self, deliveries: Sequence[Delivery]) -> list[Position]:
        """Take deliveries back from the window. Returns the marks that they went into."""
        partitions = {each.partition for each in deliveries if each.partition}
        marks = {partition: self.mark(partition) for partition in partitions}
        _add_owed(marks, deliveries)
        for mark in marks.values():
            mark.behind = True
        return list(marks.values())

    def note_losses(self) -> None:
        assert self.subscription is not None
        for partition in list(self.subscription.lost):
            self.mark(partition)
            del self.subscription.lost[partition]

    def close(self) -> None:
        if subscription := self.subscription:
            self.note_losses()
            for partition in self.partitions():
                self.mark(partition)
            subscription.close()
            self.subscription = None

    def _keep_mark(self, partition: Partition, stored: Position) -> None:
        """Drop a mark that has nothing more to say, so that an idle endpoint holds none."""
        subscription, mark = self.subscription, self.marks.get(partition)
        if mark:
            mark.rerun = stored.rerun
            if subscription and partition in subscription.partitions:
                passed = subscription.place(partition)[0] >= mark.next
                if passed and not (stored.rerun or stored.ahead or stored.settled):
                    del self.marks[partition]


def _advanced(
    mark: Position | None, partition: Partition, offset: int, anchor: Anchor | None, *, behind: bool
) -> Position:
    position = Position(partition, offset, behind=behind)
    position.set_anchor(anchor)
    if mark:
        position.owed = {each for each in mark.owed if each >= offset}
        position.ahead = {each for each in mark.ahead if each >= offset}
        position.settled = {source: at for source, at in mark.settled.items() if at > offset}
        position.rerun = mark.rerun
        if mark.next > offset:
            position.next = mark.next
            position.set_anchor(mark.anchor)
    return position


def _add_owed(positions: Mapping[Partition, Position], deliveries: Iterable[Delivery]) -> None:
    firsts = {partition: position.first_needed for partition, position in positions.items()}
    for delivery in deliveries:
        if partition := delivery.partition:
            positions[partition].owed.add(delivery.offset)
            if delivery.offset < firsts[partition]:
                firsts[partition] = delivery.offset
                positions[partition].set_anchor(_anchor_of(delivery))


def _anchor_of(delivery: Delivery) -> Anchor | None:
    message = delivery.message
    if message.replay:  # its ID may have been changed
        return None
    key = message.subject if message.type.startswith(CONTENT_PREFIX) else message.id
    return Anchor(delivery.offset, (key or "").encode(), message.time)
