"""What an endpoint sends when. A message is owed until it is delivered or dead, and never lost.

It is owed from the window, a bounded stretch of the log, until it spends an attempt. Then it and
the rest of its lane are parked, so that the position can move on. Plain rules, handed the time.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from typing import assert_never

from bridge import config
from bridge.backoff import jittered
from bridge.delivery.breaker import MANY, Breaker
from bridge.delivery.delivery import Delivery, RecordAddress
from bridge.delivery.kind import Answer
from bridge.delivery.lanes import Lanes
from bridge.events import Message
from bridge.log.dead_letters import SpentAttempt

WINDOW_EVENTS = 512  # or four times the concurrency, if that is more
WINDOW_BYTES = 8 * 2**20
PARKED_EVENTS = 10_000
PARKED_BYTES = 32 * 2**20


@dataclass
class Changes:
    """What the next commit must store beside the position."""

    parked: dict[int, Delivery] = field(default_factory=dict)
    released: list[int] = field(default_factory=list)  # numbers that are no longer parked
    dead: list[Delivery] = field(default_factory=list)


class DeliveryQueue:
    def __init__(
        self,
        endpoint: config.EndpointSettings,
        parked: Iterable[Delivery] = (),
        one_lane: bool = False,
    ) -> None:
        self.window: dict[RecordAddress, Delivery] = {}
        self.window_size = max(WINDOW_EVENTS, 4 * endpoint.concurrency)
        self.parked: dict[int, Delivery] = {}
        self.in_flight = 0
        self.gone = self.paused = False
        self.breaker = Breaker()
        self._endpoint = endpoint
        self._one_lane = one_lane
        self._lanes = Lanes()
        self._window_bytes = self._parked_bytes = 0
        self._next_number = 0
        self._interval = 1 / endpoint.rate_limit if endpoint.rate_limit else 0.0
        self._paced_until = 0.0
        self._changes = Changes()
        for delivery in parked:
            assert delivery.number is not None
            self._next_number = delivery.number
            self._line_up(delivery)
            self._park(delivery)
        self._changes = Changes()

    def has_room(self) -> bool:
        if self.parked and self.at_parked_limit():
            return False
        if len(self.window) < self.window_size and self._window_bytes < WINDOW_BYTES:
            return True
        return self._look_further()

    def at_parked_limit(self) -> bool:
        return len(self.parked) >= PARKED_EVENTS or self._parked_bytes >= PARKED_BYTES

    def admit(self, message: Message, place: RecordAddress | None) -> None:
        """A message with no place in the log is parked at once."""
        delivery = Delivery(message)
        first = self._line_up(delivery)
        if place is None or first.spent:
            self._park_lane(delivery)
        else:
            delivery.place = place
            self.window[place] = delivery
            self._window_bytes += len(message.body)

    def take(self, now: float) -> Delivery | None:
        if now < self._opens_at():
            return None
        # A probe is the newest lane, the least likely to be what made the endpoint look down.
        delivery = self._lanes.take(now, newest=self.breaker.down)
        if delivery:
            delivery.due = 0.0
            self.in_flight += 1
            self.breaker.sending(delivery)
            if self._interval:  # a timer that fires a little late does not slow the rate
                self._paced_until = max(self._paced_until, now - 0.01) + self._interval
        return delivery

    def ready_at(self) -> float:
        """When `take` next gives something, if nothing else happens."""
        return max(self._opens_at(), self._lanes.ready_at())

    def settle(self, delivery: Delivery, answer: Answer, now: float) -> None:
        self.in_flight -= 1
        match answer.outcome:
            case "delivered":
                self.breaker.succeeded(delivery)
                self._release(delivery)
            case "gone":
                self.gone = True
                self.breaker.was_probe(delivery)
                self._lanes.put_back(delivery)
            case "hopeless":
                self.breaker.was_probe(delivery)
                self._spend(delivery, answer, now)
            case "rejected" | "unavailable":
                if self.breaker.failed(delivery, answer, now):
                    self._spend(delivery, answer, now)
                else:
                    self._lanes.put_back(delivery)
            case _:
                assert_never(answer.outcome)

    def park_window(self) -> None:
        for delivery in list(self.window.values()):
            self._park(delivery)

    # The next three leave the lanes as they are: only a checkpoint may follow them.

    def make_retries_due(self) -> int:
        """Make every retry due. Returns how many there are."""
        waiting = {number: each for number, each in self.parked.items() if each.due}
        for delivery in waiting.values():
            delivery.due = 0.0
        self._changes.parked |= waiting
        return len(waiting)

    def give_up(self, delivery: Delivery, now: float) -> None:
        delivery.spent += (SpentAttempt(now, None, "skipped by an operator"),)
        self._changes.dead.append(delivery)
        self._forget(delivery)

    def put_window_back(self) -> list[RecordAddress]:
        places = list(self.window)
        self.window.clear()
        return places

    def oldest(self) -> float | None:
        return min((first.message.time for first in self._lanes.firsts()), default=None)

    def collect_changes(self) -> Changes:
        changes, self._changes = self._changes, Changes()
        return changes

    def _opens_at(self) -> float:
        if self.gone or self.paused or self.in_flight >= self._endpoint.concurrency:
            return math.inf
        return max(self.breaker.opens_at(), self._paced_until)

    def _line_up(self, delivery: Delivery) -> Delivery:
        message, ordering = delivery.message, self._endpoint.ordering
        key = message.source if ordering == "feed" else ordering == "subject" and message.subject
        delivery.lane = key or object()
        return self._lanes.add(delivery)

    def _spend(self, delivery: Delivery, answer: Answer, now: float) -> None:
        delivery.spent += (SpentAttempt(now, answer.status, answer.text),)
        schedule = self._endpoint.retry_schedule
        if len(delivery.spent) > len(schedule) or answer.outcome == "hopeless":
            self._changes.dead.append(delivery)
            self._release(delivery)
            return
        delivery.due = now + jittered(schedule[len(delivery.spent) - 1])
        self._lanes.put_back(delivery)
        self._park_lane(delivery)
        assert delivery.number is not None
        self._changes.parked[delivery.number] = delivery

    def _look_further(self) -> bool:
        """Park a full window that may hold nothing but poison, to find something to probe with."""
        breaker = self.breaker
        if self._one_lane or not breaker.confirmed_down:
            return False
        few_lanes = len({delivery.lane for delivery in self.window.values()}) < MANY
        fits = len(self.parked) + len(self.window) < PARKED_EVENTS
        fits &= self._parked_bytes + self._window_bytes < PARKED_BYTES
        if not (fits and (few_lanes or breaker.rejected_probes >= MANY)):
            return False
        breaker.rejected_probes = 0
        self.park_window()
        return True

    def _park_lane(self, member: Delivery) -> None:
        """The parked of a lane come before the rest, so that a restart finds them in order."""
        lane = self._lanes.of(member)
        for delivery in [*takewhile(lambda each: each.number is None, reversed(lane))][::-1]:
            self._park(delivery)

    def _park(self, delivery: Delivery) -> None:
        self._leave_window(delivery)
        delivery.number = number = self._next_number
        self._next_number += 1
        self.parked[number] = self._changes.parked[number] = delivery
        self._parked_bytes += len(delivery.message.body)

    def _release(self, delivery: Delivery) -> None:
        self._lanes.remove(delivery)
        self._forget(delivery)

    def _forget(self, delivery: Delivery) -> None:
        self._leave_window(delivery)
        if delivery.number is not None:
            del self.parked[delivery.number]
            self._parked_bytes -= len(delivery.message.body)
            self._changes.parked.pop(delivery.number, None)
            self._changes.released.append(delivery.number)

    def _leave_window(self, delivery: Delivery) -> None:
        if delivery.place:
            del self.window[delivery.place]
            self._window_bytes -= len(delivery.message.body)
            delivery.place = None
