"""Every metric of the gateway. Labels hold configured names and fixed words, never input.

Gauges of tasks are not stored: they are read from the running tasks at each scrape, so they leave
a replica with their task.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

disable_created_metrics()  # type: ignore[no-untyped-call]

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)

TASK_GAUGES = {
    "bridge_feed_state": "1 for the state that the feed is in.",
    "bridge_feed_last_poll_age_seconds": "Time since ThreadPage last answered with a page.",
    "bridge_feed_cursor_expiry_seconds": "Time left until the stored cursor expires.",
}


class Reading(NamedTuple):
    gauge: str  # a key of TASK_GAUGES
    labels: Mapping[str, str]
    value: float


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        self.events_published = self._counter(
            "events_published", "Events committed to the log.", "feed"
        )
        self.events_repeated = self._counter(
            "events_repeated", "Events dropped because their ID was published before.", "feed"
        )
        self.feed_gaps = self._counter(
            "feed_gaps", "Times that a feed may have missed events.", "feed"
        )
        self.feed_dead_letters = self._counter(
            "feed_dead_letters", "Events that could not be published.", "feed"
        )
        self.calls = self._counter("threadpage_calls", "Calls to ThreadPage.", "account", "outcome")
        self.limit_wait = self._counter(
            "threadpage_limit_wait_seconds", "Time that calls waited for the budget.", "account"
        )
        self.shard_failures = self._counter(
            "shard_failures", "Times that a shard had to be opened again.", "cause"
        )
        self.commit_duration = Histogram(
            "bridge_commit_duration_seconds",
            "Time that a transaction took.",
            buckets=_SECONDS,
            registry=self.registry,
        )
        self.store_up = Gauge(
            "bridge_store_up", "1 while this replica reaches its store.", registry=self.registry
        )

    def read_gauges_from(self, readings: Callable[[], Iterable[Reading]]) -> None:
        self.registry.register(_TaskGauges(readings))

    def _counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"bridge_{name}_total", description, labels, registry=self.registry)


class _TaskGauges(Collector):
    def __init__(self, readings: Callable[[], Iterable[Reading]]) -> None:
        self._readings = readings

    def collect(self) -> Iterable[GaugeMetricFamily]:
        families = {name: GaugeMetricFamily(name, text) for name, text in TASK_GAUGES.items()}
        for gauge, labels, value in self._readings():
            families[gauge].add_sample(gauge, dict(labels), value)
        return families.values()
