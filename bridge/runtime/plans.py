"""The tasks that a configuration asks for, and the shard of each.

All feeds of an account share a shard, so that one scheduler governs the account's calls.
"""

import time
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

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
    named_at: float = field(compare=False)  # when this replica first saw it: its "now"

    def build(self, context: Context, on_attempt: OnAttempt) -> Task:
        kind = load_outlet(self.endpoint.kind).build(context, self.endpoint)
        return EndpointTask(context, self.endpoint, kind, self.sources, self.named_at, on_attempt)


Plan = FeedPlan | EndpointPlan


def plans_of(config: Config, before: Mapping[TaskId, Plan] = {}) -> dict[TaskId, Plan]:
    plans: dict[TaskId, Plan] = {
        TaskId("feed", name): FeedPlan(feed) for name, feed in config.feeds.items()
    }
    endpoints = dict(config.endpoints)
    for kind, row in KINDS.items():
        if not row.configured:
            endpoints |= load_outlet(kind).implied(config)
    for name, endpoint in endpoints.items():
        task, account = TaskId("endpoint", name), endpoint.lives_with()
        one_lane = len(endpoint.feeds or config.feeds) == 1 and endpoint.ordering == "feed"
        sources = Sources(config.topics_of(endpoint), one_lane)
        earlier = before.get(task)
        named_at = earlier.named_at if isinstance(earlier, EndpointPlan) else time.time()
        home = TaskId("account", account) if account else task
        plans[task] = EndpointPlan(home, endpoint, sources, named_at)
    return plans


def shard_of(home: TaskId, shard_count: int) -> int:
    """Part of the stored format: state is found where this says."""
    return zlib.crc32(str(home).encode()) % shard_count
