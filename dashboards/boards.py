"""What each dashboard shows, in reading order. A row holds six figures or two graphs.

A graph with a line for each feed, endpoint or account draws only the worst or busiest few.
"""

from collections.abc import Callable

from dashboards.grafana import Board, figure, graph
from dashboards.queries import (
    among,
    busiest,
    count,
    highest,
    latest,
    level,
    lowest,
    of_accounts,
    of_endpoints,
    of_feeds,
    or_zero,
    percentile,
    rate,
    series,
)

Lines = dict[str, str]  # queries by their legends


def _legend(by: str) -> str:
    return ": ".join(f"{{{{{label}}}}}" for label in by.split(", "))


def _percentiles(buckets: str) -> Lines:
    return {f"p{rank}": percentile(rank, buckets) for rank in (50, 95, 99)}


def _levels(gauge: str, by: str, ranking: Callable[[str, str], str] = highest) -> Lines:
    return {_legend(by): among(level(gauge, by), by, ranking(gauge, by))}


def _rates(counter: str, by: str, factor: str = "") -> Lines:
    return {_legend(by): among(factor + rate(counter, by), by, busiest(counter, by))}


def _counts(counter: str, by: str) -> Lines:
    return {_legend(by): among(count(counter, by, "5m"), by, busiest(counter, by))}


def _by_state(gauge: str, kind: str) -> Lines:
    return {"{{state}}": f"count by (state) ({level(gauge, f'{kind}, state')})"}


def _endpoints_total(gauge: str) -> str:
    return or_zero(f"sum({level(of_endpoints(gauge), 'endpoint')})")


def _needing(who: str) -> str:
    return or_zero(f"count({level(of_accounts('needs_person', who), 'kind, task')})")


_ATTEMPTS = of_endpoints("webhook_attempts_total")
_DELIVERED = of_endpoints("webhook_deliveries_total")
_FAILED = of_endpoints("webhook_attempts_total", 'outcome!="delivered"')
_IN_FLIGHT = of_endpoints("endpoint_in_flight_requests")
_NOT_RUNNING = 'state!="running"'

