"""Copies topics. A commit holds its records together with how far the copy has got."""

import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Set
from contextlib import aclosing
from dataclasses import dataclass, field

import msgspec

from bridge import commands
from bridge.events import FOLLOWS_HEADER, Headers, Record
from bridge.migration import marks
from bridge.migration.marks import Arrival, Landing, TopicCopy
from bridge.migration.merging import by_time
from bridge.migration.plan import Plan
from bridge.migration.routes import Places, Route, name_in
from bridge.migration.writer import Writer
from bridge.runtime.state import read_shard
from bridge.store.scan import scan
from bridge.store.seam import Entry, Extent, Log, Partition, Store

_BYTES_PER_RECORD = 300  # beside its value
_CUTS_IN_A_COMMIT = 500  # so that their record stays small
_TOMBSTONE_SECONDS = 12 * 3_600.0  # a store may drop an older one in the commit that writes it

OnCopied = Callable[[str, int, float], None]  # a topic, its records so far, and the part done


@dataclass
class Wanted:
    """The offsets in one of the source's partitions that endpoints refer to."""

    cuts: set[int] = field(default_factory=set)  # places between records
    records: set[int] = field(default_factory=set)


class Copier:
    def __init__(
        self, plan: Plan, source: Log, target: Store, writer: Writer, on_copied: OnCopied
    ) -> None:
        self.arrival = Arrival("", "")
        self.landings: list[Landing] = []
        self.places: dict[str, Places] = {}  # of the topics that are complete
        self._plan = plan
        self._source = source
        self._target = target
        self._writer = writer
        self._on_copied = on_copied
        self._home = Partition(plan.target.config.own_topics.state, 0)
        self._unstored: list[Record] = []

    async def resume(self) -> None:
        """Call it once the writer is open: only then is an earlier run's last commit settled."""
        state = (await read_shard(self._target.log, self._home))[marks.MIGRATION]
        self.arrival = msgspec.json.decode(state[marks.ARRIVAL], type=Arrival)
        while landing := marks.read(state, f"{marks.LANDING}{len(self.landings)}", Landing):
            self.landings.append(landing)
        if self.landings and self.landings[-1].bases is None:
            await self._find_bases()

    async def copy(self, topic: str, wanted: Mapping[Partition, Wanted]) -> None:
        extents = {p.number: extent for p, extent in (await self._source.extents(topic)).items()}
        name = self._plan.topics[topic]
        partitions = (await self._target.topic(name)).partitions
        if topic in self._plan.source.config.own_topics.reserved:
            extents, partitions = {0: extents[0]}, 1
        if topic not in self.arrival.topics:
            starts = dict(self._plan.starts.get(topic, {}))
            self.arrival.topics[topic] = TopicCopy(name, partitions, starts)
        copy = self.arrival.topics[topic]
        route = Route(topic, copy.target, extents, copy.partitions)
        if copy.ends is None:
            if (
                topic in self._plan.starts
                and topic in self._plan.source.config.own_topics.compacted
            ):
                await self._delete_outdated(route)
            await self._copy_records(route, copy, wanted)
            copy.ends = await self._ends(copy)
            await self._commit({})
        landings = [landing for landing in self.landings if landing.topic == topic]
        self.places[topic] = Places(route, copy.ends, landings)

    async def _copy_records(
        self, route: Route, copy: TopicCopy, wanted: Mapping[Partition, Wanted]
    ) -> None:
        unread = {
            Partition(route.source, n): Extent(max(extent.first, copy.next.get(n, 0)), extent.end)
            for n, extent in route.extents.items()
        }
        batch = _Batch(route, wanted, [e for e in self.landings if e.topic == route.source])
        is_commands = route.source == self._plan.source.config.own_topics.commands
        # Partitions that stay apart are read one after the other, which takes less memory.
        groups = [{p: e} for p, e in unread.items()] if route.keeps_partitions else [unread]
        for group in groups:
            async with aclosing(by_time(self._source, group)) as runs:
                async for run in runs:
                    for number, entry in run:
                        record = Record(entry.key, entry.value, entry.headers, entry.time)
                        if entry.value is None or is_commands:
                            record = _outdated(record)
                        elif entry.headers and entry.headers[-1][0] == FOLLOWS_HEADER:
                            record = await self._following(record, entry)
                        batch.add(number, entry, record)
                        copy.next[number] = entry.offset + 1
                        if batch.size >= self._writer.transaction_bytes or batch.has_many_cuts:
                            await self._commit_batch(batch, route, copy)
        await self._commit_batch(batch, route, copy)

    async def _commit_batch(self, batch: "_Batch", route: Route, copy: TopicCopy) -> None:
        records, landing = batch.take()
        copy.records += sum(landing.counts.values())
        if is_needed := bool(landing.cuts or landing.records or landing.sources):
            landing.floors = await self._ends(copy)
            self._unstored.append(marks.record(f"{marks.LANDING}{len(self.landings)}", landing))
            self.landings.append(landing)
        await self._commit({Partition(route.target, to): some for to, some in records.items()})
        if is_needed:
            await self._find_bases()
        done = sum(max(copy.next.get(n, 0) - e.first, 0) for n, e in route.extents.items())
        whole = sum(extent.end - extent.first for extent in route.extents.values())
        self._on_copied(route.source, copy.records, done / max(whole, 1))

    async def _commit(self, records: Mapping[Partition, list[Record]]) -> None:
        stored, self._unstored = [*self._unstored, marks.record(marks.ARRIVAL, self.arrival)], []
        await self._writer.commit({**records, self._home: stored})

    async def _find_bases(self) -> None:
        """Of the last commit, whose records are still the last ones in their partitions."""
        landing, log = self.landings[-1], self._target.log
        topic, landing.bases = self.arrival.topics[landing.topic].target, {}
        ends = await log.extents(topic)
        for to, count in landing.counts.items() if landing.cuts or landing.records else ():
            partition = Partition(topic, to)
            written = Extent(landing.floors[to], ends[partition].end)
            async with aclosing(scan(log, {partition: written})) as chunks:
                lasts = [chunk.entries[-1].offset async for chunk in chunks if chunk.entries]
            landing.bases[to] = lasts[-1] + 1 - count
        self._unstored.append(marks.record(f"{marks.LANDING}{len(self.landings) - 1}", landing))

    async def _ends(self, copy: TopicCopy) -> dict[int, int]:
        extents = await self._target.log.extents(copy.target)
        return {n: extents[Partition(copy.target, n)].end for n in range(copy.partitions)}

    async def _following(self, record: Record, entry: Entry) -> Record:
        """A feed's first record in a topic says where its records in the previous topic end."""
        *headers, (_, follows) = entry.headers
        topic, number, _ = follows.decode().split(":")
        if places := self.places.get(topic):
            route = places.route
            left = Partition(route.target, route.partition_of(int(number), _name_of(entry.headers)))
            end = (await self._target.log.offsets_at(left.topic, entry.time + 0.001))[left]
            headers.append((FOLLOWS_HEADER, f"{left.topic}:{left.number}:{end}".encode()))
        elif topic not in self._plan.topics:
            return record
        return msgspec.structs.replace(record, headers=headers)

    async def _delete_outdated(self, route: Route) -> None:
        """Going back: the source may have deleted a key so long ago that its tombstone is gone."""
        known: set[bytes] = set()
        async with aclosing(scan(self._source, await self._source.extents(route.source))) as chunks:
            async for chunk in chunks:
                known.update(entry.key for entry in chunk.entries)
        log, outdated = self._target.log, dict[bytes, Headers]()
        async with aclosing(scan(log, await log.extents(route.target))) as chunks:
            async for chunk in chunks:
                for entry in chunk.entries:
                    outdated.pop(entry.key, None)
                    if entry.value is not None and entry.key not in known:
                        outdated[entry.key] = entry.headers
        home = Partition(route.target, 0)
        await self._writer.write((home, Record(k, None, h)) for k, h in outdated.items())


