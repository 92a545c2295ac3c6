"""What an endpoint has done on this replica, for its status, its metrics and its history."""

from collections import Counter, deque
from collections.abc import Iterable

from bridge.delivery.delivery import Delivery
from bridge.delivery.kind import Answer
from bridge.delivery.queue import kept_text
from bridge.log.history import Journal
from bridge.metrics.endpoints import EndpointMetrics
from bridge.task import RecentAttempt

RECENT = 10  # attempts of each endpoint in its status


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
        self._replay: str | None = None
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

    def note_replay(self, replay: str) -> None:
        self._replay, self._replayed = replay, Counter()

    def recent_attempts(self) -> list[RecentAttempt]:
        return [RecentAttempt(*each) for each in reversed(self._recent)]

    def figures(self, parked: Iterable[Delivery]) -> dict[str, float]:
        figures: dict[str, float] = {
            "delivered_events": self._delivered,
            "failed_attempts": self._failed,
            "filtered_events": self.filtered,
        }
        if self._replay:
            figures["replay_delivered"] = self._replayed["delivered"]
            figures["replay_dead"] = self._replayed["dead"]
            figures["replay_failing"] = sum(each.message.replay == self._replay for each in parked)
        return figures

    def _count_replayed(self, replay: str, end: str) -> None:
        if self._replay is None:  # it began on another replica
            self.note_replay(replay)
        if replay == self._replay:
            self._replayed[end] += 1
