"""The tasks that a configuration asks for, and the shard of each.

All feeds of an account share a shard, so that one scheduler governs the account's calls.
"""

import zlib
from collections import Counter
from dataclasses import dataclass

import aiohttp
import msgspec

from bridge.config import Config, Feed, Limits
from bridge.feeds import FeedTask
from bridge.task import Commit, Context, Task, TaskId, Writer
from bridge.threadpage import Client, Scheduler
from bridge.threadpage.scheduler import Hold

_HOLDS = "holds"


class Accounts:
    """The schedulers of one opening of a shard."""

    def __init__(self, session: aiohttp.ClientSession, writer: Writer) -> None:
        self.session = session
        self._writer = writer
        self._schedulers: dict[str, Scheduler] = {}

    def scheduler(self, account: str, limits: Limits) -> Scheduler:
        if account not in self._schedulers:
            owner, writer = TaskId("account", account), self._writer
            self._schedulers[account] = Scheduler(
                limits,
                msgspec.json.decode(writer.state_of(owner).get(_HOLDS, b"[]"), type=list[Hold]),
                lambda holds: writer.queue(
                    owner, Commit(state={_HOLDS: msgspec.json.encode(holds)})
                ),
            )
        return self._schedulers[account]


@dataclass(frozen=True)
class FeedPlan:
    feed: Feed
    limits: Limits
    siblings: int  # the feeds of its account, with itself

    @property
    def home(self) -> TaskId:
        return TaskId("account", self.feed.account)

    def build(self, context: Context, accounts: Accounts) -> Task:
        feed = self.feed
        scheduler = accounts.scheduler(feed.account, self.limits)
        client = Client(
            accounts.session, scheduler, context.metrics, feed.account, feed.api_url, feed.token
        )
        return FeedTask(context, feed, client, scheduler.budget.poll_wait(self.siblings))


Plan = FeedPlan


def plans_of(config: Config) -> dict[TaskId, Plan]:
    siblings = Counter(feed.account for feed in config.feeds.values())
    return {
        TaskId("feed", name): FeedPlan(
            feed, config.accounts[feed.account].limits, siblings[feed.account]
        )
        for name, feed in config.feeds.items()
    }


def shard_of(plan: Plan, shard_count: int) -> int:
    """Part of the stored format: state is found where this says."""
    return zlib.crc32(str(plan.home).encode()) % shard_count
