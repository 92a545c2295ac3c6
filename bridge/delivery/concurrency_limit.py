"""How many requests a receiver is sent at once. Plain rules that are handed the time.

Answers are judged in rounds. While the limit is what holds events back, a round raises it by half,
as a trial. If the next round's round trips are about as long, the receiver had room, and the next
trial follows. If they are longer, it only queued the requests: the limit goes back, and the next
trial waits twice as long as the last. Refusals, or round trips that lengthen, lower the limit.
"""

import math
from typing import Literal, NamedTuple

FIRST = 16
MOST = 256
GROWTH = 1.5
LEVEL = 1.25  # round trips that grow less in a trial count as level
LENGTHENED = 2.0
ROUND_ANSWERS = 48  # at least, and at least as many as the limit
ROUND_SECONDS = 0.05
OVERLOAD = 0.1  # of a round's answers. Fewer refusals may have nothing to do with the load
SHORTEST_PAUSE, LONGEST_PAUSE = 0.25, 60.0  # between trials
IDLE_SECONDS = 60.0  # after which what was learnt may no longer hold


class _Measured(NamedTuple):
    limit: int
    round_trip: float


class ConcurrencyLimit:
    __slots__ = (
        "_all_answers",
        "_answered_at",
        "_answers",
        "_before",
        "_busy_seconds",
        "_is_fixed",
        "_is_trial",
        "_most",
        "_overflowed_at",
        "_pause",
        "_refusals",
        "_round_began",
        "_seconds",
        "_trial_at",
        "value",
        "was_reached",
    )

    def __init__(self, setting: int | Literal["auto"], most: int = MOST) -> None:
        self.value = FIRST if setting == "auto" else setting
        self.was_reached = False  # in this round. Whoever sends sets it
        self._most = most
        self._is_fixed = setting != "auto"
        self._before: _Measured | None = None
        self._is_trial = False
        self._overflowed_at = 0.0
        self._pause, self._trial_at = SHORTEST_PAUSE, 0.0
        self._round_began = math.inf if self._is_fixed else 0.0
        self._answers = self._all_answers = self._refusals = 0
        self._seconds = self._busy_seconds = self._answered_at = 0.0

    def answered(self, sent_at: float, now: float, in_flight: int) -> None:
        """`in_flight` counts this request too."""
        since = self._answered_at if self._answered_at > sent_at else sent_at
        self._busy_seconds += (in_flight if in_flight < self.value else self.value) * (now - since)
        self._answered_at = now
        self._all_answers += 1
        if sent_at >= self._round_began:  # an earlier request met another limit
            self._answers += 1
            self._seconds += now - sent_at
            if self._answers >= ROUND_ANSWERS and self._is_round_over(now):
                self._judge_round(self._round_trip(), now)

    def refused(self, sent_at: float, now: float) -> None:
        """No answer in time, or one that asks for less: 429, 502, 503 or 504."""
        if sent_at < self._round_began:
            return
        self._refusals += 1
        if self._before and self._is_trial and self.value > FIRST:
            self._retreat(self._before.limit, now)
        elif self.value > FIRST:
            self._retreat(max(FIRST, int(self.value / GROWTH)), now)
        elif self._refusals <= OVERLOAD * max(ROUND_ANSWERS, self._answers):
            return
        elif self._before and self._is_trial:
            self._retreat(self._before.limit, now)
        else:
            self._pause = SHORTEST_PAUSE
            self._retreat(self.value // 2, now)

    def overflowed(self, sent_at: float, now: float) -> None:
        """The receiver was answering, but had no room for another connection."""
        if sent_at >= self._overflowed_at and not self._is_fixed:
            self._overflowed_at = now
            self._retreat(int(self.value / GROWTH), now)

    def idled(self, seconds: float, now: float) -> None:
        if seconds > IDLE_SECONDS and not self._is_fixed:
            self._before, self._pause = None, SHORTEST_PAUSE
            self._begin_round(FIRST, now)

    def _is_round_over(self, now: float) -> bool:
        return self._answers >= self.value and now >= self._round_began + ROUND_SECONDS

    def _round_trip(self) -> float:
        """The mean misses requests that are stuck, as in a full listen queue. Little's law counts
        them, but is too low if answers come in bursts."""
        return max(self._seconds / self._answers, self._busy_seconds / self._all_answers)

    def _judge_round(self, round_trip: float, now: float) -> None:
        before = self._before
        if before and self._is_trial:
            if round_trip > LEVEL * before.round_trip:
                self._retreat(before.limit, now)
                return
            self._pause = SHORTEST_PAUSE
        elif before and round_trip > LENGTHENED * before.round_trip and self.value > FIRST:
            self._begin_round(max(FIRST, self.value // 2), now)  # until they are as they were
            return
        has_stuck_requests = round_trip > LENGTHENED * self._seconds / self._answers
        if (
            self.was_reached
            and not has_stuck_requests
            and now >= self._trial_at
            and self.value < self._most
        ):
            self._before = _Measured(self.value, round_trip)
            most = FIRST if self.value < FIRST else self._most
            self._begin_round(min(most, math.ceil(self.value * GROWTH)), now, is_trial=True)
        else:
            if before is None or self._is_trial or self.value <= FIRST:
                self._before = _Measured(self.value, round_trip)
            self._begin_round(self.value, now)

    def _retreat(self, limit: int, now: float) -> None:
        self._before, self._trial_at = None, now + self._pause
        self._pause = min(LONGEST_PAUSE, 2 * self._pause)
        self._begin_round(max(1, limit), now)

    def _begin_round(self, limit: int, now: float, *, is_trial: bool = False) -> None:
        self.value, self._is_trial, self._round_began = limit, is_trial, now
        self._answers = self._all_answers = self._refusals = 0
        self._seconds, self._busy_seconds, self.was_reached = 0.0, 0.0, False