OVERVIEW = Board("overview", "is anything lost or late?", ["feed", "endpoint"], [
    figure("Needs the operator", "Problems that `status` shows, and that you can fix.",
           "short", _needing('who="operator"'), red_from=1),
    figure("Waits for a customer", "Problems that only an account's owner can fix.",
           "short", _needing('who!="operator"')),
    figure("Topics held back", "Topics that a replica cannot read to their end.",
           "short", or_zero(f"count({level(series('log_fault'), 'topic')})"), red_from=1),
    figure("Replicas without store", "Replicas that cannot work with Kafka or their disk.",
           "short", f"sum(1 - {series('store_up')})", red_from=1),
    figure("Tasks that nobody runs", "Configured feeds and endpoints that no replica reports.",
           "short", or_zero(f"count({level(of_accounts('task_unowned'), 'kind, task')})"),
           red_from=1),
    figure("Configuration refused", "Replicas that run on an older file than the one on disk.",
           "short", f"sum({series('config_refused')})", red_from=1),

    figure("Lost: feed gaps", "Times in this range that a feed may have missed events.",
           "short", count(of_feeds("feed_gaps_total")), red_from=1),
    figure("Lost: endpoint gaps", "Times in this range that the log dropped undelivered events.",
           "short", or_zero(count(of_endpoints("endpoint_gaps_total"))), red_from=1),
    figure("Set aside: unpublished", "Feeds' dead letters that wait for a decision.",
           "short", or_zero(f"sum({level(of_feeds('feed_dead_letters'), 'feed')})"), red_from=1),
    figure("Set aside: undelivered", "Endpoints' dead letters that wait for a decision.",
           "short", _endpoints_total("endpoint_dead_letters"), red_from=1),
    figure("Late: last poll", "The longest that any feed has gone without a page.",
           "s", f"max({of_feeds('feed_last_poll_age_seconds')})", red_from=300),
    figure("Late: oldest undelivered", "The longest that any event has waited for an endpoint.",
           "s", or_zero(f"max({of_endpoints('endpoint_oldest_event_age_seconds')})"), red_from=900),

    figure("Published", "Events committed to the log in this range.",
           "short", count(of_feeds("events_published_total"))),
    figure("Delivered", "Events that receivers accepted in this range.",
           "short", or_zero(count(_DELIVERED))),
    figure("Backlog", "Deliveries still to make, over all endpoints.",
           "short", _endpoints_total("endpoint_backlog_events")),
    figure("Feeds", "Feeds that a replica reports.",
           "short", f"count({level(of_feeds('feed_state'), 'feed')})"),
    figure("Endpoints", "Endpoints that a replica reports.",
           "short", or_zero(f"count({level(of_endpoints('endpoint_state'), 'endpoint')})")),
    figure("Replicas", "Replicas that Prometheus reaches.",
           "short", f"count({series('store_up')})"),

    graph("What needs a person", "Ten at most. `status` lists all, with advice.",
          "short", _levels(of_accounts("needs_person"), "kind, task, state", latest)),
    graph("Events in and out", "An event is delivered once for each endpoint that takes it.",
          "cps", {"published": rate(of_feeds("events_published_total"), ""),
                  "delivered": rate(_DELIVERED, "")}),
    graph("Commit time", "How long a transaction takes. It bounds each feed's throughput.",
          "s", _percentiles(series("commit_duration_seconds_bucket"))),
    graph("Memory by replica", "All of the process, and the part that events in flight take.",
          "bytes", {
              "{{instance}}":
                  'process_resident_memory_bytes{namespace="$namespace", job="$job"}',
              "{{instance}}: in flight": f"sum by (instance) ({series('budget_bytes')})"}),
    graph("Shards by replica", "Shards with tasks. A step is a rollout or a takeover.",
          "short", {"{{instance}}": level(series("shards_owned"), "instance")}),
    graph("Shards opened again", "Failures of a shard in the last 5 minutes, by cause.",
          "short", {"{{cause}}": count(series("shard_failures_total"), "cause", "5m")}),
])  # fmt: skip

FEEDS = Board("feeds", "feeds and call budget", ["feed"], [
    graph("Feeds by state", "How many feeds are in each state.",
          "short", _by_state(of_feeds("feed_state"), "feed")),
    graph("Feeds that are not running", "Ten at most. A line is at 1 while the state lasts.",
          "short", _levels(of_feeds("feed_state", _NOT_RUNNING), "feed, state", latest)),
    graph("Time since the last poll", "The worst ten. A quiet feed gets a page about every 25 s.",
          "s", _levels(of_feeds("feed_last_poll_age_seconds"), "feed")),
    graph("Time until the cursor expires", "The worst ten. Each poll renews it to 7 days.",
          "s", _levels(of_feeds("feed_cursor_expiry_seconds"), "feed", lowest)),
    graph("Events published", "The busiest ten, with the gateway's own events.",
          "cps", _rates(of_feeds("events_published_total"), "feed")),
    graph("Repeats dropped", "The top ten. ThreadPage sent these again, which does no harm.",
          "cps", _rates(of_feeds("events_repeated_total"), "feed")),
    graph("Gaps", "The worst ten. Gaps of the last 5 minutes.",
          "short", _counts(of_feeds("feed_gaps_total"), "feed")),
    graph("Dead letters", "The worst ten. Events that could not be published.",
          "short", _levels(of_feeds("feed_dead_letters"), "feed")),
    graph("Calls a minute", "The busiest ten. ThreadPage allows an account 300, a token 120.",
          "cpm", _rates(of_accounts("threadpage_calls_total"), "account", "60 * ")),
    graph("Calls waiting for the budget", "The worst ten. The mean number that limits hold back.",
          "short", _rates(of_accounts("threadpage_limit_wait_seconds_total"), "account")),
    graph("Failed calls", "The worst ten, in the last 5 minutes. rate_limited is a 429.", "short",
          _counts(of_accounts("threadpage_calls_total", 'outcome!="ok"'), "account, outcome")),
    graph("Repeat windows", "The largest ten. Memory for the IDs that a feed remembers.",
          "bytes", _levels(of_feeds("feed_repeat_window_bytes"), "feed")),
])  # fmt: skip

