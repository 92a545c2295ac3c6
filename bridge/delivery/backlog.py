"""Counts the events that an endpoint has not read yet, without keeping them.

Offsets would not do: they also count transaction markers, other feeds and filtered events.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress

from bridge.delivery.state import Position
from bridge.store.scan import scan
from bridge.store.seam import Entry, Extent, Log, Partition, StoreError


class Unread:
    def __init__(
        self,
        log: Log,
        positions: Mapping[Partition, Position],
        takes: Callable[[Position, Entry], object],
    ) -> None:
        self._log = log
        self._positions = positions
        self._takes = takes
        self._counted_to: dict[Partition, int] = {}
        self._counts: Counter[Partition] = Counter()

    def total(self) -> int:
        return self._counts.total() + sum(len(each.owed) for each in self._positions.values())

    def was_read(self, partition: Partition, offset: int) -> None:
        if offset < self._counted_to.get(partition, 0):
            self._counts[partition] -= 1

    def forget(self, partition: Partition) -> None:
        self._counted_to.pop(partition, None)
        self._counts.pop(partition, None)

    async def count(self) -> None:
        """Catch up with the end of the log. If the store fails, the count stays as it was."""
        with suppress(StoreError):
            uncounted = {
                partition: Extent(max(extent.first, self._start(partition)), extent.end)
                for topic in {partition.topic for partition in self._positions}
                for partition, extent in (await self._log.extents(topic)).items()
                if partition in self._positions
            }
            async with aclosing(scan(self._log, uncounted)) as chunks:
                async for partition, entries, position in chunks:
                    if partition not in self._positions:
                        return
                    start, at = self._start(partition), self._positions[partition]
                    taken = [
                        1 for each in entries if each.offset >= start and self._takes(at, each)
                    ]
                    self._counts[partition] += len(taken)
                    self._counted_to[partition] = position

    def _start(self, partition: Partition) -> int:
        return max(self._counted_to.get(partition, 0), self._positions[partition].next)
