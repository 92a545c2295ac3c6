"""What an endpoint has done on this replica, for its status, its metrics and its history."""

import time
from collections import Counter, deque
from collections.abc import Iterable

from bridge.delivery.delivery import Delivery
from bridge.delivery.kind import Answer
from bridge.delivery.queue import kept_text
from bridge.log.history import Journal
from bridge.metrics.endpoints import EndpointMetrics
from bridge.task import RecentAttempt

RECENT = 10  # attempts of each endpoint in its status
BATCH_GAP_SECONDS = 30.0


class Tally:
    """It outlives restarts of the endpoint's task."""

    def __init__(self, metrics: EndpointMetrics) -> None:
        self.filtered = 0
        self.last_failure: Answer | None = None
        self.failing_since: float | None = None  # with no success in between
        self._metrics = metrics
        self._delivered = self._failed = 0
        self._recent: deque[tuple[float, str, str, str, int | None, str, float]] = deque(
            maxlen=RECENT
        )
        self._replays: set[str] = set()  # the IDs of the latest one's commands
        self._next_batch_by = 0.0
        self._replayed: Counter[str] = Counter()

    def note_attempt(
        self, delivery: Delivery, answer: Answer, seconds: float, now: float, journal: Journal
    ) -> None:
        message, outcome, text = delivery.message, answer.outcome, ""
        self._metrics.observe(outcome, seconds, now - message.time)
        if outcome == "delivered":
            self._delivered += 1
            self.failing_since = None
        else:
            text = kept_text(message, answer)
            self._failed += 1
            self.last_failure = Answer(outcome, answer.status, text, advice=answer.advice)
            self.failing_since = self.failing_since or now
        if outcome == "delivered" and delivery.partition and not message.replay:
            journal.note_delivered((delivery.partition, answer.status, delivery.offset, now))
        else:
            journal.note_attempt(message, outcome, answer.status, text, seconds, now)
            if message.replay and outcome == "delivered":
                self._count_replayed(message.replay, "delivered")
        self._recent.append((now, message.id, message.type, outcome, answer.status, text, seconds))

    def note_dead(self, delivery: Delivery) -> None:
        if delivery.message.replay:
            self._count_replayed(delivery.message.replay, "dead")

    def note_replay(self, replay: str, *, of_letters: bool = False) -> None:
        """Dead letters are replayed in batches, which count as one replay if they come in a row."""
        now = time.monotonic()
        if not (of_letters and now < self._next_batch_by):
            self._replays, self._replayed = set(), Counter()
        self._replays.add(replay)
        self._next_batch_by = now + BATCH_GAP_SECONDS if of_letters else 0.0

    def recent_attempts(self) -> list[RecentAttempt]:
        return [RecentAttempt(*each) for each in reversed(self._recent)]

    def figures(self, parked: Iterable[Delivery]) -> dict[str, float]:
        figures: dict[str, float] = {
            "delivered_events": self._delivered,
            "failed_attempts": self._failed,
            "filtered_events": self.filtered,
        }
        if self._replays:
            unsettled = [each for each in parked if each.message.replay in self._replays]
            failing = sum(bool(each.spent or each.failure) for each in unsettled)
            figures["replay_delivered"] = self._replayed["delivered"]
            figures["replay_dead"] = self._replayed["dead"]
            figures["replay_failing"] = failing
            figures["replay_waiting"] = len(unsettled) - failing
        return figures

    def _count_replayed(self, replay: str, end: str) -> None:
        if not self._replays:  # it began on another replica
            self.note_replay(replay)
        if replay in self._replays:
            self._replayed[end] += 1