WEBHOOKS = Board("webhooks", "webhook delivery", ["endpoint"], [
    graph("Endpoints by state", "How many endpoints are in each state.",
          "short", _by_state(of_endpoints("endpoint_state"), "endpoint")),
    graph("Endpoints that are not running", "Ten at most. A line is at 1 while the state lasts.",
          "short",
          _levels(of_endpoints("endpoint_state", _NOT_RUNNING), "endpoint, state", latest)),
    graph("Deliveries", "The busiest ten. Events that a receiver accepted.",
          "cps", _rates(_DELIVERED, "endpoint")),
    graph("Success", "The share answered with 2xx, for the ten with the most failures.",
          "percentunit", {"{{endpoint}}": among(
              f"{rate(_DELIVERED, 'endpoint')} / {rate(_ATTEMPTS, 'endpoint')}",
              "endpoint", busiest(_FAILED, "endpoint"))}),
    graph("Request time", "How long receivers take to answer.",
          "s", _percentiles(of_endpoints("webhook_duration_seconds_bucket"))),
    graph("Delay", "From publication to delivery, with outages and retries.",
          "s", _percentiles(of_endpoints("webhook_delay_seconds_bucket"))),
    graph("Backlog", "The worst ten. Events still to deliver, after filters.",
          "short", _levels(of_endpoints("endpoint_backlog_events"), "endpoint")),
    graph("Oldest undelivered event", "The worst ten. Keep it well below the topic's retention.",
          "s", _levels(of_endpoints("endpoint_oldest_event_age_seconds"), "endpoint")),
    graph("Failed requests", "The worst ten. rejected blames the event, unavailable the receiver.",
          "reqps", _rates(_FAILED, "endpoint, outcome")),
    graph("Waiting for a retry", "The worst ten. Failing events, and those that wait behind them.",
          "short", _levels(of_endpoints("endpoint_parked_events"), "endpoint")),
    graph("Dead letters", "The worst ten. Events that spent their last attempt.",
          "short", _levels(of_endpoints("endpoint_dead_letters"), "endpoint")),
    graph("Requests under way", "The busiest ten, each with the most that it may have.", "short",
          _levels(_IN_FLIGHT, "endpoint") | {"{{endpoint}}: limit": among(
              level(of_endpoints("endpoint_concurrency_limit"), "endpoint"),
              "endpoint", highest(_IN_FLIGHT, "endpoint"))}),
])  # fmt: skip

OUTLETS = Board("outlets", "readers and agent requests", ["endpoint"], [
    graph("Events served to readers", "The busiest ten. Scripts that share a reader add up.",
          "cps", _rates(of_accounts("reader_events_total"), "reader")),
    graph("Waiting polls", "The busiest ten, over all replicas. Each allows polls_at_once.",
          "short", {"{{reader}}": among(
              f"sum by (reader) ({of_accounts('reader_waiting_polls')})",
              "reader", highest(of_accounts("reader_waiting_polls"), "reader"))}),
    graph("Polls by outcome", "In the last 5 minutes. expired means that a reader missed events.",
          "short", {"{{outcome}}": count(of_accounts("reader_polls_total"), "outcome", "5m")}),
    graph("Open agent requests", "The busiest ten. Accepted, and followed until they end.",
          "short", _levels(of_endpoints("endpoint_followed_requests"), "endpoint")),
    graph("Agent requests ended", "In the last 5 minutes. responded does not mean success.",
          "short", _counts(of_endpoints("agent_requests_ended_total"), "endpoint, reason")),
])  # fmt: skip

BOARDS = (OVERVIEW, FEEDS, WEBHOOKS, OUTLETS)
