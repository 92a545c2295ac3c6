"""The steps of a migration, in an order in which any of them can be interrupted."""

import uuid
from collections.abc import Set
from contextlib import aclosing
from dataclasses import dataclass, field

from bridge.config import Config
from bridge.events import Record
from bridge.migration import marks, positions
from bridge.migration.copying import Copier, OnCopied
from bridge.migration.marks import Arrival, Departure
from bridge.migration.plan import Plan, make_plan
from bridge.migration.states import StateCarrier
from bridge.migration.survey import Survey, survey
from bridge.migration.writer import Writer
from bridge.store import open_log, open_store
from bridge.store.scan import scan
from bridge.store.seam import Extent, Fenced, Log, Partition, Refused, Store

Progress = OnCopied


@dataclass
class Summary:
    source: str
    target: str
    feeds: int
    endpoints: int
    records: dict[str, int]  # by the topic's name in the source
    was_finished: bool = False  # by an earlier run
    sent_back: Set[str] = field(default_factory=set)  # endpoints that may get some events again

    @classmethod
    def of(cls, plan: Plan, records: dict[str, int]) -> "Summary":
        source, finished = plan.source, bool(plan.under_way and plan.under_way.finished)
        counts = len(source.feeds), len(source.endpoints)
        return cls(source.label, plan.target.label, *counts, records, finished)


async def preview(source: Config, target: Config) -> Summary:
    """What `migrate` would carry. It changes nothing, so a gateway may be running."""
    plan = await _plan_unopened(source, target)
    async with open_log(source) as log:
        return Summary.of(plan, {topic: await _count(plan, log, topic) for topic in plan.topics})


async def migrate(source: Config, target: Config, on_progress: Progress) -> Summary:
    """Raises a `StoreError`. After one, or after a crash, it goes on when it is called again."""
    plan = await _plan_unopened(source, target)  # so that a refused one creates nothing
    if plan.under_way and plan.under_way.finished:
        return Summary.of(plan, {})
    async with open_store(source) as old, open_store(target) as new:
        for store, side in (old, plan.source), (new, plan.target):
            await _take(store, side)
        await _check_offsets_are_its_own(old, plan.source)
        plan = await _plan(source, target, old.log, new.log)
        try:
            await _close_both(plan, old, new)
            # Only now can nobody change the source any more.
            plan = await _plan(source, target, old.log, new.log)
            async with new.open_shard(0) as shard:
                return await _carry(plan, old, new, Writer(shard), on_progress)
        except Fenced:
            raise Refused(
                "a gateway or another `migrate` has opened one of the two stores. Stop it, and run "
                "this command again"
            ) from None


async def reopen(config: Config) -> str:
    """Let gateways run on a store that was migrated away. Returns where it had gone."""
    async with open_log(config) as log:
        found = await survey(config, log)
    if found.arrival and found.arrival.topics and not found.arrival.finished:
        raise Refused(
            f"{found.label} has only a part of {found.arrival.origin}, so it stays closed. Run "
            "that migration again, or reopen its source"
        )
    if not found.departure:
        raise Refused(f"{found.label} was not migrated away, so there is nothing to reopen")
    lifted = [marks.record(marks.DEPARTURE, None), marks.record(marks.ARRIVAL, None)]
    async with open_store(config) as store:
        await _take(store, found)
        await _close(store, config, None, lifted)
    return found.departure.to


async def _plan_unopened(source: Config, target: Config) -> Plan:
    async with open_log(source) as old, open_log(target) as new:
        return await _plan(source, target, old, new)


async def _plan(source: Config, target: Config, old: Log, new: Log) -> Plan:
    ours, theirs = await survey(source, old), await survey(target, new)
    shared = await _shared(source, target, [source.own_topics.state, *ours.topics()])
    same_file = not (source.kafka or target.kafka) and ours.label == theirs.label
    if same_file or (source.name == target.name and source.own_topics.state in shared):
        raise Refused(
            f"--from and --to both mean {ours.label}. Give the target another `name`, `data_dir` "
            "or `kafka`"
        )
    return await make_plan(ours, theirs, old, new, shared)


