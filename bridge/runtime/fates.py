"""What has become of an event at each endpoint. Any replica can tell, from the store alone."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Set
from contextlib import aclosing, suppress

from bridge.delivery import with_watermark
from bridge.delivery.fate import Evidence, Fate, LoggedEvent, fate_of
from bridge.log.dead_letters import Kept, Letter
from bridge.log.dead_letters.records import letter_id
from bridge.log.history import PastAttempt
from bridge.runtime.plans import EndpointPlan, shard_of
from bridge.runtime.state import SHARD, read_states
from bridge.runtime.task_set import ReplicaServices
from bridge.task import TaskId

HISTORY_SECONDS = 2.0  # for reading it. Most attempts come soon after the event, and so first
MOST_ATTEMPTS = 200  # of one endpoint: an outage is probed with the same event for hours
_CLOCK_SKEW_SECONDS = 5.0


async def fates_of(
    services: ReplicaServices, plans: Mapping[TaskId, EndpointPlan], event: LoggedEvent
) -> list[Fate]:
    """In the order of `plans`. Raises a `StoreError`."""
    log, count = services.store.log, services.store.shard_count
    shards = {task: shard_of(plan.home, count) for task, plan in plans.items()}
    extents = await log.extents(services.topics.state)
    wanted = {each: extent for each, extent in extents.items() if each.number in shards.values()}
    # The state comes first: whatever it says is settled is then in the history and the letters.
    states = await read_states(log, wanted, only_tasks=[SHARD, *plans])
    await services.letters.catch_up()
    history = await _history_of(services, {task.name for task in plans}, event)

    def is_configured(feed: str) -> bool:
        return services.rename_guard.is_configured(TaskId("feed", feed))

    fates = []
    for task, plan in plans.items():
        state = with_watermark(states.get(shards[task], {}), task)
        evidence = Evidence(state, history[task.name], await _letter_of(services, task, event))
        fates.append(fate_of(task.name, plan.endpoint, event, evidence, is_configured))
    return fates


async def _history_of(
    services: ReplicaServices, endpoints: Set[str], event: LoggedEvent
) -> Mapping[str, list[PastAttempt]]:
    found: dict[str, list[PastAttempt]] = defaultdict(list)
    records = services.history.since(event.message.time - _CLOCK_SKEW_SECONDS, endpoints)
    with suppress(TimeoutError):
        async with asyncio.timeout(HISTORY_SECONDS), aclosing(records):
            async for endpoint, record in records:
                attempts = found[endpoint]
                attempts += record.attempts_at(*event)
                del attempts[MOST_ATTEMPTS // 2 : -MOST_ATTEMPTS // 2]
    return found


async def _letter_of(services: ReplicaServices, task: TaskId, event: LoggedEvent) -> Kept | None:
    key = Letter(str(task), event.message.feed, event.message.id, "", 0.0, 0).key(0)
    found = [each async for each in services.letters.load([letter_id(key)], bodies=False)]
    return found[0] if found else None
