"""What each dashboard shows, in reading order. A row holds six figures or two graphs."""

from dashboards.grafana import Board, figure, graph
from dashboards.queries import (
    count,
    level,
    of_endpoints,
    of_feeds,
    or_zero,
    percentile,
    rate,
    series,
)


def _percentiles(buckets: str) -> dict[str, str]:
    return {f"p{rank}": percentile(rank, buckets) for rank in (50, 95, 99)}


def _per_feed(gauge: str) -> dict[str, str]:
    return {"{{feed}}": level(of_feeds(gauge), "feed")}


def _per_endpoint(gauge: str) -> dict[str, str]:
    return {"{{endpoint}}": level(of_endpoints(gauge), "endpoint")}


def _endpoints_total(gauge: str) -> str:
    return or_zero(f"sum({level(of_endpoints(gauge), 'endpoint')})")


def _attempts(*matchers: str, by: str = "endpoint") -> str:
    return rate(of_endpoints("webhook_attempts_total", *matchers), by)


OVERVIEW = Board("overview", "is anything lost or late?", ["feed", "endpoint"], [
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
    figure("Backlog", "Deliveries still to make, over all endpoints.",
           "short", _endpoints_total("endpoint_backlog_events")),
    figure("Replicas", "Replicas that Prometheus reaches.",
           "short", f"count({series('store_up')})"),
    figure("Replicas without store", "Replicas that cannot work with Kafka or their disk.",
           "short", f"sum(1 - {series('store_up')})", red_from=1),
    figure("Tasks that nobody runs", "Configured feeds and endpoints that no replica reports.",
           "short", or_zero(f"count({level(series('task_unowned'), 'kind, task')})"), red_from=1),
    figure("Configuration refused", "Replicas that run on an older file than the one on disk.",
           "short", f"sum({series('config_refused')})", red_from=1),

    graph("Events in and out", "An event is delivered once for each endpoint that takes it.",
          "cps", {"published": rate(of_feeds("events_published_total"), ""),
                  "delivered": rate(of_endpoints("webhook_deliveries_total"), "")}),
    graph("Commit time", "How long a transaction takes. It bounds each feed's throughput.",
          "s", _percentiles(series("commit_duration_seconds_bucket"))),
    graph("Shards by replica", "Shards with tasks. A step is a rollout or a takeover.",
          "short", {"{{instance}}": level(series("shards_owned"), "instance")}),
    graph("Shards opened again", "Failures of a shard in the last 5 minutes, by cause.",
          "short", {"{{cause}}": count(series("shard_failures_total"), "cause", "5m")}),
])  # fmt: skip

FEEDS = Board("feeds", "feeds and call budget", ["feed"], [
    graph("Feeds by state", "A line is at 1 while that feed is in that state.",
          "short", {"{{feed}}: {{state}}": level(of_feeds("feed_state"), "feed, state")}),
    graph("Events published", "Events committed to the log, with the gateway's own.",
          "cps", {"{{feed}}": rate(of_feeds("events_published_total"), "feed")}),
    graph("Time since the last poll", "A quiet feed gets an empty page about every 25 s.",
          "s", _per_feed("feed_last_poll_age_seconds")),
    graph("Time until the cursor expires", "Each poll renews it to 7 days. At 0, a gap follows.",
          "s", _per_feed("feed_cursor_expiry_seconds")),
    graph("Repeats dropped", "Events that ThreadPage sent again. They do no harm.",
          "cps", {"{{feed}}": rate(of_feeds("events_repeated_total"), "feed")}),
    graph("Gaps and dead letters", "Gaps of the last 5 minutes, and dead letters kept.", "short", {
        "{{feed}}: gaps": count(of_feeds("feed_gaps_total"), "feed", "5m"),
        "{{feed}}: dead letters": level(of_feeds("feed_dead_letters"), "feed")}),
    graph("Calls a minute", "ThreadPage allows an account 300, and each of its tokens 120.",
          "cpm", {"{{account}}": f"60 * {rate(series('threadpage_calls_total'), 'account')}"}),
    graph("Calls waiting for the budget", "The mean number held back by the account's limits.",
          "short", {"{{account}}": rate(series("threadpage_limit_wait_seconds_total"), "account")}),
    graph("Calls by outcome", "In the last 5 minutes. rate_limited is a 429 from ThreadPage.",
          "short", {"{{account}}: {{outcome}}":
                    count(series("threadpage_calls_total"), "account, outcome", "5m")}),
])  # fmt: skip

WEBHOOKS = Board("webhooks", "webhook delivery", ["endpoint"], [
    graph("Deliveries", "Events that a receiver accepted.",
          "cps", {"{{endpoint}}": rate(of_endpoints("webhook_deliveries_total"), "endpoint")}),
    graph("Success", "The share of requests answered with 2xx. Blank while there are none.",
          "percentunit", {"{{endpoint}}": _attempts('outcome="delivered"') + " / " + _attempts()}),
    graph("Request time", "How long receivers take to answer.",
          "s", _percentiles(of_endpoints("webhook_duration_seconds_bucket"))),
    graph("Delay", "From publication to delivery, with outages and retries.",
          "s", _percentiles(of_endpoints("webhook_delay_seconds_bucket"))),
    graph("Backlog", "Events still to deliver, after filters.",
          "short", _per_endpoint("endpoint_backlog_events")),
    graph("Oldest undelivered event", "It must stay well below the topic's retention.",
          "s", _per_endpoint("endpoint_oldest_event_age_seconds")),
    graph("Failed requests", "rejected blames the event, unavailable the receiver; gone is a 410.",
          "reqps", {"{{endpoint}}: {{outcome}}":
                    _attempts('outcome!="delivered"', by="endpoint, outcome")}),
    graph("Waiting for a retry", "Parked events, with those that must wait behind them.",
          "short", _per_endpoint("endpoint_parked_events")),
    graph("Dead letters", "Events that spent their last attempt, and wait for a decision.",
          "short", _per_endpoint("endpoint_dead_letters")),
    graph("Requests under way", "A flat top means that the endpoint's concurrency is the limit.",
          "short", _per_endpoint("endpoint_in_flight_requests")),
    graph("Endpoints by state", "A line is at 1 while that endpoint is in that state.", "short", {
        "{{endpoint}}: {{state}}": level(of_endpoints("endpoint_state"), "endpoint, state")}),
])  # fmt: skip

OUTLETS = Board("outlets", "readers and agent requests", ["endpoint"], [
    graph("Events served to readers", "Each poll counts, so scripts that share a reader add up.",
          "cps", {"{{reader}}": rate(series("reader_events_total"), "reader")}),
    graph("Waiting polls", "Over all replicas. Each replica allows a reader polls_at_once.",
          "short", {"{{reader}}": f"sum by (reader) ({series('reader_waiting_polls')})"}),
    graph("Polls by outcome", "In the last 5 minutes. expired means that a reader missed events.",
          "short", {"{{reader}}: {{outcome}}":
                    count(series("reader_polls_total"), "reader, outcome", "5m")}),
    graph("Open agent requests", "Accepted, and followed until they end.",
          "short", _per_endpoint("endpoint_followed_requests")),
    graph("Agent requests ended", "In the last 5 minutes. responded does not mean success.",
          "short", {"{{endpoint}}: {{reason}}":
                    count(of_endpoints("agent_requests_ended_total"), "endpoint, reason", "5m")}),
])  # fmt: skip

BOARDS = (OVERVIEW, FEEDS, WEBHOOKS, OUTLETS)
