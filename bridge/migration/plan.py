"""Whether a migration between two stores may go ahead, and which topic goes where."""

from collections.abc import Mapping, Set
from dataclasses import dataclass

from bridge.migration.marks import Arrival
from bridge.migration.survey import Survey
from bridge.store.seam import Log, Refused

_START_AFRESH = "Give the target another `name`, or delete its topics or its file"


@dataclass(frozen=True)
class Plan:
    source: Survey
    target: Survey
    topics: Mapping[str, str]  # those to copy, each with its name in the target
    starts: Mapping[str, Mapping[int, int]]  # going back: the target has what is before these
    goes_back: bool  # to the store that the source was migrated from
    under_way: Arrival | None  # an earlier run of this same migration, finished or not

    def name_in_target(self, topic: str) -> str:
        return self.topics.get(topic) or _renamed(topic, self.source, self.target)


async def make_plan(
    source: Survey, target: Survey, source_log: Log, target_log: Log, shared: Set[str]
) -> Plan:
    """`shared` are topics that both stores use, as after a change of `name` on one cluster."""
    under_way = target.arrival if _leads_to(source, target) else None
    goes_back = _leads_to(target, source)
    earlier = source.arrival.topics if source.arrival and goes_back else {}
    came_from = {copy.target: topic for topic, copy in earlier.items()}
    topics = {
        topic: came_from.get(topic) or _renamed(topic, source, target)
        for topic in source.topics()
        if await _exists(source, source_log, topic)
    }
    topics = {old: new for old, new in topics.items() if not (old == new and old in shared)}
    starts = {copy.target: copy.ends or {} for copy in earlier.values()}
    if not under_way:
        _check_source(source)
        _check_target(target, goes_back)
        for topic in (new for old, new in topics.items() if old not in came_from):
            if any(e.first < e.end for e in (await target_log.extents(topic)).values()):
                raise Refused(f"{target.label} has records in {topic} already. {_START_AFRESH}")
    return Plan(source, target, topics, starts, goes_back, under_way)


async def _exists(source: Survey, log: Log, topic: str) -> bool:
    try:
        return bool(await log.extents(topic))
    except Refused:
        if source.uses(topic):
            raise
        return False


def _leads_to(one: Survey, other: Survey) -> bool:
    return bool(one.departure and other.arrival and one.departure.id == other.arrival.id)


def _renamed(topic: str, source: Survey, target: Survey) -> str:
    old, new = source.config.own_topics, target.config.own_topics
    if topic in target.config.event_topics:
        return topic
    names = zip((old.events, *old.reserved), (new.events, *new.reserved), strict=True)
    return dict(names).get(topic, topic)


def _check_source(source: Survey) -> None:
    if source.arrival and not source.arrival.finished:
        raise Refused(
            f"{source.label} has only a part of {source.arrival.origin}. Run that migration again "
            "to finish it, or give it up: run `threadpage-bridge migrate --reopen FILE` with the "
            "file of its source"
        )
    if source.departure:
        raise Refused(
            f"{source.label} was migrated to {source.departure.to}, so migrate from there. If that "
            "store is lost, first run `threadpage-bridge migrate --reopen FILE` on this one"
        )
    if source.moving:
        task = source.moving[0]
        raise Refused(
            f"the {task.kind} {task.name} is being moved. Run the gateway until the move has "
            "finished, then migrate"
        )
    if not source.has_tasks:
        raise Refused(f"{source.label} holds no feed or endpoint: check the file given as --from")


def _check_target(target: Survey, goes_back: bool) -> None:
    if target.arrival and target.arrival.topics and not target.arrival.finished:
        raise Refused(
            f"{target.label} holds a part of another migration, from {target.arrival.origin}. "
            f"{_START_AFRESH}"
        )
    if target.has_tasks and not goes_back:
        task = min([*target.feeds, *target.endpoints])
        raise Refused(
            f"{target.label} holds other state, such as that of the {task.kind} {task.name}. "
            f"{_START_AFRESH}"
        )
