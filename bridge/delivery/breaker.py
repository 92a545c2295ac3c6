"""Whose fault a failure is. No attempt is spent while the endpoint may be to blame.

An event is *singled out* if it fails as it did before, though a request sent in between succeeded.

    while  answer       and                                          then
    up     rejected     few different events have failed in a row    it spends an attempt
    up     unavailable  it is singled out, and the answer is no 429  it spends an attempt
    up     any other failure                                         the endpoint is down
    down   delivered    it was the probe                             the endpoint is up
    down   rejected     it was the probe, and few have failed        up, and it spends an attempt
    down   any other failure                                         the next probe waits longer

A rejected event that is singled out is not among the many. With a 4xx it stays so for good; a 5xx
may be a new outage each time.
"""

import math
from http import HTTPStatus

from bridge.backoff import Backoff
from bridge.delivery.delivery import Delivery, Doubt
from bridge.delivery.kind import Answer

MANY = 5
PROBE = Backoff(first=0.25, longest=10.0)  # after the first probe, which goes at once
UNTOLD_WAIT = 1.0  # after a 429 without Retry-After


class Breaker:
    def __init__(self) -> None:
        self.down = False
        self.held_until = 0.0
        self.rejected_probes = 0  # in a row: the receiver is there, but takes nothing
        self._failed_probes = 0
        self._probe: Delivery | None = None
        self._probe_at = 0.0
        self._requests = 0
        self._last_good_request = 0
        self._failing: set[Delivery] = set()  # since the last success, up to MANY

    @property
    def confirmed_down(self) -> bool:
        return self._failed_probes > 0

    def opens_at(self) -> float:
        if not self.down:
            return self.held_until
        return math.inf if self._probe else max(self.held_until, self._probe_at)

    def sending(self, delivery: Delivery) -> None:
        self._requests = delivery.request = self._requests + 1
        if self.down:
            self._probe = delivery

    def succeeded(self, delivery: Delivery) -> None:
        self._last_good_request = max(self._last_good_request, delivery.request)
        self._failing.clear()
        if self.was_probe(delivery):
            self._come_up()

    def failed(self, delivery: Delivery, answer: Answer, now: float) -> bool:
        """Whether this spends one of the delivery's attempts."""
        probe, rejected = self.was_probe(delivery), answer.outcome == "rejected"
        limited = answer.status == HTTPStatus.TOO_MANY_REQUESTS
        singled_out = self._is_singled_out(delivery, answer) and not limited
        if not (rejected and singled_out) and len(self._failing) < MANY:
            self._failing.add(delivery)
        if not (singled_out and (answer.status or 500) < 500):
            delivery.doubt = Doubt(answer.outcome, self._requests)

        own_fault = (probe and rejected) if self.down else (rejected or singled_out)
        if own_fault and len(self._failing) < MANY:
            self._come_up()
            if not rejected:
                delivery.doubt = None  # its retry comes much later, and may meet a real outage
            return True

        self.down = True
        if wait := answer.retry_after or limited * UNTOLD_WAIT:
            self.held_until = max(self.held_until, now + wait)
        if probe:
            self._failed_probes += 1
            self.rejected_probes = self.rejected_probes + 1 if rejected else 0
            self._probe_at = now + PROBE.after(self._failed_probes)
        return False

    def was_probe(self, answered: Delivery) -> bool:
        """Call it for every answer: it makes way for the next probe."""
        if answered is not self._probe:
            return False
        self._probe = None
        return True

    def _is_singled_out(self, delivery: Delivery, answer: Answer) -> bool:
        doubt = delivery.doubt
        if doubt is None or doubt.outcome != answer.outcome:
            return False
        return doubt.requests < self._last_good_request

    def _come_up(self) -> None:
        self.down, self._probe_at = False, 0.0
        self._failed_probes = self.rejected_probes = 0