async def _shared(source: Config, target: Config, topics: list[str]) -> set[str]:
    """Topics that both can reach. A cluster may go by several addresses, so IDs decide."""
    if not (source.kafka and target.kafka):
        return set()
    async with open_store(source) as old, open_store(target) as new:
        ours, theirs = await old.topic_ids(topics), await new.topic_ids(topics)
    one_address = bool({*source.kafka.bootstrap_servers} & {*target.kafka.bootstrap_servers})
    return {t for t, id_ in ours.items() if theirs.get(t) == id_ and (id_ or one_address)}


async def _take(store: Store, side: Survey) -> None:
    if await store.is_in_use():
        raise Refused(
            f"a gateway is running on {side.label}: stop all of its replicas first. One that was "
            "killed counts for a few seconds more"
        )
    store.keep("migration", None)
    await store.prepare()


async def _check_offsets_are_its_own(store: Store, source: Survey) -> None:
    if source.state_topic_ids - {(await store.topic(source.config.own_topics.state)).id}:
        raise Refused(
            f"{source.label} is a copy, in which the stored offsets do not hold yet. Run the "
            "gateway on it until its endpoints have caught up, then migrate"
        )


async def _close_both(plan: Plan, old: Store, new: Store) -> None:
    """The target first: a crash in between then leaves a source that still works."""
    source, target = plan.source, plan.target
    arrival = plan.under_way or Arrival(uuid.uuid4().hex, source.label)
    unfinished = (
        f"The migration from {source.label} to this store has not finished. Run the same "
        "`threadpage-bridge migrate` again."
    )
    claim = [] if plan.under_way else [marks.record(marks.ARRIVAL, arrival)]
    await _close(new, target.config, unfinished, claim)
    moved = (
        f"This store was migrated to {target.label}. Run the gateway there. To come back, run "
        "`threadpage-bridge migrate` with --from and --to swapped."
    )
    departure = marks.record(marks.DEPARTURE, Departure(arrival.id, target.label))
    await _close(old, source.config, moved, [departure])


async def _close(store: Store, config: Config, reason: str | None, marked: list[Record]) -> None:
    async with store.open_shard(0) as shard:
        await shard.commit(
            marks.closing(config.own_topics.state, store.shard_count, reason, marked)
        )
    for number in range(1, store.shard_count):  # fences a gateway that has not noticed its end
        async with store.open_shard(number):
            pass


async def _carry(
    plan: Plan, old: Store, new: Store, writer: Writer, on_progress: Progress
) -> Summary:
    extents: dict[Partition, Extent] = {}
    for topic in plan.topics:
        extents |= await old.log.extents(topic)
    for state in plan.source.endpoints.values():
        await positions.complete(state, old.log, extents)
    wanted = positions.wanted_by(plan.source.endpoints.values())

    copier = Copier(plan, old.log, new, writer, on_progress)
    await copier.resume()
    for topic in plan.topics:
        await copier.copy(topic, wanted)
    carrier = StateCarrier(plan, old, new, copier.places)
    await carrier.carry(writer)

    arrival = copier.arrival
    arrival.finished = True
    spent = [marks.DEPARTURE, *(f"{marks.LANDING}{n}" for n in range(len(copier.landings)))]
    last = [marks.record(marks.ARRIVAL, arrival), *(marks.record(key, None) for key in spent)]
    state_topic = plan.target.config.own_topics.state
    await writer.commit(marks.closing(state_topic, new.shard_count, None, last))
    summary = Summary.of(plan, {topic: copy.records for topic, copy in arrival.topics.items()})
    summary.sent_back = carrier.sent_back
    return summary


async def _count(plan: Plan, log: Log, topic: str) -> int:
    starts = plan.starts.get(topic, {})
    unread = {
        partition: Extent(max(extent.first, starts.get(partition.number, 0)), extent.end)
        for partition, extent in (await log.extents(topic)).items()
    }
    async with aclosing(scan(log, unread)) as chunks:
        return sum([len(chunk.entries) async for chunk in chunks])
