"""Drains an old subscription once its successor has a cursor.

What both hear is left to the successor, so that it is published once, and in order with the events
that only the successor hears.
"""

import time

from bridge.events import Event
from bridge.feeds.poller import CURSOR_EXPIRED, Poller
from bridge.feeds.state import GapReason, Subscription
from bridge.task import RUNNING, Context
from bridge.threadpage import Failure

# ThreadPage announces an edit 30 s after it, so the old subscription is read for longer than that.
OVERLAP_SECONDS = 35.0

_GONE = ("not_found", CURSOR_EXPIRED)


class Handover:
    def __init__(self, context: Context, poller: Poller, successor: Subscription) -> None:
        self._context = context
        self._poller = poller
        self._successor = successor
        self._scout = Subscription(successor.id, cursor=successor.cursor)
        self._ahead: set[bytes] = set()  # the IDs that the successor will give
        self._overlapping = False

    async def drain(self) -> GapReason | None:
        poller = self._poller
        while True:
            overlap = self._successor.cursor_time + OVERLAP_SECONDS - time.time()
            answer = await poller.read(poller.current, int(overlap > 0), _GONE)
            if isinstance(answer, Failure):
                return "subscription_changed"
            self._context.report(RUNNING)
            page = answer.page
            if page.size:
                await self._look_ahead()
            own = page._replace(
                events=page.events.where([self._is_own(event) for event in page.events]),
                unusable=[event for event in page.unusable if event.id not in self._ahead],
            )
            if own.size < page.size and not self._successor.takes_over_at:
                self._successor.takes_over_at = poller.current.cursor
            if not poller.accept(own) and overlap <= 0:
                return None

    async def _look_ahead(self) -> None:
        while True:
            answer = await self._poller.read(self._scout, give_up_on=_GONE)
            if isinstance(answer, Failure):
                return
            self._ahead.update(answer.page.events.ids)
            self._ahead.update(event.id for event in answer.page.unusable if event.id)
            if not (self._scout.move_to(answer.page.cursor, time.time()) and answer.page.has_more):
                return

    def _is_own(self, event: Event) -> bool:
        if event.id in self._ahead:
            self._overlapping = True
            return False
        # A type that was taken out of the feed ends here: it would overtake what was left.
        if self._overlapping and self._successor.creation:
            return event.type.decode() in self._successor.creation.event_types
        return True
