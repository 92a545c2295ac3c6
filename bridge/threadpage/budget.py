"""When an account may make a call. No 60 seconds ever hold more calls than a limit allows.

Plain rules that are handed the time; `scheduler` waits on them.
"""

from collections.abc import Iterator
from enum import IntEnum, auto
from functools import cache
from typing import NamedTuple

from bridge.config import Limits

# Of each limit, this much may go at once and this much is spread over the minute. The rest absorbs
# network jitter and the opening calls of a successor.
BURST_SHARE = 0.10
STEADY_SHARE = 0.85

# A new owner does not know what its predecessor just spent. This is enough for one feed to start.
OPENING_CALLS = 3

LONGEST_POLL = 25
UNWATCHED_SECONDS = 8  # how long a feed should go without a poll when feeds share the slots

# Background calls go only while half of the burst is left for the feeds, and otherwise this often.
TRICKLE_SECONDS = 15.0


class CallKind(IntEnum):
    READ = auto()
    WAIT = auto()  # a long poll
    WRITE = auto()
    BACKGROUND = auto()  # a read that leaves the feeds their calls


class Call(NamedTuple):
    token: str  # its fingerprint
    kind: CallKind


class Scope(NamedTuple):
    """The calls that one limit, or one `Retry-After`, is about."""

    token: str | None  # None: the whole account
    writes_only: bool


class Pace:
    """A token bucket, kept as the time at which it will be full again."""

    def __init__(self, per_minute: int, now: float) -> None:
        burst = max(1, int(per_minute * BURST_SHARE))
        self._interval = 60 / (per_minute * STEADY_SHARE)
        self._slack = (burst - 1) * self._interval
        self._full_at = now + max(0, burst - OPENING_CALLS) * self._interval
        self.ready_at = self._full_at - self._slack

    def half_full_at(self) -> float:
        return self._full_at - self._slack / 2

    def spend(self, now: float) -> None:
        self._full_at = max(self._full_at, now) + self._interval
        self.ready_at = self._full_at - self._slack  # any hold has passed


class Budget:
    def __init__(self, limits: Limits, now: float) -> None:
        self.limits = limits
        self._opened_at = now
        self._paces: dict[Scope, Pace] = {}
        self._paces_of = cache(lambda call: [self._pace(scope) for scope in scopes_of(call)])
        self._running = 0
        self._running_of = dict.fromkeys(CallKind, 0)
        self._trickle_at = now + TRICKLE_SECONDS

    def has_slot(self, call: Call) -> bool:
        if call.kind is CallKind.WAIT and self._running_of[call.kind] >= self._waiting_slots():
            return False
        if call.kind is CallKind.BACKGROUND and self._running_of[call.kind]:
            return False
        return self._running < self.limits.calls_at_once

    def ready_at(self, call: Call) -> float:
        paces = self._paces_of(call)
        ready_at = max([pace.ready_at for pace in paces])
        if call.kind is not CallKind.BACKGROUND:
            return ready_at
        return max(ready_at, min(self._trickle_at, max([pace.half_full_at() for pace in paces])))

    def start(self, call: Call, now: float) -> None:
        self._running += 1
        self._running_of[call.kind] += 1
        if call.kind is CallKind.BACKGROUND:
            self._trickle_at = now + TRICKLE_SECONDS
        for pace in self._paces_of(call):
            pace.spend(now)

    def finish(self, call: Call) -> None:
        self._running -= 1
        self._running_of[call.kind] -= 1

    def hold(self, scope: Scope, until: float) -> None:
        pace = self._pace(scope)
        pace.ready_at = max(pace.ready_at, until)

    def poll_wait(self, feeds: int) -> int:
        """How long a poll may wait, so that all of the account's feeds get their turn."""
        slots = self._waiting_slots()
        if self.limits.calls_at_once == 1:
            return 1  # the only slot must come free for other calls
        if feeds <= slots:
            return LONGEST_POLL
        return max(1, min(LONGEST_POLL, UNWATCHED_SECONDS * slots // (feeds - slots)))

    def _waiting_slots(self) -> int:
        return max(1, self.limits.calls_at_once - 1)  # one is kept for calls that do not wait

    def _pace(self, scope: Scope) -> Pace:
        if scope not in self._paces:
            limits = self.limits
            account, token = (
                (limits.writes_per_minute, limits.token_writes_per_minute)
                if scope.writes_only
                else (limits.calls_per_minute, limits.token_calls_per_minute)
            )
            self._paces[scope] = Pace(token if scope.token else account, self._opened_at)
        return self._paces[scope]


def scopes_of(call: Call) -> Iterator[Scope]:
    yield Scope(None, False)
    yield Scope(call.token, False)
    if call.kind is CallKind.WRITE:
        yield Scope(None, True)
        yield Scope(call.token, True)
