"""The tasks that a configuration asks for, and the shard of each.

All feeds of an account share a shard, so that one scheduler governs the account's calls.
"""

import time
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import msgspec

from bridge.config import Config, Endpoint, Feed, Limits
from bridge.endpoints import Attempt, EndpointTask, Sources
from bridge.feeds import FeedTask
from bridge.http import Pools
from bridge.task import Commit, Context, Task, TaskId, Writer
from bridge.threadpage import Client, Scheduler
from bridge.threadpage.scheduler import Hold

RECENT = 10  # attempts of each endpoint in its status
_HOLDS = "holds"

OnAttempt = Callable[[Attempt], None] | None


class Resources:
    """What the tasks of one opening of a shard are built with."""

    def __init__(self, pools: Pools, writer: Writer, on_attempt: OnAttempt) -> None:
        self.pools = pools
        self.on_attempt = on_attempt
        self.recent: dict[TaskId, deque[Attempt]] = defaultdict(lambda: deque(maxlen=RECENT))
        self._writer = writer
        self._schedulers: dict[str, Scheduler] = {}

    def scheduler(self, account: str, limits: Limits) -> Scheduler:
        if account not in self._schedulers or self._schedulers[account].budget.limits != limits:
            owner, writer = TaskId("account", account), self._writer
            self._schedulers[account] = Scheduler(
                limits,
                msgspec.json.decode(writer.state_of(owner).get(_HOLDS, b"[]"), type=list[Hold]),
                lambda holds: writer.queue(
                    owner, Commit(state={_HOLDS: msgspec.json.encode(holds)})
                ),
                writer.is_owner,
            )
        return self._schedulers[account]


@dataclass(frozen=True)
class FeedPlan:
    feed: Feed
    limits: Limits

    @property
    def home(self) -> TaskId:
        return TaskId("account", self.feed.account)

    def build(self, context: Context, resources: Resources) -> Task:
        feed = self.feed
        scheduler = resources.scheduler(feed.account, self.limits)
        client = Client(
            resources.pools, scheduler, context.metrics, feed.account, feed.api_url, feed.token
        )
        return FeedTask(context, feed, client)


@dataclass(frozen=True)
class EndpointPlan:
    home: TaskId
    endpoint: Endpoint
    sources: Sources
    named_at: float = field(compare=False)  # when this replica first saw it: its "now"

    def build(self, context: Context, resources: Resources) -> Task:
        return EndpointTask(
            context,
            self.endpoint,
            self.sources,
            self.named_at,
            resources.recent[self.home],
            resources.on_attempt,
        )


Plan = FeedPlan | EndpointPlan


def plans_of(config: Config, before: Mapping[TaskId, Plan] = {}) -> dict[TaskId, Plan]:
    plans: dict[TaskId, Plan] = {
        TaskId("feed", name): FeedPlan(feed, config.accounts[feed.account].limits)
        for name, feed in config.feeds.items()
    }
    for name, endpoint in config.endpoints.items():
        task = TaskId("endpoint", name)
        feeds = [config.feeds[feed] for feed in endpoint.feeds or config.feeds]
        one_lane = len(feeds) == 1 and endpoint.ordering == "feed"
        sources = Sources(frozenset(feed.topic for feed in feeds), one_lane)
        earlier = before.get(task)
        named_at = earlier.named_at if isinstance(earlier, EndpointPlan) else time.time()
        plans[task] = EndpointPlan(task, endpoint, sources, named_at)
    return plans


def shard_of(home: TaskId, shard_count: int) -> int:
    """Part of the stored format: state is found where this says."""
    return zlib.crc32(str(home).encode()) % shard_count
