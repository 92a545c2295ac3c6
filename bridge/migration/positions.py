"""Turns endpoints' positions in the source into positions in the target.

Where partitions merge, an endpoint goes on from the earliest of its places. For each source of
events that it had read further, the position says up to where, so that nothing is sent again.
"""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing

from bridge.delivery.state import EndpointState, Position, Rerun
from bridge.events import ENDPOINT_PREFIX
from bridge.log.follower import Anchor
from bridge.migration.copying import Wanted
from bridge.migration.routes import Places
from bridge.store.scan import scan
from bridge.store.seam import Extent, Log, Partition

_EXPIRED = -1  # before any partition's start, so the endpoint finds that retention has passed it
_ANCHOR_REACH = 64  # offsets before a position, among which a record is looked for


async def complete(state: EndpointState, log: Log, extents: Mapping[Partition, Extent]) -> None:
    """Give it a position in each partition of the topics that it reads, as starting it would."""
    known = {position.partition for position in state.positions}
    topics = {partition.topic for partition in known}
    for partition in [each for each in extents if each.topic in topics and each not in known]:
        since = state.topics_since.get(partition.topic, state.since)
        start = (await log.offsets_at(partition.topic, since))[partition]
        state.positions.append(Position(partition, start))


def wanted_by(states: Iterable[EndpointState]) -> Mapping[Partition, Wanted]:
    wanted: dict[Partition, Wanted] = defaultdict(Wanted)
    for position in (position for state in states for position in state.positions):
        here = wanted[position.partition]
        here.cuts.update((0, position.next), position.settled.values())
        here.records.update(position.owed, position.ahead)
        if rerun := position.rerun:
            here.cuts.update((rerun.start, rerun.end, rerun.resume))
            here.records.update(rerun.owed)
    return wanted


class Translator:
    """For one copied topic."""

    def __init__(self, places: Places) -> None:
        self._places = places
        self._route = places.route
        self._all_sources = [source for some in places.sources.values() for source in some]
        self._of_endpoints = [s for s in self._all_sources if s[0].startswith(ENDPOINT_PREFIX)]

    def translate(self, positions: Sequence[Position], feeds: Sequence[str]) -> list[Position]:
        """`feeds` are those that the endpoint reads. An empty list means every feed."""
        extents = self._route.extents
        old = {p.partition.number: p for p in positions if p.partition.number in extents}
        lost = [n for n, position in old.items() if not _is_within(position, extents[n])]
        for number in lost:
            if old[number].next > extents[number].end:  # the topic was created anew
                old[number] = Position(old[number].partition, 0)
        new = {to: self._merged(old, to, sources) for to, sources in self._sources(old, feeds)}
        if lost:
            first = min(new.values(), key=lambda position: position.next)
            if first.next or any(at < extents[n].first for n in lost for at in old[n].owed):
                first.owed.add(_EXPIRED)
            else:  # it announces a gap only if the expired offsets held events of its feeds
                first.next = _EXPIRED
        return list(new.values())

    def _sources(
        self, old: Mapping[int, Position], feeds: Sequence[str]
    ) -> Iterator[tuple[int, list[tuple[str | None, int]]]]:
        """For each of the target's partitions, the endpoint's sources there with their old ones."""
        if self._route.keeps_partitions:
            for number, position in old.items():
                yield number, [(source, number) for source in (None, *position.settled)]
            return
        listed = [source for feed in feeds for source in self._places.sources.get(feed, ())]
        found: dict[int, list[tuple[str | None, int]]] = {to: [] for to in self._places.ends}
        for source, number, to in [*listed, *self._of_endpoints] if feeds else self._all_sources:
            found[to].append((source, number))
        yield from found.items()

    def _merged(
        self, old: Mapping[int, Position], to: int, sources: Sequence[tuple[str | None, int]]
    ) -> Position:
        places, end = self._places, self._places.ends[to]
        reached: dict[str | None, int] = {}
        for source, number in sources:
            offset = max(old[number].next, old[number].settled.get(source or "", 0))
            reached[source] = min(places.cut(number, offset, to), reached.get(source, end))
        new = Position(Partition(self._route.target, to), min(reached.values(), default=end))
        new.settled = {source: at for source, at in reached.items() if source and at > new.next}
        parts = {number: old[number] for _, number in sources}
        for number, position in parts.items():
            new.owed |= places.records(number, position.owed, to)
            new.ahead |= places.records(number, position.ahead, to)
        new.rerun = self._merged_rerun(parts, to)
        new.behind = new.first_needed < end
        return new

    def _merged_rerun(self, parts: Mapping[int, Position], to: int) -> Rerun | None:
        """One partition's is kept exactly. Merging several may send more again, but never less."""
        places = self._places
        reruns = {number: part.rerun for number, part in parts.items() if part.rerun}
        if not reruns:
            return None
        resumes = {n: part.rerun.resume if part.rerun else part.next for n, part in parts.items()}
        owed = {n: part.rerun.owed if part.rerun else part.owed for n, part in parts.items()}
        first = next(iter(reruns.values()))
        return Rerun(
            first.id,
            first.new_ids,
            start=min(places.cut(n, rerun.start, to) for n, rerun in reruns.items()),
            end=max(places.cut(n, rerun.end, to) for n, rerun in reruns.items()),
            resume=min(places.cut(n, resume, to) for n, resume in resumes.items()),
            owed=set().union(*(places.records(n, some, to) for n, some in owed.items())),
            before=first.before,
        )


def _is_within(position: Position, extent: Extent) -> bool:
    return extent.first <= position.first_needed and position.next <= extent.end


async def set_anchors(log: Log, positions: Iterable[Position]) -> None:
    """The record by which each will recognise its place: its oldest owed one, or the one before."""
    by_partition: dict[Partition, list[tuple[int, Position]]] = defaultdict(list)
    for position in positions:
        first = position.first_needed
        by_partition[position.partition].append((first + (first in position.owed), position))
    for partition, befores in by_partition.items():
        waiting, anchor = deque(sorted(befores, key=lambda each: each[0])), None
        extent = (await log.extents(partition.topic))[partition]
        around = Extent(max(extent.first, waiting[0][0] - _ANCHOR_REACH), waiting[-1][0])
        async with aclosing(scan(log, {partition: around})) as chunks:
            async for chunk in chunks:
                for entry in chunk.entries:
                    while waiting and waiting[0][0] <= entry.offset:
                        waiting.popleft()[1].set_anchor(anchor)
                    anchor = Anchor(entry.offset, entry.key, entry.time)
        for _, position in waiting:
            position.set_anchor(anchor)
