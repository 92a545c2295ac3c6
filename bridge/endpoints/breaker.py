"""Whose fault a failure is. No attempt is spent while the endpoint may be to blame.

    while  answer       and                                         then
    up     rejected     few different events have failed in a row   it spends an attempt
    up     unavailable  so it was before, and others passed since   it spends an attempt
    up     any other failure                                        the endpoint is down
    down   delivered    it was the probe                            the endpoint is up
    down   rejected     it was the probe, and few have failed       up, and it spends an attempt
    down   any other failure                                        the next probe waits longer

An event that is rejected again after others passed is known to be bad, and is not among the many.
"""

import math

from bridge.backoff import Backoff
from bridge.endpoints.delivery import Delivery, Doubt
from bridge.endpoints.sender import Answer

MANY = 5
PROBE = Backoff(first=0.25, longest=10.0)  # after the first probe, which goes at once
UNTOLD_WAIT = 1.0  # after a 429 without Retry-After


class Breaker:
    def __init__(self) -> None:
        self.down = False
        self.held_until = 0.0
        self._failed_probes = 0
        self._probe: Delivery | None = None
        self._probe_at = 0.0
        self._successes = 0
        self._failing: set[Delivery] = set()  # since the last success, up to MANY

    @property
    def confirmed_down(self) -> bool:
        return self._failed_probes > 0

    def opens_at(self) -> float:
        if not self.down:
            return self.held_until
        return math.inf if self._probe else max(self.held_until, self._probe_at)

    def sending(self, delivery: Delivery) -> None:
        if self.down:
            self._probe = delivery

    def succeeded(self, delivery: Delivery) -> None:
        self._successes += 1
        self._failing.clear()
        if self.was_probe(delivery):
            self._come_up()

    def failed(self, delivery: Delivery, answer: Answer, now: float) -> bool:
        """Whether this spends one of the delivery's attempts."""
        probe, rejected = self.was_probe(delivery), answer.outcome == "rejected"
        doubt = delivery.doubt
        singled_out = bool(
            doubt and doubt.outcome == answer.outcome and doubt.successes < self._successes
        )
        if not (rejected and singled_out):
            delivery.doubt = Doubt(answer.outcome, self._successes)
            if len(self._failing) < MANY:
                self._failing.add(delivery)
        if not rejected and (wait := answer.retry_after or (answer.status == 429) * UNTOLD_WAIT):
            self.held_until = max(self.held_until, now + wait)

        own_fault = (probe and rejected) if self.down else (rejected or singled_out)
        if own_fault and len(self._failing) < MANY:
            self._come_up()
            if not rejected:
                delivery.doubt = None  # its retry comes much later, and may meet a real outage
            return True
        self._failed_probes += probe
        if probe:
            self._probe_at = now + PROBE.after(self._failed_probes)
        self.down = True
        return False

    def was_probe(self, answered: Delivery) -> bool:
        """Call it for every answer: it makes way for the next probe."""
        if answered is not self._probe:
            return False
        self._probe = None
        return True

    def _come_up(self) -> None:
        self.down, self._failed_probes, self._probe_at = False, 0, 0.0
