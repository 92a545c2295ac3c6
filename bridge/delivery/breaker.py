"""The circuit breaker. It decides whose fault a failure is: the receiver's, or the event's.

The breaker opens when the receiver is unavailable, or when five events in a row have failed. While
it is open no event spends an attempt, and one probe goes at a time. A probe that is delivered
closes it. It also proves that the receiver works, so earlier events that get the same rejections
as before are at fault themselves.

    answer       when                                                  blame
    rejected     a delivered probe has vouched for the receiver        the event
    rejected     it was closed or is probing, and few have failed      the event
    unavailable  as last time, though a request since was delivered    the event
    any          otherwise                                             the receiver
"""

import math
from enum import Enum, auto
from http import HTTPStatus

from bridge.backoff import Backoff
from bridge.delivery.delivery import Delivery, Failure, shape_of
from bridge.delivery.kind import Answer

MANY = 5
VOUCHED_EVENTS = 10_000  # by one probe. As many can be parked, so one lucky answer loses none
PROBE = Backoff(first=0.25, longest=10.0)  # after the first probe, which goes at once
UNTOLD_WAIT = 1.0  # after a 429 without Retry-After
_REMEMBERED_SHAPES = 256


class Blame(Enum):
    RECEIVER = auto()
    EVENT = auto()


class Breaker:
    def __init__(self) -> None:
        self.is_open = False
        self.held_until = 0.0  # by Retry-After
        self.failed_probes = 0
        self.vouched_events = 0  # that may still be blamed on a probe's word
        self.rejected_shapes: set[tuple[str, int]] = set()
        self._probe: Delivery | None = None
        self._probe_at = 0.0
        self._requests = 0
        self._last_good_request = 0
        self._failing: set[str] = set()  # events, since the last success and up to MANY
        self._statuses: set[int | None] = set()  # of their rejections
        self._vouched: tuple[set[int | None], float] = set(), 0.0  # for events up to that time
        self._held_by: set[int] = set()  # the requests whose answers asked for the wait

    def next_request_at(self) -> float:
        if not self.is_open:
            return self.held_until
        return math.inf if self._probe else max(self.held_until, self._probe_at)

    def is_proven(self, failure: Failure | None) -> bool:
        """Whether the receiver has worked since. None is a failure from before the start."""
        if failure is None:
            return self._last_good_request > 0
        return failure.is_proven or failure.requests < self._last_good_request

    def sending(self, delivery: Delivery) -> None:
        self._requests = delivery.request = self._requests + 1
        if self.is_open:
            self._probe = delivery

    def succeeded(self, delivery: Delivery) -> None:
        if delivery.request > self._last_good_request:
            self._last_good_request = delivery.request
        if delivery.failure and delivery.failure.answer.outcome == "rejected":
            self.vouched_events = 0  # so its rejection was not its own fault
        elif delivery is self._probe and self._statuses:
            self.vouched_events = VOUCHED_EVENTS
            self._vouched = self._statuses, delivery.message.time
        if self._failing:
            self._failing, self._statuses = set(), set()
        if self.is_open:
            self._lift_doubtful_hold()
            if delivery is self._probe:
                self._close()

    def failed(self, delivery: Delivery, answer: Answer, now: float) -> Blame:
        was_probe = delivery is self._probe
        is_rejection = answer.outcome == "rejected"
        is_proven = self._is_vouched(delivery, answer) if is_rejection else self._is_alone(delivery)
        count = delivery.failure.count + 1 if delivery.failure else 1
        delivery.failure = Failure(answer, count, self._requests, is_proven)
        if is_rejection:
            self._note_rejection(delivery, answer, is_proven=is_proven)
        else:
            self._note_failing(delivery)

        may_be_blamed = len(self._failing) < MANY and (was_probe or not self.is_open)
        if (is_rejection and is_proven) or (may_be_blamed and (is_rejection or is_proven)):
            if was_probe:
                self._close()
            return Blame.EVENT
        self._open(delivery, answer, now)
        return Blame.RECEIVER

    def ended_otherwise(self, delivery: Delivery) -> None:
        """With an answer that says nothing about the receiver's health."""
        if delivery is self._probe:
            self._probe = None

    def _is_vouched(self, delivery: Delivery, answer: Answer) -> bool:
        statuses, until = self._vouched
        in_time = delivery.message.time <= until
        return self.vouched_events > 0 and answer.status in statuses and in_time

    def _is_alone(self, delivery: Delivery) -> bool:
        """Whether the receiver is unavailable to this event only."""
        before = delivery.failure
        if before is None or before.answer.outcome != "unavailable":
            return False
        if before.is_proven:  # a retry comes much later, and may meet a real outage
            return before.answer.status == HTTPStatus.TOO_MANY_REQUESTS
        return before.requests < self._last_good_request

    def _note_rejection(self, delivery: Delivery, answer: Answer, *, is_proven: bool) -> None:
        if len(self.rejected_shapes) < _REMEMBERED_SHAPES:
            self.rejected_shapes.add(shape_of(delivery.message))
        if delivery.spent:  # that a bad event is still bad says nothing about the receiver
            return
        if is_proven:
            self.vouched_events -= 1
        else:
            self._note_failing(delivery)
            self._statuses.add(answer.status)

    def _note_failing(self, delivery: Delivery) -> None:
        if len(self._failing) < MANY:
            self._failing.add(delivery.message.id)

    def _open(self, delivery: Delivery, answer: Answer, now: float) -> None:
        self.is_open = True
        if wait := wait_asked_by(answer):
            self.held_until = max(self.held_until, now + wait)
            if len(self._held_by) < 2:
                self._held_by.add(delivery.request)
        if delivery is self._probe:
            self._probe = None
            self.failed_probes += 1
            self._probe_at = now + PROBE.after(self.failed_probes)
        self._lift_doubtful_hold()

    def _lift_doubtful_hold(self) -> None:
        """One request was told to wait, and a later one was delivered. A probe will decide."""
        if len(self._held_by) == 1 and min(self._held_by) < self._last_good_request:
            self.held_until = 0.0

    def _close(self) -> None:
        self.is_open, self._probe, self._probe_at = False, None, 0.0
        self.failed_probes = 0
        self._held_by.clear()


def wait_asked_by(answer: Answer) -> float:
    return answer.retry_after or (answer.status == HTTPStatus.TOO_MANY_REQUESTS) * UNTOLD_WAIT
