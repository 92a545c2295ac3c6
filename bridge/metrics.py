"""Every metric of the gateway. Labels hold configured names and fixed words, never input.

Gauges of tasks are not stored: they are read from the running tasks at each scrape, so they leave
a replica with their task.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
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

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_DELAYS = (0.005, 0.01, 0.025, 0.1, 0.25, 1, 5, 30, 120, 600, 3_600, 21_600, 86_400)

TASK_GAUGES = {
    "bridge_feed_state": "1 for the state that the feed is in.",
    "bridge_feed_last_poll_age_seconds": "Time since ThreadPage last answered with a page.",
    "bridge_feed_cursor_expiry_seconds": "Time left until the stored cursor expires.",
    "bridge_feed_dead_letters": "Dead letters that wait for a decision.",
    "bridge_feed_snapshot_notes": "Notes that the snapshot under way has published.",
    "bridge_feed_snapshot_threads_left": "Threads that it has found, and has yet to read.",
    "bridge_feed_snapshot_left_seconds": "An estimate of the time that it still needs.",
    "bridge_endpoint_replaying": "1 while the endpoint is in a replay.",
    "bridge_endpoint_followed_requests": "Agent requests that have not ended.",
    "bridge_reader_waiting_polls": "Polls under way on this replica.",
    "bridge_task_unowned": "1 for a configured task that no replica runs.",
    "bridge_endpoint_state": "1 for the state that the endpoint is in.",
    "bridge_endpoint_backlog_events": "Events that the endpoint is still to get.",
    "bridge_endpoint_oldest_event_age_seconds": "Age of the oldest undelivered event, or 0.",
    "bridge_endpoint_in_flight_requests": "Requests under way.",
    "bridge_endpoint_parked_events": "Events that wait for a retry, or behind one.",
    "bridge_endpoint_dead_letters": "Dead letters that wait for a decision.",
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
        self.events_unpublishable = self._counter(
            "events_unpublishable", "Events that became dead letters instead.", "feed"
        )
        self.calls = self._counter("threadpage_calls", "Calls to ThreadPage.", "account", "outcome")
        self.limit_wait = self._counter(
            "threadpage_limit_wait_seconds", "Time that calls waited for the budget.", "account"
        )
        self.shard_failures = self._counter(
            "shard_failures", "Times that a shard had to be opened again.", "cause"
        )
        self.commit_duration = self._histogram(
            "commit_duration", "Time that a transaction took.", _SECONDS
        )

        self.attempts = self._counter(
            "webhook_attempts", "Requests to endpoints.", "endpoint", "outcome"
        )
        self.deliveries = self._counter("webhook_deliveries", "Events delivered.", "endpoint")
        self.dead_letters = self._counter(
            "dead_letters", "Events that spent their last attempt.", "endpoint"
        )
        self.endpoint_gaps = self._counter(
            "endpoint_gaps", "Times that an endpoint may have missed events.", "endpoint"
        )
        self.attempt_duration = self._histogram(
            "webhook_duration", "Time that a request took.", _SECONDS, "endpoint"
        )
        self.delivery_delay = self._histogram(
            "webhook_delay", "Time from publication to delivery.", _DELAYS, "endpoint"
        )

        self.requests_ended = self._counter(
            "agent_requests_ended",
            "Agent requests that are followed no longer.",
            "endpoint",
            "reason",
        )
        self.reader_polls = self._counter("reader_polls", "Polls answered.", "reader", "outcome")
        self.reader_events = self._counter("reader_events", "Events served.", "reader")

        self.store_up = self._gauge("store_up", "1 while this replica reaches its store.")
        self.shards_owned = self._gauge("shards_owned", "Shards with tasks that this replica runs.")
        self.config_refused = self._gauge(
            "config_refused", "1 while the configuration on disk is invalid, and not in force."
        )
        self.config_reloads = self._counter(
            "config_reloads", "Changed configurations that took effect."
        )
        self.asyncio_tasks = self._gauge("asyncio_tasks", "Tasks on the event loop.")

    def read_gauges_from(self, readings: Callable[[], Iterable[Reading]]) -> None:
        self.registry.register(_TaskGauges(readings))

    def _counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"bridge_{name}_total", description, labels, registry=self.registry)

    def _gauge(self, name: str, description: str) -> Gauge:
        return Gauge(f"bridge_{name}", description, registry=self.registry)

    def _histogram(
        self, name: str, description: str, buckets: Sequence[float], *labels: str
    ) -> Histogram:
        return Histogram(
            f"bridge_{name}_seconds", description, labels, buckets=buckets, registry=self.registry
        )


class _TaskGauges(Collector):
    def __init__(self, readings: Callable[[], Iterable[Reading]]) -> None:
        self._readings = readings

    def collect(self) -> Iterable[GaugeMetricFamily]:
        families = {name: GaugeMetricFamily(name, text) for name, text in TASK_GAUGES.items()}
        for gauge, labels, value in self._readings():
            if gauge in families:  # the other figures are for status alone
                families[gauge].add_sample(gauge, dict(labels), value)
        return families.values()
