"""The retry and ordering rules, driven through any history of answers, waits and crashes."""

import copy
import math
from collections import Counter

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from bridge.delivery.breaker import MANY
from bridge.delivery.delivery import Delivery
from bridge.delivery.kind import Answer
from bridge.delivery.queue import DeliveryQueue
from bridge.events import Message
from bridge.outlets.webhook.settings import WebhookSettings
from bridge.store.seam import Partition
from tests.receiver import SECRET

OK, BAD, AWAY = Answer("delivered", 200), Answer("rejected", 400), Answer("unavailable", 503)
SCHEDULE = [1, 100]
LOG = Partition("events", 0)


def endpoint(**overrides):
    base = {"url": "http://localhost:1", "secret": SECRET, "retry_schedule": SCHEDULE}
    return WebhookSettings.model_validate(base | overrides)


def message(number, subject=None, feed="a"):
    return Message(str(number), "t", f"/feeds/{feed}", subject, None, 0.0, b"{}")


def filled(count, **overrides):
    queue = DeliveryQueue(endpoint(**overrides))
    for number in range(count):
        queue.admit(LOG, [(number, message(number, f"s{number}"))], math.inf)
    return queue


def answer_next(queue, now, answer):
    now = max(now, queue.ready_at())
    delivery = queue.take(now)
    queue.settle(delivery, answer(delivery) if callable(answer) else answer, now, now)
    return now


class Deliveries(RuleBasedStateMachine):
    @initialize(ordering=st.sampled_from(["subject", "feed", "none"]))
    def start(self, ordering):
        self.endpoint = endpoint(ordering=ordering, concurrency=3)
        self.queue = DeliveryQueue(self.endpoint)
        self.now, self.log, self.flying = 1_000.0, [], []
        self.ended, self.dead, self.stored = set(), set(), {}
        self.checkpoint()

    def lane(self, message):
        return {"subject": message.subject, "feed": message.source}.get(self.endpoint.ordering)

    @rule(subjects=st.lists(st.sampled_from([None, *"abcdefg"]), max_size=4), feed=st.booleans())
    def publish(self, subjects, feed):
        for subject in subjects:
            self.log.append(message(len(self.log), subject, feed))
            self.queue.admit(LOG, [(len(self.log) - 1, self.log[-1])], math.inf)

    @rule(seconds=st.sampled_from([0, 2, 200]))
    def send(self, seconds):
        self.now += seconds
        while delivery := self.queue.take(self.now):
            earlier = self.log[: int(delivery.message.id)]
            if lane := self.lane(delivery.message):
                assert {each.id for each in earlier if self.lane(each) == lane} <= self.ended
            if delivery.spent:
                assert self.now - delivery.spent[-1].time >= 0.8 * SCHEDULE[len(delivery.spent) - 1]
            self.flying.append(delivery)
        assert self.queue.ready_at() > self.now

    @precondition(lambda self: self.flying)
    @rule(pick=st.integers(0, 2), answer=st.sampled_from([OK, BAD, BAD, AWAY]))
    def answer(self, pick, answer):
        delivery = self.flying.pop(pick % len(self.flying))
        spent, was_down = len(delivery.spent), self.queue.breaker.is_open
        self.queue.settle(delivery, answer, self.now, self.now)
        if self.queue.breaker.is_open or answer is OK or (was_down and answer is AWAY):
            assert len(delivery.spent) == spent
        if answer is OK or len(delivery.spent) > len(SCHEDULE):
            self.ended.add(delivery.message.id)

    @rule()
    def checkpoint(self):
        changes = self.queue.collect_changes()
        for number in changes.released:
            self.stored.pop(number, None)
        for number, each in changes.parked.items():
            self.stored[number] = Delivery(
                each.message, number=number, spent=each.spent, due=each.due
            )
        assert all(len(each.spent) == len(SCHEDULE) + 1 for each in changes.dead)
        assert self.stored.keys() == self.queue.parked.keys()
        self.owed = {each.offset for each in self.queue.window}
        self.next, self.durably_ended = len(self.log), set(self.ended)

    @rule()
    def crash(self):
        parked = [copy.copy(each) for _, each in sorted(self.stored.items())]
        self.queue, self.flying = DeliveryQueue(self.endpoint, parked), []
        self.ended = set(self.durably_ended)
        for offset, each in enumerate(self.log):
            if offset in self.owed or offset >= self.next:
                self.queue.admit(LOG, [(offset, each)], math.inf)

    @invariant()
    def each_message_is_owed_once_or_has_ended(self):
        owed = [*self.queue.window, *self.queue.parked.values()]
        accounted = Counter([*(each.message.id for each in owed), *self.ended])
        assert accounted == Counter(each.id for each in self.log)
        assert len(self.flying) == self.queue.in_flight <= 3

    def teardown(self):
        """Whatever happened, a healthy receiver gets all that is owed."""
        if hasattr(self, "queue"):
            for delivery in self.flying:
                self.queue.settle(delivery, OK, self.now, self.now)
            while self.queue.ready_at() < math.inf:
                self.now = answer_next(self.queue, self.now, OK)
            assert (self.queue.window, self.queue.parked) == ({}, {})


Deliveries.TestCase.settings = settings(max_examples=150, stateful_step_count=40)
TestDeliveries = Deliveries.TestCase


def test_an_outage_is_probed_one_at_a_time_with_waits_that_grow_to_ten_seconds():
    queue, times = filled(20), [1.0]
    for _ in range(30):
        times.append(answer_next(queue, times[-1], AWAY))
    assert times[2] == 1.0
    assert 8 <= times[-1] - times[-2] <= 10
    assert queue.take(1e6)
    assert not queue.take(1e6)
    assert not queue.parked


def test_known_bad_events_do_not_make_a_quiet_endpoint_look_down():
    queue, now = filled(4 * MANY, concurrency=1), 1.0
    while queue.ready_at() < math.inf:
        now = answer_next(queue, now, lambda each: OK if int(each.message.id) % 2 else BAD)
        assert not queue.breaker.is_open
    assert len(queue.collect_changes().dead) == 2 * MANY


def test_a_slow_success_from_before_an_outage_blames_no_event():
    queue, now, broken = filled(16), 1.0, Answer("rejected", 500)
    slow, *others = [queue.take(now) for _ in range(16)]
    for delivery in others:
        queue.settle(delivery, broken, now, now)
    queue.settle(slow, OK, now, now)
    for _ in range(200):
        now = answer_next(queue, now, broken)
    assert queue.breaker.is_open
    assert queue.collect_changes().dead == []


def test_a_receiver_that_limits_its_rate_costs_no_attempt():
    queue, now = filled(200), 1.0
    while queue.window or queue.parked:
        now = max(now, queue.ready_at())
        now = answer_next(queue, now, OK)
        for number, delivery in enumerate(list(iter(lambda at=now: queue.take(at), None))):
            queue.settle(delivery, Answer("unavailable", 429) if number else OK, now, now)
        assert not any(each.spent for each in queue.owed())


@pytest.mark.parametrize("rate", [0.5, 10, 1_000])
def test_the_rate_limit_spaces_requests(rate):
    queue, now = filled(101, rate_limit=rate), 1.0
    for _ in range(101):
        now = answer_next(queue, now, OK)
    assert now - 1 == pytest.approx(100 / rate, abs=0.011)


def test_retries_are_jittered():
    queue = filled(MANY - 1)
    for _ in range(MANY - 1):
        answer_next(queue, 1.0, BAD)
    dues = {delivery.due for delivery in queue.parked.values()}
    assert len(dues) == MANY - 1
    assert all(1.8 <= due <= 2 for due in dues)
