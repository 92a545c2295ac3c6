"""The stretches that were used last, so that those who read near each other share one fetch."""

from collections import defaultdict

from bridge.byte_budget import ByteBudget, Loan
from bridge.log.follower.stretch import Stretch
from bridge.store.seam import Partition

KEPT_BYTES = 16 * 2**20  # over all partitions
_SMALL_BYTES = 128 * 2**10  # a smaller stretch takes in the next, so that there are never many


class RecentStretches:
    def __init__(self, budget: ByteBudget) -> None:
        self._loan = Loan(budget)
        self._by_use: dict[Stretch, Partition] = {}  # the least recently used first
        self._by_partition: dict[Partition, list[Stretch]] = defaultdict(list)

    def find(self, partition: Partition, offset: int) -> Stretch | None:
        for stretch in reversed(self._by_partition.get(partition, ())):
            if stretch.start <= offset < stretch.end:
                self._by_use[stretch] = self._by_use.pop(stretch)
                return stretch
        return None

    def add(self, partition: Partition, stretch: Stretch) -> None:
        before = self.find(partition, stretch.start - 1)
        if before and before.end == stretch.start and before.size < _SMALL_BYTES:
            before.extend(stretch)
        else:
            self._by_partition[partition].append(stretch)
            self._by_use[stretch] = partition
        self._loan.resize(self._loan.size + stretch.size)
        while len(self._by_use) > 1 and (self._loan.size > KEPT_BYTES or len(self._by_use) > 512):
            self._drop(next(iter(self._by_use)))

    def forget(self, partition: Partition) -> None:
        for stretch in list(self._by_partition.get(partition, ())):
            self._drop(stretch)

    def close(self) -> None:
        self._loan.close()

    def _drop(self, stretch: Stretch) -> None:
        self._by_partition[self._by_use.pop(stretch)].remove(stretch)
        self._loan.resize(self._loan.size - stretch.size)
