"""The feed task. It polls on while its pages commit: if one fails, all that follow die with it."""

import asyncio
import time
from contextlib import aclosing, closing
from functools import partial

from bridge.commands import (
    Effect,
    ReplayLetters,
    Resume,
    Retry,
    Snapshot,
    TaskAction,
    refused,
)
from bridge.concurrency import race, within
from bridge.config import Feed
from bridge.feeds import commands, conditions
from bridge.feeds.calls import client_of
from bridge.feeds.poller import Poller
from bridge.feeds.publisher import Publisher
from bridge.feeds.snapshot import Snapshots
from bridge.feeds.subscriber import Subscriber
from bridge.task import (
    PAUSED,
    PAUSED_BY_OPERATOR,
    RUNNING,
    STARTING,
    Condition,
    Context,
    RecentAttempt,
)

CURSOR_LIFE_SECONDS = 7 * 24 * 3600
FIRST_CURSOR_SECONDS = 3.0  # that a stop waits for it


class FeedTask:
    def __init__(self, context: Context, feed: Feed) -> None:
        self._context = context
        self._feed = feed
        self._client = client_of(context, feed)
        self._publisher: Publisher | None = None
        self._poller: Poller | None = None
        self._snapshots: Snapshots | None = None
        self._first_cursor: asyncio.Event | None = None  # while a new feed is getting it

    async def run(self) -> None:
        self._publisher = publisher = await Publisher.open(self._context, self._feed)
        with closing(publisher):
            await self._run(publisher)

    async def _run(self, publisher: Publisher) -> None:
        context, feed, client = self._context, self._feed, self._client
        self._poller = poller = Poller(context, client, publisher, of_customer=feed.of_customer)
        if PAUSED in context.state:
            context.report(PAUSED_BY_OPERATOR)
            await asyncio.Future()
        with client.sharing_slots() as poll_wait:
            async with aclosing(poller):
                await self._subscribe(Subscriber(context, feed, client, publisher, poller))
                # Only now: what a snapshot misses is then sure to come as an event.
                self._snapshots = Snapshots(context, feed, client, publisher)
                await race(poller.keep_polling(poll_wait), self._snapshots.run())

    async def _subscribe(self, subscriber: Subscriber) -> None:
        if self._publisher and self._publisher.state.current is None:
            self._first_cursor = asyncio.Event()
        try:
            await subscriber.subscribe()
        finally:
            if self._first_cursor:
                self._first_cursor.set()
                self._first_cursor = None

    async def apply_command(self, command_id: str, action: TaskAction) -> Effect:
        context = self._context
        match action:
            case Resume():
                return await commands.resume(context, self._client, command_id)
            case Retry():
                return commands.retry(context)
            case Snapshot():
                publisher = await Publisher.open(context, self._feed)
                return partial(commands.snapshot, context, publisher)
            case ReplayLetters():
                publisher = await Publisher.open(context, self._feed)
                return await commands.replay_letters(context, publisher, action)
        return refused("That is for endpoints.")

    def attempts(self) -> list[RecentAttempt]:
        return []

    def condition(self) -> Condition:
        """A wait that another feed's call brought on holds this one too."""
        reported, hold = self._context.condition, self._client.hold()
        walk = self._publisher.state.walk if self._publisher else None
        if walk and walk.error and reported is RUNNING:
            return conditions.snapshot_stopped(self._feed.name, walk.error)
        if self._snapshots and reported is RUNNING and (stuck := self._snapshots.condition()):
            return stuck
        if reported is RUNNING and (throttle := self._context.writer.throttle):
            return conditions.throttled(throttle.cause)
        return (
            conditions.held_by(hold.code) if hold and reported in (STARTING, RUNNING) else reported
        )

    async def drain(self) -> None:
        if self._first_cursor and self._context.condition is STARTING:
            # Stopped now, it would announce a gap, as half of a new installation's feeds would
            # when its second replica joins.
            await within(FIRST_CURSOR_SECONDS, self._first_cursor.wait())
        if self._poller:
            self._poller.keep_cursor()

    def figures(self) -> dict[str, float]:
        figures, now = self._snapshots.figures() if self._snapshots else {}, time.time()
        if self._poller and PAUSED not in self._context.state:
            figures["last_poll_age_seconds"] = now - self._poller.answered_at
        if self._publisher and (since := self._publisher.stored_cursor_time):
            figures["cursor_expiry_seconds"] = since + CURSOR_LIFE_SECONDS - now
        if self._publisher:
            figures["repeat_window_bytes"] = self._publisher.repeat_window_bytes
        if self._publisher and (gap_at := self._publisher.state.gap_at):
            figures["last_gap_age_seconds"] = now - gap_at
            figures[f"last_gap_{self._publisher.state.gap_reason}"] = 1
        return figures
