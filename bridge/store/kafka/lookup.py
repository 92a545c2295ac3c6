"""Concurrent callers share one lookup, yet nobody is given an answer older than their question."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from bridge.store.seam import StoreError

T = TypeVar("T")


class _Rounds(Generic[T]):
    outcome: T | StoreError

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.started = self.finished = 0


class SharedLookup(Generic[T]):
    """However many ask at once, each waits for two lookups at most. Failures are shared too."""

    def __init__(self, look_up: Callable[[str], Awaitable[T]]) -> None:
        self._look_up = look_up
        self._rounds: defaultdict[str, _Rounds[T]] = defaultdict(_Rounds)

    async def __call__(self, topic: str) -> T:
        rounds = self._rounds[topic]
        too_early = rounds.started
        async with rounds.lock:
            if rounds.finished <= too_early:
                rounds.started += 1
                try:
                    rounds.outcome = await self._look_up(topic)
                except StoreError as error:
                    rounds.outcome = error
                rounds.finished = rounds.started
            if isinstance(rounds.outcome, StoreError):
                raise rounds.outcome.with_traceback(None)
            return rounds.outcome
