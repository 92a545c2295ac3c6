"""Joins the small pages of a backlog, since a commit costs as much as dozens of events.

The feed's cursor moves only when the joined page is accepted, so what waits here may be dropped.
"""

import asyncio
from collections.abc import Callable
from itertools import chain

from bridge.events import Events
from bridge.threadpage import Page

JOINED_BYTES = 64 * 2**10
WAIT_SECONDS = 0.2  # for further pages


class Backlog:
    def __init__(self, accept: Callable[[Page], object], group: asyncio.TaskGroup) -> None:
        self._accept = accept
        self._group = group
        self._pages: list[Page] = []
        self._length = 0
        self._flush_due = False

    def add(self, page: Page) -> None:
        self._pages.append(page)
        self._length += page.length
        if self._length >= JOINED_BYTES:
            self.flush()
        elif not self._flush_due:
            self._flush_due = True
            self._group.create_task(self._flush_soon(), name="flush the backlog")

    def flush(self) -> None:
        if self._pages:
            pages, length = self._pages, self._length
            self._pages, self._length = [], 0
            events = Events(
                list(chain(*[page.events.ids for page in pages])),
                list(chain(*[page.events.types for page in pages])),
                list(chain(*[page.events.subjects for page in pages])),
                list(chain(*[page.events.bodies for page in pages])),
            )
            unusable = [event for page in pages for event in page.unusable]
            self._accept(Page(events, unusable, pages[-1].cursor, True, length))

    async def _flush_soon(self) -> None:
        await asyncio.sleep(WAIT_SECONDS)
        self._flush_due = False
        self.flush()
