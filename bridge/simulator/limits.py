"""A call over any limit is refused and counts toward none."""

import math
from collections import deque
from dataclasses import dataclass
from typing import Literal

from .clock import DAY
from .errors import ApiError

Scope = Literal["connection", "owner"]


@dataclass(frozen=True, kw_only=True)
class Limits:
    """ThreadPage's own figures. Those without `token_` are for a whole account."""

    calls_at_once: int = 5
    calls_per_minute: int = 300
    token_calls_per_minute: int = 120
    writes_per_minute: int = 60
    token_writes_per_minute: int = 30
    writes_per_day: int = 2_000
    token_writes_per_day: int = 1_000
    answer_bytes_per_day: int = 2 * 2**30
    minute: float = 60  # seconds; shorten it to meet the limits sooner


class Minute:
    """Uses within a sliding window."""

    def __init__(self) -> None:
        self._uses: deque[float] = deque()

    def add(self, now: float) -> None:
        self._uses.append(now)

    def wait(self, limit: int, length: float, now: float) -> float:
        while self._uses and self._uses[0] <= now - length:
            self._uses.popleft()
        if len(self._uses) < limit:
            return 0
        return self._uses[-limit] + length - now if limit else length


class Day:
    """A total that starts again at midnight UTC."""

    def __init__(self) -> None:
        self._day = 0.0
        self._total = 0

    def add(self, amount: int, now: float) -> None:
        self._total = self._used(now) + amount
        self._day = now // DAY

    def wait(self, limit: int, now: float) -> float:
        return DAY - now % DAY if self._used(now) >= limit else 0

    def _used(self, now: float) -> int:
        return self._total if now // DAY == self._day else 0


class Usage:
    """What one token, or one account, has used."""

    def __init__(self) -> None:
        self.running = 0
        self.calls = Minute()
        self.writes = Minute()
        self.daily_writes = Day()
        self.answer_bytes = Day()


def admit(limits: Limits, token: Usage, account: Usage, now: float, *, write: bool) -> None:
    """Count a call, or refuse it in the name of the limit that lasts longest."""
    minute = limits.minute
    waits: dict[tuple[str, Scope], float] = {
        ("busy", "owner"): 1 if account.running >= limits.calls_at_once else 0,
        ("calls_minute", "connection"): token.calls.wait(
            limits.token_calls_per_minute, minute, now
        ),
        ("calls_minute", "owner"): account.calls.wait(limits.calls_per_minute, minute, now),
        ("answer_bytes_day", "owner"): account.answer_bytes.wait(limits.answer_bytes_per_day, now),
    }
    if write:
        waits |= {
            ("writes_minute", "connection"): token.writes.wait(
                limits.token_writes_per_minute, minute, now
            ),
            ("writes_minute", "owner"): account.writes.wait(limits.writes_per_minute, minute, now),
            ("writes_day", "connection"): token.daily_writes.wait(limits.token_writes_per_day, now),
            ("writes_day", "owner"): account.daily_writes.wait(limits.writes_per_day, now),
        }
    (reason, scope), wait = max(waits.items(), key=lambda item: item[1])
    if wait:
        details = {"retry_after": math.ceil(wait), "reason": reason, "scope": scope}
        raise ApiError("rate_limited", details)
    for usage in token, account:
        usage.calls.add(now)
        if write:
            usage.writes.add(now)
            usage.daily_writes.add(1, now)
