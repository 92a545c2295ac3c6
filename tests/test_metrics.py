"""The series of feeds and endpoints, judged by prometheus-client's parser and its histograms."""

import random
import re
import tracemalloc
from pathlib import Path
from typing import get_args

import pytest
from prometheus_client import CollectorRegistry, Histogram

from bridge.delivery.kind import AttemptOutcome
from bridge.metrics import Metrics, Reading
from bridge.metrics.endpoints import DELAYS, DURATIONS, OUTCOMES
from tests.metrics import samples


def by_series(found):
    return {(each.name, *sorted(each.labels.items())): each.value for each in found}


def test_every_outcome_of_an_attempt_is_counted():
    assert set(OUTCOMES) == set(get_args(AttemptOutcome))


def test_histograms_equal_those_of_prometheus_client():
    rng, metrics, registry = random.Random(1), Metrics(), CollectorRegistry()
    durations, delays = (
        Histogram(
            f"bridge_webhook_{name}_seconds", "", ["endpoint"], buckets=bounds, registry=registry
        ).labels("crm")
        for name, bounds in [("duration", DURATIONS), ("delay", DELAYS)]
    )
    times = [*DURATIONS, *DELAYS, *(10 ** rng.uniform(-4, 6) for _ in range(200))]
    endpoint = metrics.endpoint("crm")
    for seconds in times:
        endpoint.observe("delivered", seconds, seconds * 2)
        endpoint.observe("rejected", seconds, seconds)
        for histogram, value in [(durations, seconds)] * 3 + [
            (delays, seconds * 2),
            (delays, seconds),
        ]:
            histogram.observe(value)
    endpoint.delivered_many(times, times)

    wanted = by_series(each for family in registry.collect() for each in family.samples)
    names = "bridge_webhook_duration_seconds", "bridge_webhook_delay_seconds"
    assert by_series(samples(metrics, *names)) == pytest.approx(wanted)
    (delivered,) = samples(metrics, "bridge_webhook_deliveries_total")
    assert delivered.value == 2 * len(times)


def test_series_carry_their_account_and_leave_with_it():
    metrics, odd = Metrics(), 'a"b\\c\n'
    metrics.read_gauges_from(lambda: [Reading("bridge_feed_state", {"feed": "f", "state": odd}, 1)])
    metrics.configure(
        ["acme", "zed"], {"f": "acme", "z": "zed"}, {"all": None, "zed:hooks": "zed"}, {}
    )
    for name in "all", "zed:hooks":
        metrics.endpoint(name).gaps += 1
    for name in "f", "z":
        metrics.events_published.labels(name).inc(3)
    metrics.calls.labels("zed", "ok").inc()
    assert [
        each.labels for each in samples(metrics, "bridge_endpoint_gaps_total", "bridge_feed_state")
    ] == [
        {"endpoint": "all"},
        {"endpoint": "zed:hooks", "account": "zed"},
        {"feed": "f", "state": odd, "account": "acme"},
    ]

    metrics.configure(["acme"], {"f": "acme"}, {"all": None}, {})
    metrics.calls.labels("zed", "ok").inc()  # a call that was under way
    assert b"zed" not in b"".join(metrics.scrape())

    metrics.configure(["acme", "zed"], {"f": "acme", "z": "zed"}, {"zed:hooks": "zed"}, {})
    assert metrics.endpoint("zed:hooks").gaps == metrics.events_published.labels("z").value == 0
    assert metrics.events_published.labels("f").value == 3


def test_a_scrape_of_thousands_of_endpoints_comes_in_small_chunks_and_little_memory():
    names = [f"customer-{n}:hooks" for n in range(1_000)]
    tracemalloc.start()
    metrics = Metrics()
    for name in names:
        metrics.endpoint(name).observe("delivered", 0.1, 0.2)
    metrics.read_gauges_from(
        lambda: (Reading("bridge_endpoint_backlog_events", {"endpoint": name}, 1) for name in names)
    )
    sizes = [len(chunk) for chunk in metrics.scrape()]
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert sum(sizes) > 3_000_000
    assert max(sizes) < 500_000
    assert peak < 3_000_000


def test_the_docs_list_every_metric_and_no_other():
    served = re.findall(r"^# TYPE bridge_(\w+)", b"".join(Metrics().scrape()).decode(), re.M)
    rows = re.findall(
        r"^\| (`\w+`.*?) \|",
        (Path(__file__).parents[1] / "docs/monitoring.md").read_text().partition("## Metrics")[2],
        re.M,
    )
    assert set(re.findall(r"\w+", " ".join(rows))) == set(served)