class _Batch:
    """The records of the next commit, and the wanted places among them."""

    _landing: Landing

    def __init__(
        self, route: Route, wanted: Mapping[Partition, Wanted], earlier: list[Landing]
    ) -> None:
        self._route = route
        self._cuts: dict[int, deque[int]] = {}
        self._wanted_records: dict[int, Set[int]] = {}
        passed = {cut[:2] for landing in earlier for cut in landing.cuts}
        for number in route.extents:
            here = wanted.get(Partition(route.source, number), Wanted())
            self._cuts[number] = deque(sorted(c for c in here.cuts if (number, c) not in passed))
            self._wanted_records[number] = here.records
        self._routed: dict[tuple[bytes | None, int], int] = {}
        self._begin()

    def add(self, number: int, entry: Entry, record: Record) -> None:
        to = number if self._route.keeps_partitions else self._partition_of(number, entry)
        cuts = self._cuts[number]
        while cuts and cuts[0] <= entry.offset:
            self._landing.cuts.append((number, cuts.popleft(), self._counts()))
            self.has_many_cuts = len(self._landing.cuts) >= _CUTS_IN_A_COMMIT
        if entry.offset in self._wanted_records[number]:
            self._landing.records.append((number, entry.offset, to, len(self._records[to])))
        self._records[to].append(record)
        self.size += len(record.value or b"") + _BYTES_PER_RECORD

    def take(self) -> tuple[Mapping[int, list[Record]], Landing]:
        self._landing.counts = self._counts()
        taken = self._records, self._landing
        self._begin()
        return taken

    def _begin(self) -> None:
        self.size, self.has_many_cuts = 0, False
        self._records: dict[int, list[Record]] = defaultdict(list)
        self._landing = Landing(self._route.source, {}, {})

    def _counts(self) -> dict[int, int]:
        return {to: len(records) for to, records in self._records.items()}

    def _partition_of(self, number: int, entry: Entry) -> int:
        source = dict(entry.headers).get("ce_source")
        if (to := self._routed.get((source, number))) is None:
            to = self._route.partition_of(number, _name_of(entry.headers))
            self._routed[source, number] = to
            if source:
                self._landing.sources.append((source.decode(errors="replace"), number, to))
        return to


def _name_of(headers: Headers) -> str | None:
    source = dict(headers).get("ce_source")
    return name_in(source.decode(errors="replace")) if source else None


def _outdated(record: Record) -> Record:
    """A tombstone is kept young. A command that still waits names a shard of the source."""
    if record.value is None:
        young = max(record.time or 0.0, time.time() - _TOMBSTONE_SECONDS)
        return msgspec.structs.replace(record, time=young)
    item = commands.from_value(record.value)
    if isinstance(item, commands.Command) and item.expires > time.time():
        expired = commands.to_record(msgspec.structs.replace(item, expires=time.time()))
        return msgspec.structs.replace(record, value=expired.value)
    return record
