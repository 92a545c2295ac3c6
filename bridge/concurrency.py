"""The little that the gateway needs of asyncio and does not find in it."""

import asyncio
from collections.abc import Awaitable, Coroutine
from contextlib import suppress
from typing import Any


def first_cause(error: Exception) -> Exception:
    """The error itself, out of any task groups that wrapped it."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error


async def race(*runners: Coroutine[Any, Any, object]) -> None:
    """Run until the first one ends, then cancel the others and wait for them.

    A TaskGroup that fails swallows a cancellation of the same moment, after which a loop that
    retries would run on for good. Here the cancellation wins, so such loops try through `race`.
    """
    tasks = [asyncio.create_task(each, name=repr(each)) for each in runners]
    cancelled = None
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    except asyncio.CancelledError as cancellation:
        cancelled = cancellation
    tasks.sort(key=lambda task: not task.done())  # the winner's error is the cause
    for task in tasks:
        task.cancel()
    while not all(task.done() for task in tasks):
        try:
            await asyncio.wait(tasks)
        except asyncio.CancelledError as cancellation:
            cancelled = cancellation
    errors = [task.exception() for task in tasks if not task.cancelled()]
    if error := cancelled or next(filter(None, errors), None):
        raise error


async def within(seconds: float, awaitable: Awaitable[object]) -> bool:
    """Whether it ended in time. Unlike `asyncio.wait_for` in 3.11, it loses no cancellation."""
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await awaitable
            return True
    return False
