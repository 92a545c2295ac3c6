"""Waits on blocking calls without holding up the proxies, and ends at once when cancelled."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from confluent_kafka import KafkaException

T = TypeVar("T")

PATIENCE_SECONDS = 180


async def eventually(ask: Callable[[], T | None]) -> T:
    """The first true answer. Whoever is asked may not be up yet, or be another fault's victim."""
    with suppress(TimeoutError):
        async with asyncio.timeout(PATIENCE_SECONDS):
            while True:
                with suppress(OSError, KafkaException):
                    if answer := await asyncio.to_thread(ask):
                        return answer
                await asyncio.sleep(0.3)
    raise TimeoutError(f"{ask} stayed false for {PATIENCE_SECONDS} s")
