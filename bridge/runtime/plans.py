"""The tasks that a configuration asks for, and the shard of each.

All feeds of an account share a shard, so that one scheduler governs the account's calls.
"""

import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass

from bridge.config import Config, EndpointSettings, Feed
from bridge.delivery import EndpointTask, OnAttempt, Sources
from bridge.feeds import FeedTask
from bridge.outlet_table import KINDS, load_outlet
from bridge.task import Context, Task, TaskId


@dataclass(frozen=True)
class FeedPlan:
    feed: Feed

    @property
    def home(self) -> TaskId:
        return TaskId("account", self.feed.account)

    def build(self, context: Context, on_attempt: OnAttempt) -> Task:
        return FeedTask(context, self.feed)


@dataclass(frozen=True)
class EndpointPlan:
    home: TaskId
    endpoint: EndpointSettings
    sources: Sources

    def build(self, context: Context, on_attempt: OnAttempt) -> Task:
        kind = load_outlet(self.endpoint.kind).build(context, self.endpoint)
        shown = on_attempt if KINDS[self.endpoint.kind].configured else None
        return EndpointTask(context, self.endpoint, kind, self.sources, shown)


Plan = FeedPlan | EndpointPlan


def plans_of(config: Config, before: Mapping[TaskId, Plan] = {}) -> dict[TaskId, Plan]:
    plans: dict[TaskId, Plan] = {
        TaskId("feed", name): FeedPlan(feed) for name, feed in config.feeds.items()
    }
    endpoints = dict(config.endpoints)
    for kind, row in KINDS.items():
        if not row.configured:
            endpoints |= load_outlet(kind).implied(config)
    now = time.time()
    for name, endpoint in endpoints.items():
        task, account = TaskId("endpoint", name), endpoint.lives_with()
        earlier = before.get(task)
        earlier = earlier if isinstance(earlier, EndpointPlan) else None
        if earlier and endpoint.customer and earlier.endpoint is endpoint:
            plans[task] = earlier  # nothing outside a customer's file bears on it
        else:
            home = TaskId("account", account) if account else task
            plans[task] = EndpointPlan(home, endpoint, _sources(config, endpoint, earlier, now))
    return plans


def _sources(
    config: Config, endpoint: EndpointSettings, earlier: EndpointPlan | None, now: float
) -> Sources:
    topics, further = (
        config.topics_of(endpoint),
        frozenset(endpoint.further_topics(config.own_topics)),
    )
    if earlier is None:
        return Sources(topics, further, now, now)
    is_edited = (earlier.endpoint.feeds, earlier.sources.further_topics) != (
        endpoint.feeds,
        further,
    )
    edited_at = now if is_edited else earlier.sources.edited_at
    return Sources(topics, further, earlier.sources.named_at, edited_at)


def shard_of(home: TaskId, shard_count: int) -> int:
    """Part of the stored format: state is found where this says."""
    return zlib.crc32(str(home).encode()) % shard_count
