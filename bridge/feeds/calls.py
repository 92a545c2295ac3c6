"""A feed's client for ThreadPage. All clients of an account share one scheduler."""

import msgspec

from bridge.config import Feed
from bridge.task import Commit, Context, TaskId
from bridge.threadpage import Client, Scheduler
from bridge.threadpage.scheduler import Hold

_HOLDS = "holds"


def client_of(context: Context, feed: Feed) -> Client:
    account, writer = TaskId("account", feed.account), context.writer

    def make_scheduler() -> Scheduler:
        return Scheduler(
            feed.limits,
            msgspec.json.decode(writer.state_of(account).get(_HOLDS, b"[]"), type=list[Hold]),
            lambda holds: writer.queue(account, Commit(state={_HOLDS: msgspec.json.encode(holds)})),
            writer.is_owner,
        )

    scheduler = context.common.get((account, feed.limits), make_scheduler)
    return Client(
        context.pools,
        scheduler,
        context.metrics,
        feed.account,
        feed.api_url,
        feed.token,
        proxy=feed.proxy,
        tls=feed.tls,
        budget=context.budget,
    )
