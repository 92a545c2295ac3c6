"""Which of the target's partitions a record goes to, and where the source's offsets end up."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from bridge.migration.marks import Landing
from bridge.store.seam import Extent


def name_in(source: str) -> str:
    """The feed or endpoint that a `ce_source` such as /feeds/notes stands for."""
    return source.split("/", 2)[-1]


@dataclass(frozen=True)
class Route:
    source: str
    target: str
    extents: Mapping[int, Extent]  # of the source's partitions
    partitions: int  # of the target

    @property
    def keeps_partitions(self) -> bool:
        return len(self.extents) == self.partitions

    def partition_of(self, number: int, name: str | None) -> int:
        """`name` is the record's feed or endpoint. It goes where that would begin on the target."""
        if self.keeps_partitions or name is None:
            return number % self.partitions
        return zlib.crc32(name.encode()) % self.partitions


class Places:
    """The offsets of one copied topic that endpoints refer to, as they are in the target."""

    def __init__(self, route: Route, ends: Mapping[int, int], landings: Iterable[Landing]) -> None:
        self.route = route
        self.ends = ends
        self.sources: dict[str, list[tuple[str, int, int]]] = defaultdict(list)  # by `name_in`
        self._cuts: dict[tuple[int, int], tuple[Landing, Mapping[int, int]]] = {}
        self._records: dict[tuple[int, int], tuple[int, int]] = {}
        for landing in landings:
            bases = landing.bases or {}
            for number, offset, counts in landing.cuts:
                self._cuts[number, offset] = landing, counts
            for number, offset, to, count in landing.records:
                self._records[number, offset] = to, bases[to] + count
            for source in landing.sources:
                self.sources[name_in(source[0])].append(source)

    def cut(self, number: int, offset: int, to: int) -> int:
        """The offset in `to` that parts what came from before this place from what came after."""
        if (number, offset) not in self._cuts:
            return self.ends[to]
        landing, counts = self._cuts[number, offset]
        return (landing.bases or {}).get(to, landing.floors[to]) + counts.get(to, 0)

    def records(self, number: int, offsets: Iterable[int], to: int) -> set[int]:
        """Where those of these records are that went to `to`."""
        found = filter(None, (self._records.get((number, offset)) for offset in offsets))
        return {offset for partition, offset in found if partition == to}
