"""Every metric of the gateway. Labels hold configured names and fixed words, never input."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import chain, islice

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    generate_latest,
)

from bridge.metrics.counters import Counters
from bridge.metrics.endpoints import DURATIONS, FAMILIES, EndpointMetrics
from bridge.metrics.gauges import Reading, gauge_lines
from bridge.metrics.text import Labels

__all__ = ["CONTENT_TYPE", "EndpointMetrics", "Metrics", "Reading"]

disable_created_metrics()  # type: ignore[no-untyped-call]

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_PIECES_IN_A_CHUNK = 250


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()  # of the series that a replica has only once
        self._labels = Labels()
        self._counters: list[Counters] = []
        self._endpoints: dict[str, EndpointMetrics] = {}
        self._sources: list[Callable[[], Iterable[Reading]]] = []
        ProcessCollector(registry=self._registry)

        self.events_published = self._each(
            "events_published", "Events committed to the log.", "feed"
        )
        self.events_repeated = self._each(
            "events_repeated", "Events dropped because their ID was published before.", "feed"
        )
        self.feed_gaps = self._each(
            "feed_gaps", "Times that a feed may have missed events.", "feed"
        )
        self.events_unpublishable = self._each(
            "events_unpublishable", "Events that became dead letters instead.", "feed"
        )
        self.calls = self._each("threadpage_calls", "Calls to ThreadPage.", "account", "outcome")
        self.limit_wait = self._each(
            "threadpage_limit_wait_seconds", "Time that calls waited for the budget.", "account"
        )
        self.requests_ended = self._each(
            "agent_requests_ended",
            "Agent requests that are followed no longer.",
            "endpoint",
            "reason",
        )
        self.reader_polls = self._each("reader_polls", "Polls answered.", "reader", "outcome")
        self.reader_events = self._each("reader_events", "Events served.", "reader")

        self.shard_failures = self._counter(
            "shard_failures", "Times that a shard had to be opened again.", "cause"
        )
        self.commit_duration = Histogram(
            "bridge_commit_duration_seconds",
            "Time that a transaction took.",
            buckets=DURATIONS,
            registry=self._registry,
        )
        self.store_up = self._gauge("store_up", "1 while this replica reaches its store.")
        self.shards_owned = self._gauge("shards_owned", "Shards with tasks that this replica runs.")
        self.config_refused = self._gauge(
            "config_refused", "1 while the configuration on disk is invalid, and not in force."
        )
        self.config_reloads = self._counter(
            "config_reloads", "Changed configurations that took effect."
        )
        self.asyncio_tasks = self._gauge("asyncio_tasks", "Tasks on the event loop.")

    def endpoint(self, name: str) -> EndpointMetrics:
        if name not in self._endpoints:
            self._endpoints[name] = EndpointMetrics()
        return self._endpoints[name]

    def read_gauges_from(self, readings: Callable[[], Iterable[Reading]]) -> None:
        """A scrape pauses between readings, so `readings` must copy whatever it loops over."""
        self._sources.append(readings)

    def configure(
        self,
        accounts: Collection[str],
        feeds: Mapping[str, str],
        endpoints: Mapping[str, str | None],
        readers: Mapping[str, str | None],
    ) -> None:
        """Say what exists, and which account it belongs to. Other counters are dropped."""
        self._labels.accounts = {
            "account": dict.fromkeys(accounts),
            "feed": feeds,
            "endpoint": endpoints,
            "reader": readers,
        }
        for counters in self._counters:
            counters.drop_unconfigured(self._labels)
        for name in self._endpoints.keys() - endpoints.keys():
            del self._endpoints[name]

    def scrape(self, names: Collection[str] = ()) -> Iterator[bytes]:
        """The metrics with these names, or all, in chunks that each take about a millisecond."""
        registry = self._registry.restricted_registry(names) if names else self._registry
        yield generate_latest(registry)
        pieces = self._pieces(names)
        while chunk := list(islice(pieces, _PIECES_IN_A_CHUNK)):
            yield "".join(chunk).encode()

    def _pieces(self, names: Collection[str]) -> Iterator[str]:
        def is_wanted(family: str) -> bool:
            return not names or any(name.startswith(family) for name in names)

        for counters in self._counters:
            if is_wanted(counters.name):
                yield from counters.lines(self._labels)
        for family in FAMILIES:
            if is_wanted(family.name):
                yield from family.lines(self._labels, self._endpoints)
        readings = chain.from_iterable(source() for source in self._sources)
        yield from gauge_lines(readings, self._labels, names)

    def _each(self, name: str, description: str, kind: str, second_label: str = "") -> Counters:
        self._counters.append(Counters(f"bridge_{name}_total", description, kind, second_label))
        return self._counters[-1]

    def _counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"bridge_{name}_total", description, labels, registry=self._registry)

    def _gauge(self, name: str, description: str) -> Gauge:
        return Gauge(f"bridge_{name}", description, registry=self._registry)
