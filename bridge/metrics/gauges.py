"""Gauges that are not stored, but read from the running gateway at each scrape.

So the gauges of a task leave a replica when the task does.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from prometheus_client.utils import floatToGoString

from bridge.metrics.text import Labels, heading, label

GAUGES = {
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
    "bridge_endpoint_concurrency_limit": "Requests that the endpoint may have under way now.",
    "bridge_endpoint_filtered_events": "Events of its feeds that its types or filter left out.",
    "bridge_feed_repeat_window_bytes": "Memory that the IDs in the repeat window take.",
    "bridge_endpoint_mirrored_notes": "Notes that the mirror holds.",
    "bridge_endpoint_refreshing": "1 while the mirror reads all notes again.",
    "bridge_needs_person": "1 for each thing that status shows as needing a person.",
    "bridge_feed_last_gap_age_seconds": "Time since the feed last announced a gap.",
    "bridge_endpoint_last_gap_age_seconds": "Time since the endpoint last announced a gap.",
    "bridge_log_fault": "1 while a topic is held back or cannot be read.",
    "bridge_budget_bytes": "Bytes of the replica's memory budget that are in use.",
}


class Reading(NamedTuple):
    gauge: str  # a key of GAUGES; any other figure is for status alone
    labels: Mapping[str, str]
    value: float


def gauge_lines(
    readings: Iterable[Reading], labels: Labels, wanted: Collection[str]
) -> Iterator[str]:
    """Readings come task by task, and must be written gauge by gauge.

    While it sorts them, this yields an empty text for each, so that the caller can pause.
    """
    lines: dict[str, list[str]] = {name: [] for name in GAUGES if not wanted or name in wanted}
    given: Mapping[str, str] | None = None
    written = ""
    for reading in readings:
        if reading.gauge in lines:
            if reading.labels != given:
                given, written = reading.labels, _with_account(reading.labels, labels)
            value = floatToGoString(reading.value)  # type: ignore[no-untyped-call]
            lines[reading.gauge].append(f"{reading.gauge}{{{written}}} {value}\n")
        yield ""
    for name in list(lines):
        yield heading(name, "gauge", GAUGES[name])
        yield from lines.pop(name)


def _with_account(given: Mapping[str, str], labels: Labels) -> str:
    written = ",".join(label(name, value) for name, value in given.items())
    if "account" in given or not given:
        return written
    kind, name = (given["kind"], given["task"]) if "task" in given else next(iter(given.items()))
    return written + labels.account_of(kind, name)
