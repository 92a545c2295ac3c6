"""The pages of a backlog are accepted while the next one is on its way, and small ones are joined.

So ThreadPage and the gateway work at the same time, and a commit's fixed cost, which is that of
dozens of events, is shared. The feed's cursor moves only when pages are accepted, so what waits
here may be dropped.
"""

import asyncio
from collections.abc import Callable
from itertools import chain

from bridge.events import Events
from bridge.threadpage import Page

JOINED_BYTES = 32 * 2**10
WAIT_SECONDS = 0.25  # for further pages


class Backlog:
    def __init__(self, accept: Callable[[Page], object]) -> None:
        self._accept = accept
        self._loop = asyncio.get_running_loop()
        self._pages: list[Page] = []
        self._length = 0
        self._due: asyncio.Handle | None = None
        self._failure: Exception | None = None  # of a flush that was due

    def add(self, page: Page) -> None:
        self._raise_failure()
        self._pages.append(page)
        self._length += page.length
        if self._length >= JOINED_BYTES:
            self._cancel_flush()
            self._due = self._loop.call_soon(self._flush_when_due)
        elif self._due is None:
            self._due = self._loop.call_later(WAIT_SECONDS, self._flush_when_due)

    def flush(self) -> None:
        self._raise_failure()
        if pages := self._pages:
            self.close()
            self._accept(pages[0] if len(pages) == 1 else _joined(pages))

    def close(self) -> None:
        self._cancel_flush()
        self._pages, self._length = [], 0

    def _cancel_flush(self) -> None:
        if self._due:
            self._due.cancel()
            self._due = None

    def _flush_when_due(self) -> None:
        try:
            self.flush()
        except Exception as error:
            self._failure = error

    def _raise_failure(self) -> None:
        """In the feed's task, before its cursor can pass the pages that were not accepted."""
        if self._failure:
            raise self._failure


def _joined(pages: list[Page]) -> Page:
    events = Events(
        list(chain(*[page.events.ids for page in pages])),
        list(chain(*[page.events.types for page in pages])),
        list(chain(*[page.events.subjects for page in pages])),
        list(chain(*[page.events.bodies for page in pages])),
    )
    unusable = [event for page in pages for event in page.unusable]
    return Page(events, unusable, pages[-1].cursor, True, sum(page.length for page in pages))
