"""The little that the gateway needs of asyncio and does not find in it."""

import asyncio
from collections.abc import Coroutine
from typing import Any


def first_cause(error: Exception) -> Exception:
    """The error itself, out of any task groups that wrapped it."""
    while isinstance(error, ExceptionGroup):
        error = error.exceptions[0]
    return error


async def race(*runners: Coroutine[Any, Any, object]) -> None:
    """Run until the first one ends, then cancel the others."""
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(each, name=repr(each)) for each in runners]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in tasks:
            task.cancel()
