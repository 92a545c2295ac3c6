"""Reads ThreadPage's lists of threads and notes, for snapshots and for the mirror's refresh."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from bridge.feeds import conditions
from bridge.threadpage import Failure
from bridge.threadpage.notes import Listing

T = TypeVar("T")

TRIES = 3  # one bad answer may be a proxy's hiccup

ListCall = Callable[[str | None], Awaitable[Listing[T] | Failure]]
Verdict = Callable[[Failure], bool]  # whether a failure counts as a try, rather than as an outage


class ListStopped(Exception):
    """The list cannot be read. The message says why."""


async def keep_trying(call: Callable[[], Awaitable[T | Failure]], counts: Verdict) -> T | Failure:
    """Call until it succeeds, until its answer is final, or until `TRIES` failures have counted."""
    failures = counted = 0
    while isinstance(answer := await call(), Failure):
        if answer.code in ("not_found", "context_changed"):
            break
        failures, counted = failures + 1, counted + counts(answer)
        if counted == TRIES:
            break
        await asyncio.sleep(conditions.pause_after(answer, failures))
    return answer


async def read_page(call: ListCall[T], cursor: str | None, counts: Verdict) -> Listing[T] | None:
    """None if the list is gone. If the cursor has expired, the list's first page."""
    answer = await keep_trying(partial(call, cursor), counts)
    if not isinstance(answer, Failure):
        if cursor and answer.next_cursor == cursor:
            raise ListStopped("a list's cursor does not move")
        return answer
    if answer.code == "not_found":
        return None
    if answer.code == "context_changed" and cursor:
        await asyncio.sleep(conditions.RETRY.after(1))
        return await read_page(call, None, counts)
    raise ListStopped(conditions.condition_of(answer).error)
