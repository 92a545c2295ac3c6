"""Reads a feed's current subscription. The cursor moves only with a valid page or with a gap."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from typing import TypeVar

from bridge.backoff import Backoff
from bridge.feeds import conditions
from bridge.feeds.publisher import Publisher
from bridge.feeds.state import Subscription
from bridge.task import RUNNING, Context
from bridge.threadpage import Answered, Client, Failure

T = TypeVar("T")

QUIET_CURSOR_SECONDS = 600.0  # how often the cursor of empty pages is stored
YIELD = Backoff(first=1.0, longest=10.0)  # to another reader, or to a feed that gives only gaps


class Poller:
    def __init__(self, context: Context, client: Client, publisher: Publisher) -> None:
        self.answered_at = time.time()
        self._context = context
        self._client = client
        self._publisher = publisher
        self._fruitless = 0  # polls in a row that were displaced or expired

    async def poll(self, wait: int, give_up_on: Collection[str] = ()) -> bool | Failure:
        """Publish one page. True if more is waiting."""
        subscription = self._publisher.state.current
        assert subscription is not None
        await self._context.writer.room()
        answer = await self._read(subscription, wait, {"cursor_expired", *give_up_on})
        if isinstance(answer, Failure):
            if answer.code != "cursor_expired":
                return answer
            await self._resync(subscription, answer.resync_cursor)
            return True

        page = answer.page
        moved = self._move(subscription, page.cursor)
        if page.events:
            self._publisher.publish(page.events)
        elif self._unstored_seconds() > QUIET_CURSOR_SECONDS:
            self._publisher.save()

        more = page.has_more and (moved or bool(page.events))
        if answer.early and not page.events and not more:
            await self._give_way()
        else:
            self._fruitless = 0
            self._context.report(RUNNING)
        return more

    async def take_cursor(self, subscription: Subscription) -> None:
        """Give the subscription the cursor of this moment."""
        answer = await self._read(Subscription(subscription.id), 0)
        assert isinstance(answer, Answered)
        self._move(subscription, answer.page.cursor)

    def keep_cursor(self) -> None:
        if self._unstored_seconds():
            self._publisher.save()

    async def persist(
        self, call: Callable[[], Awaitable[T | Failure]], give_up_on: Collection[str] = ()
    ) -> T | Failure:
        """Call until it succeeds or fails with one of these codes, showing each failure."""
        failures = 0
        while isinstance(result := await call(), Failure) and result.code not in give_up_on:
            failures += 1
            self._context.report(conditions.condition_of(result))
            await asyncio.sleep(conditions.pause_after(result, failures))
        return result

    async def _read(
        self, subscription: Subscription, wait: int, give_up_on: Collection[str] = ()
    ) -> Answered | Failure:
        waits = iter([wait])  # only the first try waits: a probe takes no slot, and ends at once

        def read() -> Awaitable[Answered | Failure]:
            assert subscription.id is not None
            return self._client.read(subscription.id, subscription.cursor, next(waits, 0))

        answer = await self.persist(read, give_up_on)
        if isinstance(answer, Answered):
            self.answered_at = time.time()
        return answer

    async def _resync(self, subscription: Subscription, cursor: str | None) -> None:
        if cursor:
            self._move(subscription, cursor)
        else:
            await self.take_cursor(subscription)
        self._publisher.announce_gap("cursor_expired")
        await self._back_off()

    async def _give_way(self) -> None:
        """An empty answer came early, so a newer poll took over. Do not take it straight back."""
        if self._fruitless:
            self._context.report(conditions.DISPLACED)
        await self._back_off()

    async def _back_off(self) -> None:
        self._fruitless += 1
        if self._fruitless > 1:
            await asyncio.sleep(YIELD.after(self._fruitless - 1))

    def _unstored_seconds(self) -> float:
        current, stored = self._publisher.state.current, self._publisher.stored_cursor_time
        return current.cursor_time - stored if current and stored else 0.0

    @staticmethod
    def _move(subscription: Subscription, cursor: str) -> bool:
        moved = cursor != subscription.cursor
        if moved:
            subscription.cursor, subscription.cursor_time = cursor, time.time()
        return moved
