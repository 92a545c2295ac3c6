"""Reads a feed's current subscription. The cursor moves only with a valid page or with a gap."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import AsyncExitStack
from typing import TypeVar

from bridge.backoff import Backoff
from bridge.feeds import conditions
from bridge.feeds.publisher import Publisher
from bridge.feeds.state import Subscription
from bridge.task import LASTING_SECONDS, RUNNING, Context
from bridge.threadpage import Answered, Client, Failure, Page

T = TypeVar("T")

CURSOR_EXPIRED = "cursor_expired"
_EXPIRY = (CURSOR_EXPIRED,)
QUIET_CURSOR_SECONDS = 600.0  # how often the cursor of empty pages is stored
YIELD = Backoff(first=1.0, longest=10.0)  # to another reader, or to a feed that gives only gaps


class Poller:
    def __init__(self, context: Context, client: Client, publisher: Publisher) -> None:
        self.answered_at = time.time()
        self._context = context
        self._client = client
        self._publisher = publisher
        self._fruitless = 0  # polls in a row that were displaced or expired
        self._reservation = AsyncExitStack()  # of a large page, until that is durable
        self._reserved = False

    async def aclose(self) -> None:
        await self._reservation.aclose()

    @property
    def current(self) -> Subscription:
        assert self._publisher.state.current is not None
        return self._publisher.state.current

    async def keep_polling(self, wait: Callable[[], int]) -> None:
        more = True  # the first poll does not wait, so the feed's state shows at once
        ahead: asyncio.Task[Answered | Failure] | None = None
        async with asyncio.TaskGroup() as group:
            while True:
                answer = await (ahead or self.read(self.current, 0 if more else wait(), _EXPIRY))
                ahead = None
                if isinstance(answer, Answered) and _worth_reading_ahead(answer.page):
                    following = Subscription(self.current.id, cursor=answer.page.cursor)
                    ahead = group.create_task(self.read(following, 0, _EXPIRY), name="next page")
                    await asyncio.sleep(0)  # ThreadPage works on that while this one is published
                more = await self._handle(answer)
                del answer  # or its page would stay in memory for the whole of the next poll

    async def _handle(self, answer: Answered | Failure) -> bool:
        """True if more is waiting."""
        if isinstance(answer, Failure):
            await self._resync(answer.resync_cursor)
            return True
        more = self.accept(answer.page)
        if answer.early and not answer.page.size and not more:
            await self._give_way()
        else:
            self._fruitless = 0
            self._context.report(RUNNING)
        return more

    def accept(self, page: Page) -> bool:
        """Queue the page's commit. True if more is waiting."""
        moved = self.current.move_to(page.cursor, time.time())
        if page.size:
            self._publisher.publish(page.events, page.unusable, has_more=page.has_more)
        elif self._unstored_seconds() > QUIET_CURSOR_SECONDS:
            self._publisher.save()
        return page.has_more and (moved or page.size > 0)

    async def take_cursor(self, subscription: Subscription) -> None:
        """Give the subscription the cursor of this moment."""
        answer = await self.read(Subscription(subscription.id))
        assert isinstance(answer, Answered)
        subscription.move_to(answer.page.cursor, time.time())

    def keep_cursor(self) -> None:
        if self._unstored_seconds():
            self._publisher.save()

    async def read(
        self, subscription: Subscription, wait: int = 0, give_up_on: Collection[str] = ()
    ) -> Answered | Failure:
        waits = iter([wait])  # only the first try waits: a probe takes no slot, and ends at once

        def read() -> Awaitable[Answered | Failure]:
            assert subscription.id is not None
            return self._client.read(
                subscription.id, subscription.cursor, next(waits, 0), held=self._reservation
            )

        answer, publisher = await self.persist(read, give_up_on), self._publisher
        if isinstance(answer, Answered):
            self.answered_at = time.time()
            if publisher.token_replaced:
                publisher.accept_token()
            if not publisher.takes(answer.page.events):
                await publisher.refresh_limit()
        return answer

    async def persist(
        self, call: Callable[[], Awaitable[T | Failure]], give_up_on: Collection[str] = ()
    ) -> T | Failure:
        """Call until it succeeds or fails with one of these codes, showing each failure."""
        context, failures, failing_since = self._context, 0, 0.0
        if self._reserved:
            await context.writer.flush()
            await self._reservation.aclose()
            self._reserved = False
        while True:
            await context.writer.room(context.id)
            result = await call()
            self._reserved = isinstance(result, Answered) and _is_large(result.page)
            if not self._reserved:
                await self._reservation.aclose()
            if not isinstance(result, Failure) or result.code in give_up_on:
                return result
            failures, failing_since = failures + 1, failing_since or time.monotonic()
            replaced = self._publisher.token_replaced
            condition = conditions.condition_of(result, context.id.name, replaced)
            if time.monotonic() - failing_since > LASTING_SECONDS:
                condition = conditions.lasting(condition)
            context.report(condition)
            await asyncio.sleep(conditions.pause_after(result, failures))

    async def _resync(self, cursor: str | None) -> None:
        if cursor:
            self.current.move_to(cursor, time.time())
        else:
            await self.take_cursor(self.current)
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
        stored = self._publisher.stored_cursor_time
        return self.current.cursor_time - stored if stored else 0.0


def _is_large(page: Page) -> bool:
    """The bound on the commit queue covers the others."""
    return page.length > 2**20


def _worth_reading_ahead(page: Page) -> bool:
    """Under 50 events, prefetching costs more than it saves. A large page goes alone."""
    return page.has_more and page.size >= 50 and not _is_large(page)
