"""Reads a feed's current subscription. The cursor moves only with a valid page or with a gap."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import AsyncExitStack, closing
from functools import partial
from typing import TypeVar

from bridge.backoff import Backoff
from bridge.feeds import conditions
from bridge.feeds.backlog import Backlog
from bridge.feeds.publisher import Publisher
from bridge.feeds.state import Subscription
from bridge.task import LASTING_SECONDS, RUNNING, Context
from bridge.threadpage import Answered, Client, Failure, Page

T = TypeVar("T")

CURSOR_EXPIRED = "cursor_expired"
_EXPIRY = (CURSOR_EXPIRED,)
QUIET_CURSOR_SECONDS = 600.0  # how often the cursor of empty pages is stored
YIELD = Backoff(first=1.0, longest=10.0)  # to another reader, or to a feed that gives only gaps
CUSTOMER_EVENTS_A_SECOND = 2_000  # of a backlog: read in bursts, it would hold up other customers
LARGE_PAGE_BYTES = 2**20  # it keeps its part of the byte budget until it is durable


class Poller:
    def __init__(
        self, context: Context, client: Client, publisher: Publisher, *, of_customer: bool
    ) -> None:
        self.answered_at = time.time()
        self._context = context
        self._client = client
        self._publisher = publisher
        self._of_customer = of_customer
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
        reading = Subscription(self.current.id, cursor=self.current.cursor)
        with closing(Backlog(self.accept)) as backlog:
            while True:
                answer = await self.read(reading, 0 if more else wait(), _EXPIRY)
                if isinstance(answer, Answered) and _is_of_backlog(answer.page):
                    reading.cursor, more = answer.page.cursor, True
                    self._report_running()
                    backlog.add(answer.page)
                    if self._of_customer:
                        await asyncio.sleep(answer.page.size / CUSTOMER_EVENTS_A_SECOND)
                else:
                    backlog.flush()
                    more = await self._handle(answer)
                    reading.cursor = self.current.cursor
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
            self._report_running()
        return more

    def accept(self, page: Page) -> bool:
        """Queue the page's commit. True if more is waiting."""
        current = self.current
        before = current.cursor, current.cursor_time
        moved = current.move_to(page.cursor, time.time())
        if page.size:
            try:
                self._publisher.publish(page.events, page.unusable, has_more=page.has_more)
            except Exception:
                current.cursor, current.cursor_time = before  # a snapshot may yet store it
                raise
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
        """Only the first try waits: a probe takes no slot, and ends at once."""
        answer = await self._read_once(subscription, wait)
        if isinstance(answer, Failure):
            return await self._retry(answer, partial(self._read_once, subscription, 0), give_up_on)
        return answer

    async def persist(
        self, call: Callable[[], Awaitable[T | Failure]], give_up_on: Collection[str] = ()
    ) -> T | Failure:
        """Call until it succeeds or fails with one of these codes, showing each failure."""
        return await self._retry(await call(), call, give_up_on)

    async def _read_once(self, subscription: Subscription, wait: int) -> Answered | Failure:
        writer, publisher = self._context.writer, self._publisher
        if self._reserved:
            await writer.flush()
            await self._reservation.aclose()
        await writer.room(self._context.id)
        assert subscription.id is not None
        answer = await self._client.read(
            subscription.id, subscription.cursor, wait, held=self._reservation
        )
        self._reserved = isinstance(answer, Answered) and _is_large(answer.page)
        if not self._reserved:
            await self._reservation.aclose()
        if isinstance(answer, Answered):
            self.answered_at = time.time()
            if publisher.token_replaced:
                publisher.accept_token()
            if answer.page.length > publisher.largest_event and not publisher.takes(
                answer.page.events
            ):
                await publisher.refresh_limit()
        return answer

    async def _retry(
        self,
        result: T | Failure,
        call: Callable[[], Awaitable[T | Failure]],
        give_up_on: Collection[str],
    ) -> T | Failure:
        context, failures, failing_since = self._context, 0, time.monotonic()
        while isinstance(result, Failure) and result.code not in give_up_on:
            failures += 1
            replaced = self._publisher.token_replaced
            condition = conditions.condition_of(result, context.id.name, replaced)
            if time.monotonic() - failing_since > LASTING_SECONDS:
                condition = conditions.lasting(condition)
            context.report(condition)
            await asyncio.sleep(conditions.pause_after(result, failures))
            result = await call()
        return result

    def _report_running(self) -> None:
        self._fruitless = 0
        if self._context.condition is not RUNNING:
            self._context.report(RUNNING)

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
    return page.length > LARGE_PAGE_BYTES


def _is_of_backlog(page: Page) -> bool:
    return page.has_more and page.size > 0 and page.length <= LARGE_PAGE_BYTES
