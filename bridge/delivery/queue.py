"""What an endpoint sends when. A message is owed until it is delivered or dead, and never lost.

It is owed from the *window*, a bounded part of the log in memory, until it fails by its own fault.
Then it and the rest of its lane are *parked* in the stored state, so that the position can move on.
Plain rules that are handed the time.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from http import HTTPStatus
from itertools import islice
from typing import assert_never

from bridge.backoff import jittered
from bridge.config import EndpointSettings
from bridge.config.customers import MOST_CONCURRENCY
from bridge.delivery.breaker import MANY, Blame, Breaker, wait_asked_by
from bridge.delivery.concurrency_limit import MOST, ConcurrencyLimit
from bridge.delivery.delivery import Delivery, shape_of
from bridge.delivery.kind import Answer
from bridge.delivery.lanes import Lanes
from bridge.events import CONTENT_PREFIX, Message
from bridge.log.content.records import is_creation
from bridge.log.dead_letters import SpentAttempt
from bridge.log.follower import MESSAGE_BYTES, Logged
from bridge.store.seam import Partition

WINDOW_EVENTS = 512  # or four times the concurrency limit, if that is more
WINDOW_BYTES = 8 * 2**20
PARKED_EVENTS = 10_000
PARKED_BYTES = 32 * 2**20
_GIVEN_UP_AT_ONCE = 50  # one part in this many of the parked events, to make room


@dataclass
class Changes:
    """What the next commit must store beside the position."""

    parked: dict[int, Delivery] = field(default_factory=dict)
    released: list[int] = field(default_factory=list)  # numbers that are no longer parked
    dead: list[Delivery] = field(default_factory=list)


class DeliveryQueue:
    def __init__(self, endpoint: EndpointSettings, parked: Iterable[Delivery] = ()) -> None:
        self.window: dict[Delivery, None] = {}  # in the order read
        self.parked: dict[int, Delivery] = {}
        self.failing: dict[object, Delivery] = {}  # firsts of lanes, by lane, the oldest first
        self.ahead: Delivery | None = None  # a probe from beyond the window: see `lookahead`
        self.window_bytes = self.parked_bytes = self.in_flight = 0
        self.most_parked_bytes = math.inf  # its share of what the replica may park
        self.gone = self.paused = False
        self.breaker = Breaker()
        self.limit = ConcurrencyLimit(
            endpoint.concurrency, MOST_CONCURRENCY if endpoint.customer else MOST
        )
        self.lanes = Lanes()
        self.lane_of = partial(lane_of, endpoint.ordering)
        self._ordering = endpoint.ordering
        self._schedule = endpoint.retry_schedule
        self._next_number = 0
        self._interval = 1 / endpoint.rate_limit if endpoint.rate_limit else 0.0
        self._paced_until = 0.0
        self._changes = Changes()
        for delivery in parked:
            assert delivery.number is not None
            self._next_number, delivery.lane = delivery.number, self.lane_of(delivery.message)
            self.lanes.add(delivery)
            self._park(delivery)
            if delivery.spent or delivery.due:
                self.failing[delivery.lane or delivery] = delivery
        self._changes = Changes()

    # Taking events in

    def window_size(self) -> int:
        return max(WINDOW_EVENTS, 4 * self.limit.value)

    def free_places(self) -> int:
        if self.at_parked_limit() or (self.ahead and self.ahead.is_in_flight):
            return 0
        return self.window_size() - len(self.window) if self.window_bytes < WINDOW_BYTES else 0

    def at_parked_limit(self) -> bool:
        return len(self.parked) >= PARKED_EVENTS or self.parked_bytes >= min(
            PARKED_BYTES, self.most_parked_bytes
        )

    def admit(self, partition: Partition, events: Sequence[Logged], allowance: float) -> int:
        """Returns how many it took: it stops after `allowance` bytes, or at a limit of its own."""
        window, failing, add, lane_of = self.window, self.failing, self.lanes.add, self.lane_of
        most_bytes = min(WINDOW_BYTES, self.window_bytes + allowance)
        self.ahead = None  # the window may reach it now
        for count, (offset, message) in enumerate(events, 1):
            delivery = Delivery(message, lane_of(message), partition, offset)
            add(delivery)
            window[delivery] = None
            self.window_bytes += len(message.body) + MESSAGE_BYTES
            if failing and delivery.lane in failing:
                self._park(delivery)
                if self.at_parked_limit():
                    return count
            elif self.window_bytes >= most_bytes:
                return count
        return len(events)

    def admit_parked(self, message: Message) -> None:
        """For a message that has no place in the log."""
        delivery = Delivery(message, self.lane_of(message))
        self._park_lane(delivery.lane)
        self.lanes.add(delivery)
        self._park(delivery)

    def make_room(self, now: float) -> bool:
        """At the limit on parked events, give up the oldest that are proven to be at fault.

        Returns whether it gave up any.
        """
        reason, before = "too many events were waiting for a retry", len(self.parked)
        while self.at_parked_limit() and not self.breaker.is_open and self._ordering != "feed":
            oldest = islice(self.failing.values(), 1 + len(self.parked) // _GIVEN_UP_AT_ONCE)
            proven = [
                each
                for each in oldest
                if each.spent and not each.is_in_flight and self.breaker.is_proven(each.failure)
            ]
            if not proven:
                break
            self._give_up(proven, SpentAttempt(now, None, reason))
        return len(self.parked) < before

    def is_stuck(self) -> bool:
        """Whether all that it holds may be bad, so that only an unread event can be delivered."""
        breaker = self.breaker
        if self.paused or self.gone or not (self.parked or self.window):
            return False
        if not breaker.is_open:
            return self.at_parked_limit() and self._ordering != "feed"
        few = len(self.lanes.ready) < MANY
        return breaker.failed_probes > 0 and (few or bool(breaker.rejected_shapes))

    # Sending

    def take(self, now: float) -> Delivery | None:
        if now < self._next_request_at():
            return None
        delivery = self._probe(now) if self.breaker.is_open or self.ahead else self.lanes.take(now)
        if delivery:
            delivery.due, delivery.is_in_flight = 0.0, True
            self.in_flight += 1
            if self.in_flight >= self.limit.value:
                self.limit.was_reached = True
            self.breaker.sending(delivery)
            if self._interval:  # a timer that fires a little late does not slow the rate
                self._paced_until = max(self._paced_until, now - 0.01) + self._interval
        return delivery

    def ready_at(self) -> float:
        """When `take` next gives something, if nothing else happens."""
        has_probe = self.ahead and not self.ahead.is_in_flight
        return max(self._next_request_at(), 0.0 if has_probe else self.lanes.ready_at())

    def settle(self, delivery: Delivery, answer: Answer, sent_at: float, now: float) -> None:
        self.in_flight -= 1
        delivery.is_in_flight = False
        match answer.outcome:
            case "delivered" if not answer.was_sent:
                self.breaker.ended_otherwise(delivery)
                self._release(delivery)
            case "delivered":
                self.limit.answered(sent_at, now, self.in_flight + 1)
                if answer.overflowed:
                    self.limit.overflowed(sent_at, now)
                self.breaker.succeeded(delivery)
                self._release(delivery)
            case "gone":
                self.gone = True
                self.breaker.ended_otherwise(delivery)
                self._put_back(delivery)
            case "hopeless":
                self.breaker.ended_otherwise(delivery)
                self._spend(delivery, answer, sent_at, now)
            case "rejected" | "unavailable":
                self._settle_failure(delivery, answer, sent_at, now)
            case _:
                assert_never(answer.outcome)

    # Changes from outside

    def park_window(self) -> None:
        for delivery in list(self.window):
            self._park(delivery)

    def park_creations(self) -> None:
        """An edit replaces a new note's content event in the log, so its offset will not do."""
        for delivery in list(self.window):
            if delivery.number is None and is_creation(delivery.message):
                self._park_lane(delivery.lane)
                if delivery.number is None:
                    self._park(delivery)

    def shed_window(self) -> list[Delivery]:
        """Drop what is not in flight, to be read again."""
        shed = [each for each in self.window if not each.is_in_flight]
        for delivery in shed:
            self._leave_window(delivery)
        self._line_up_again()
        return shed

    def make_retries_due(self) -> int:
        """Returns how many there are."""
        waiting = {number: each for number, each in self.parked.items() if each.due}
        for delivery in waiting.values():
            delivery.due = 0.0
        self._changes.parked |= waiting
        self._line_up_again()
        return len(waiting)

    def skip(self, delivery: Delivery, now: float) -> None:
        delivery.spent += (SpentAttempt(now, None, "skipped by an operator"),)
        self._changes.dead.append(delivery)
        self._forget(delivery)
        self._line_up_again()

    def owed(self) -> Iterator[Delivery]:
        yield from self.parked.values()
        yield from self.window

    def oldest_time(self) -> float | None:
        firsts = [*islice(self.parked.values(), 1), *islice(self.window, 1)]
        return min((each.message.time for each in firsts), default=None)

    def collect_changes(self) -> Changes:
        changes, self._changes = self._changes, Changes()
        return changes

    def _next_request_at(self) -> float:
        if self.in_flight >= self.limit.value or self.gone or self.paused:
            return math.inf
        breaker = self.breaker
        at = breaker.next_request_at() if breaker.is_open else breaker.held_until
        return at if at > self._paced_until else self._paced_until

    def _probe(self, now: float) -> Delivery | None:
        """The event that is least like those that have failed. Unread ones get every other turn."""
        breaker = self.breaker
        ahead = self.ahead if self.ahead and not self.ahead.is_in_flight else None
        if not breaker.is_open:
            return ahead or self.lanes.take(now)
        if ahead and breaker.failed_probes % 2:
            return ahead
        rejected = breaker.rejected_shapes

        def is_unlike(each: Delivery) -> bool:
            return not each.failure and shape_of(each.message) not in rejected

        return self.lanes.take_newest(now, is_unlike) or ahead

    def _settle_failure(
        self, delivery: Delivery, answer: Answer, sent_at: float, now: float
    ) -> None:
        was_probing = self.breaker.failed_probes > 0
        blame = self.breaker.failed(delivery, answer, now)
        if blame is Blame.RECEIVER and answer.outcome == "unavailable" and not was_probing:
            self.limit.refused(sent_at, now)
        is_limited = answer.status == HTTPStatus.TOO_MANY_REQUESTS
        if blame is Blame.EVENT and not is_limited and not delivery.is_ahead:
            self._spend(delivery, answer, sent_at, now)
            return
        if wait := wait_asked_by(answer):
            delivery.due = now + wait
        if blame is Blame.EVENT and not delivery.is_ahead:
            self._park_failing(delivery)  # a 429 never spends an attempt
        else:
            self._put_back(delivery)

    def _spend(self, delivery: Delivery, answer: Answer, sent_at: float, now: float) -> None:
        text = kept_text(delivery.message, answer)
        delivery.spent += (SpentAttempt(now, answer.status, text, now - sent_at),)
        if len(delivery.spent) > len(self._schedule) or answer.outcome == "hopeless":
            self._changes.dead.append(delivery)
            self._release(delivery)
        else:
            delivery.due = now + jittered(self._schedule[len(delivery.spent) - 1])
            self._park_failing(delivery)

    def _give_up(self, firsts: Sequence[Delivery], reason: SpentAttempt) -> None:
        self.lanes.remove_untaken(set(firsts))
        for delivery in firsts:
            delivery.spent += (reason,)
            self._changes.dead.append(delivery)
            self._forget(delivery)

    def _put_back(self, delivery: Delivery) -> None:
        if delivery.is_ahead:
            self.ahead = None  # it stays unread
        else:
            self.lanes.put_back(delivery)

    def _park_failing(self, first: Delivery) -> None:
        self.lanes.put_back(first)
        self.failing.setdefault(first.lane or first, first)
        if first.number is None:
            self._park(first)
        assert first.number is not None
        self._changes.parked[first.number] = first
        if first.next:
            self._park_lane(first.lane)

    def _park_lane(self, lane: str | None) -> None:
        """The parked of a lane come before the rest, so that a restart finds them in order."""
        if (last := self.lanes.last_of(lane)) and last.number is None:
            for delivery in [each for each in self.window if each.lane == lane]:
                self._park(delivery)

    def _park(self, delivery: Delivery) -> None:
        self._leave_window(delivery)
        if delivery.message.type.startswith(CONTENT_PREFIX):  # its text is fetched when it is sent
            delivery.message = delivery.message.without_body()
        delivery.partition = None
        delivery.number = number = self._next_number
        self._next_number += 1
        self.parked[number] = self._changes.parked[number] = delivery
        self.parked_bytes += len(delivery.message.body)

    def _release(self, delivery: Delivery) -> None:
        if delivery.is_ahead:
            self.ahead = None
        else:
            self.lanes.remove(delivery)
            self._forget(delivery)

    def _forget(self, delivery: Delivery) -> None:
        if delivery.number is None:
            self._leave_window(delivery)
            return
        del self.parked[delivery.number]
        self.parked_bytes -= len(delivery.message.body)
        if self.failing.get(delivery.lane or delivery) is delivery:
            del self.failing[delivery.lane or delivery]
        self._changes.parked.pop(delivery.number, None)
        self._changes.released.append(delivery.number)

    def _leave_window(self, delivery: Delivery) -> None:
        if delivery.partition:
            del self.window[delivery]
            self.window_bytes -= len(delivery.message.body) + MESSAGE_BYTES

    def _line_up_again(self) -> None:
        self.lanes = Lanes()
        for delivery in self.owed():
            delivery.next = None
            self.lanes.add(delivery)


def lane_of(ordering: str, message: Message) -> str | None:
    if ordering == "subject":
        return message.subject
    return message.source if ordering == "feed" else None


def kept_text(message: Message, answer: Answer) -> str:
    """What may be stored of an answer. A receiver may quote a note's text in its own."""
    return "" if answer.status and message.type.startswith(CONTENT_PREFIX) else answer.text
