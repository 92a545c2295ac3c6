"""The tasks that a configuration asks for, and the shard of each.

All feeds of an account share a shard, so that one scheduler governs the account's calls.
"""

import time
import uuid
import zlib
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from bridge.commands import Command, Home, Snapshot
from bridge.config import AgentEndpoint, Config, Endpoint, EndpointSettings, Feed, Limits
from bridge.delivery import Attempt, EndpointTask, Sources
from bridge.delivery.kind import EndpointKind
from bridge.feeds import FeedTask
from bridge.http import Pools
from bridge.outlets.agent import AgentKind, Waits
from bridge.outlets.mirror import kind as mirror
from bridge.outlets.mirror.kind import Mirror, Mirrored
from bridge.outlets.webhook.kind import WebhookKind
from bridge.runtime.inbox import to_record
from bridge.store.seam import Partition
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
        self._waits: dict[object, Waits] = {}
        self._schedulers: dict[str, Scheduler] = {}

    def waits(self, endpoint: AgentEndpoint) -> Waits:
        principal = endpoint.api_url, endpoint.api_key, endpoint.waits_at_once
        return self._waits.setdefault(principal, Waits(endpoint.waits_at_once))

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
        return FeedTask(context, self.feed, self.client(context, resources))

    def client(self, context: Context, resources: Resources) -> Client:
        feed = self.feed
        scheduler = resources.scheduler(feed.account, self.limits)
        return Client(
            resources.pools, scheduler, context.metrics, feed.account, feed.api_url, feed.token
        )


@dataclass(frozen=True)
class EndpointPlan:
    home: TaskId
    endpoint: EndpointSettings
    sources: Sources
    named_at: float = field(compare=False)  # when this replica first saw it: its "now"

    def build(self, context: Context, resources: Resources) -> Task:
        kind, recent = self.kind(context, resources), resources.recent[context.id]
        return EndpointTask(
            context,
            self.endpoint,
            kind,
            self.sources,
            self.named_at,
            recent,
            resources.on_attempt,
        )

    def kind(self, context: Context, resources: Resources) -> EndpointKind:
        endpoint = self.endpoint
        if isinstance(endpoint, AgentEndpoint):
            topic = context.topics.events
            return AgentKind(context, endpoint, topic, resources.waits(endpoint))
        assert isinstance(endpoint, Endpoint)
        return WebhookKind(endpoint)


@dataclass(frozen=True)
class MirrorPlan(EndpointPlan):
    """It lives with its account's feeds, whose budget it shares."""

    feeds: tuple[FeedPlan, ...]
    others: tuple[str, ...]

    def kind(self, context: Context, resources: Resources) -> EndpointKind:
        names = tuple(plan.feed.name for plan in self.feeds)
        clients = {plan.feed.name: plan.client(context, resources) for plan in self.feeds}

        def ask_for_snapshots() -> None:
            shard, expires = shard_of(self.home, context.store.shard_count), time.time() + 86_400
            homes = (Home(TaskId("feed", name), shard) for name in names)
            asked = [
                to_record(Command(str(uuid.uuid4()), home, Snapshot(), expires)) for home in homes
            ]
            context.queue(Commit({Partition(context.topics.commands, 0): asked}))

        return Mirror(context, Mirrored(names, self.others), clients, ask_for_snapshots)


Plan = FeedPlan | EndpointPlan


def plans_of(config: Config, before: Mapping[TaskId, Plan] = {}) -> dict[TaskId, Plan]:
    feed_plans = [
        FeedPlan(feed, config.accounts[feed.account].limits) for feed in config.feeds.values()
    ]
    plans: dict[TaskId, Plan] = {TaskId("feed", plan.feed.name): plan for plan in feed_plans}
    for name, endpoint in config.endpoints.items():
        task = TaskId("endpoint", name)
        one_lane = len(endpoint.feeds or config.feeds) == 1 and endpoint.ordering == "feed"
        sources = Sources(config.topics_of(endpoint), one_lane)
        earlier = before.get(task)
        named_at = earlier.named_at if isinstance(earlier, EndpointPlan) else time.time()
        home = task
        if isinstance(endpoint, AgentEndpoint):  # together, since they may share a key's waits
            home = TaskId("account", endpoint.api_url)
        plans[task] = EndpointPlan(home, endpoint, sources, named_at)
    plans.update(_mirrors(config, [plan for plan in feed_plans if plan.feed.mirror_notes]))
    return plans


def _mirrors(config: Config, mirroring: Sequence[FeedPlan]) -> Iterator[tuple[TaskId, Plan]]:
    for home in dict.fromkeys(plan.home for plan in mirroring):
        feeds = tuple(plan for plan in mirroring if plan.home == home)
        others = tuple(plan.feed.name for plan in mirroring if plan.home != home)
        topics = {plan.feed.topic for plan in feeds}
        if others:
            topics.add(config.own_topics.commands)
        # One at a time, so that an older read of a note never overwrites a newer one.
        delivery = EndpointSettings(
            feeds=tuple(plan.feed.name for plan in feeds),
            event_types=mirror.EVENT_TYPES,
            start="earliest",
            concurrency=1,
        )
        plan = MirrorPlan(home, delivery, Sources(frozenset(topics), False), 0.0, feeds, others)
        yield TaskId("endpoint", f"mirror:{home.name}"), plan  # no configured name has a colon


def shard_of(home: TaskId, shard_count: int) -> int:
    """Part of the stored format: state is found where this says."""
    return zlib.crc32(str(home).encode()) % shard_count
