"""The counters and histograms of an endpoint, which are updated for every request."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Literal, NamedTuple

from bridge.metrics.text import Labels, heading

DURATIONS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
DELAYS = (0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 5.0, 30.0, 120.0, 600.0, 3_600.0, 21_600.0, 86_400.0)
OUTCOMES = ("delivered", "rejected", "unavailable", "gone", "hopeless")


class EndpointMetrics:
    """Add to `dead_letters` and `gaps` directly. Each bucket counts its own range alone."""

    __slots__ = (
        "attempts",
        "dead_letters",
        "delay_sum",
        "delays",
        "duration_sum",
        "durations",
        "gaps",
    )

    def __init__(self) -> None:
        self.attempts = dict.fromkeys(OUTCOMES, 0)
        self.durations = [0] * (len(DURATIONS) + 1)
        self.delays = [0] * (len(DELAYS) + 1)
        self.duration_sum = self.delay_sum = 0.0
        self.dead_letters = self.gaps = 0

    def observe(self, outcome: str, seconds: float, delay: float) -> None:
        """Count one request. `delay` is the time since publication, and counts if delivered."""
        self.attempts[outcome] += 1
        self.durations[bisect_left(DURATIONS, seconds)] += 1
        self.duration_sum += seconds
        if outcome == "delivered":
            self.delays[bisect_left(DELAYS, delay)] += 1
            if delay > 0:  # another replica's clock may be ahead
                self.delay_sum += delay

    def delivered_many(self, durations: Sequence[float], delays: Sequence[float]) -> None:
        self.attempts["delivered"] += len(durations)
        for seconds in durations:
            self.durations[bisect_left(DURATIONS, seconds)] += 1
        for delay in delays:
            self.delays[bisect_left(DELAYS, delay)] += 1
        self.duration_sum += sum(durations)
        self.delay_sum += sum(delay for delay in delays if delay > 0)


class EndpointFamily(NamedTuple):
    name: str
    kind: Literal["counter", "histogram"]
    description: str
    write: Callable[[str, str, EndpointMetrics], str]  # given the name and the labels

    def lines(self, labels: Labels, endpoints: Mapping[str, EndpointMetrics]) -> Iterator[str]:
        yield heading(self.name, self.kind, self.description)
        for name, endpoint in list(endpoints.items()):
            if labels.is_configured("endpoint", name):
                yield self.write(self.name, labels.of("endpoint", name), endpoint)


def _attempts(name: str, labels: str, endpoint: EndpointMetrics) -> str:
    return "".join(
        f'{name}{{{labels},outcome="{outcome}"}} {count}\n'
        for outcome, count in endpoint.attempts.items()
    )


def _counter(name: str, description: str, read: Callable[[EndpointMetrics], int]) -> EndpointFamily:
    def write(name: str, labels: str, endpoint: EndpointMetrics) -> str:
        return f"{name}{{{labels}}} {read(endpoint)}\n"

    return EndpointFamily(name, "counter", description, write)


def _histogram(
    name: str,
    description: str,
    bounds: Sequence[float],
    read: Callable[[EndpointMetrics], tuple[list[int], float]],
) -> EndpointFamily:
    limits = [*map(str, bounds), "+Inf"]

    def write(name: str, labels: str, endpoint: EndpointMetrics) -> str:
        buckets, total = read(endpoint)
        lines = [
            f'{name}_bucket{{{labels},le="{limit}"}} {count}\n'
            for limit, count in zip(limits, accumulate(buckets), strict=True)
        ]
        lines.append(f"{name}_count{{{labels}}} {sum(buckets)}\n{name}_sum{{{labels}}} {total}\n")
        return "".join(lines)

    return EndpointFamily(name, "histogram", description, write)


FAMILIES = (
    EndpointFamily("bridge_webhook_attempts_total", "counter", "Requests to endpoints.", _attempts),
    _counter(
        "bridge_webhook_deliveries_total",
        "Events delivered.",
        lambda endpoint: endpoint.attempts["delivered"],
    ),
    _counter(
        "bridge_dead_letters_total",
        "Events that spent their last attempt.",
        lambda endpoint: endpoint.dead_letters,
    ),
    _counter(
        "bridge_endpoint_gaps_total",
        "Times that an endpoint may have missed events.",
        lambda endpoint: endpoint.gaps,
    ),
    _histogram(
        "bridge_webhook_duration_seconds",
        "Time that a request took.",
        DURATIONS,
        lambda endpoint: (endpoint.durations, endpoint.duration_sum),
    ),
    _histogram(
        "bridge_webhook_delay_seconds",
        "Time from publication to delivery.",
        DELAYS,
        lambda endpoint: (endpoint.delays, endpoint.delay_sum),
    ),
)
