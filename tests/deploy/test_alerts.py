"""The alert rules, run by promtool on made-up series with one sample a minute."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
import yaml

from dev.toolchain import program

ROOT = Path(__file__).parents[2]
RULE_FILE = ROOT / "dashboards" / "alerts.yaml"
(GROUP,) = yaml.safe_load(RULE_FILE.read_text())["groups"]
RULES = [rule for rule in GROUP["rules"] if "alert" in rule]
GATEWAY = {"namespace": "prod", "job": "bridge"}
FEED, ENDPOINT = {"feed": "notes", "account": "acme"}, {"endpoint": "search"}
WARNING = {"severity": "warning"}
ALWAYS = "1x200"


class Case(NamedTuple):
    story: str
    minute: int
    firing: dict  # each alert that fires at that minute, with its labels; all others are quiet
    series: list
    quiet: str | None = None  # the alert that this case tempts


def fires(alert, labels, story, minute, *series):
    return Case(story, minute, {alert: labels}, series)


def quiet(alert, story, minute, *series):
    return Case(story, minute, {}, series, alert)


def selector(name, labels):
    return name + "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"


def metric(name, values, on="a", **labels):
    labels = GATEWAY | {"instance": on} | labels
    return {"series": selector(f"bridge_{name}", labels), "values": values}


def feed(name, values=ALWAYS, **labels):
    return metric(f"feed_{name}", values, **FEED, **labels)


def endpoint(name, values=ALWAYS, **labels):
    return metric(f"endpoint_{name}", values, **ENDPOINT, **labels)


def moving(task, name, value=1, **labels):
    """On one replica until minute 3, on none at minute 4, and then on the other."""
    return (
        task(name, f"{value}x3 stale", **labels),
        task(name, f"_x5 {value}x100", on="b", **labels),
    )


def unowned(values, on):
    return metric("task_unowned", values, on, kind="feed", task="notes")


def needs(kind, task, state, who="operator", values=ALWAYS, **labels):
    """Every replica reports it for the whole cluster."""
    labels |= {"kind": kind, "task": task, "state": state, "who": who}
    return [metric("needs_person", values, on, **labels) for on in "ab"]


def log_fault(state, values=ALWAYS):
    fault = metric("log_fault", values, topic="events", state=state)
    return fault, *needs("replica", "a", state, values=values)


def person(kind, task, who="operator", **labels):
    return {"kind": kind, "task": task, "who": who} | labels


CASES = [
    fires("FeedStalled", FEED, "fails on each owner", 6, *moving(feed, "state", state="retrying")),
    fires("FeedStalled", FEED, "hangs while running", 12,
          feed("state", state="running"), feed("last_poll_age_seconds", "0+60x20")),
    quiet("FeedStalled", "moves while well", 9, *moving(feed, "state", state="running")),
    quiet("FeedStalled", "retries for a while", 9,
          feed("state", "1x2 stale", state="running"), feed("state", "_x3 1x9", state="retrying")),
    quiet("FeedStalled", "paused on purpose", 30,
          *moving(feed, "state", state="paused_by_operator"),
          feed("last_poll_age_seconds", "0+60x40")),
    quiet("FeedStalled", "left the configuration", 12, feed("state", "1x5 stale", state="running")),

    fires("FeedNeedsOwner", FEED, "is not also stalled", 6,
          *moving(feed, "state", state="token_expired"), feed("last_poll_age_seconds", "900x9")),
    quiet("FeedNeedsOwner", "soon resumed", 6, feed("state", "1 stale", state="paused_by_owner")),

    fires("CursorNearExpiry", FEED, "two days left", 6,
          *moving(feed, "cursor_expiry_seconds", 172_800)),
    Case("a customer's token has expired, which pages nobody", 6,
         {"FeedNeedsOwner": FEED, "CursorNearExpiry": FEED | WARNING},
         [feed("state", state="token_expired"), feed("cursor_expiry_seconds", "100x9"),
          *needs("feed", "notes", "token_expired", "customer", account="acme")]),
    quiet("CursorNearExpiry", "renewed", 7, feed("cursor_expiry_seconds", "100x6 604800")),

    fires("Gap", FEED, "counted later", 91, feed("gaps_total", "0x89 1x9")),
    fires("Gap", FEED, "first seen at 1", 5, feed("gaps_total", "_x5 1x9")),
    fires("Gap", FEED, "its replica has gone", 40, feed("gaps_total", "1 stale")),
    fires("Gap", ENDPOINT, "counted later", 91, endpoint("gaps_total", "0x89 1x9")),
    fires("Gap", ENDPOINT, "first seen at 1", 5, endpoint("gaps_total", "_x5 1x9")),
    fires("Gap", FEED | WARNING, "a customer renewed the token too late", 60,
          feed("state", "1x9 stale", state="token_expired"),
          feed("state", "_x10 1x90", state="running"),
          feed("cursor_expiry_seconds", "0x9 604800x90"), feed("gaps_total", "0x9 1x90")),
    quiet("Gap", "an old one stays on an earlier owner, which missed a scrape", 90,
          feed("gaps_total", "1x29 stale 1x90"), feed("gaps_total", "_x80 0x20", on="b")),

    fires("TaskUnowned", {"kind": "feed", "task": "notes"}, "once for two replicas", 8,
          unowned(ALWAYS, "a"), unowned(ALWAYS, "b")),
    quiet("TaskUnowned", "a rollout", 8, unowned("1x3 stale", "a")),

    fires("KafkaUnreachable", {}, "one replica is cut off", 6,
          metric("store_up", "0x9"), metric("store_up", ALWAYS, on="b")),
    quiet("KafkaUnreachable", "a broker restarts", 6, metric("store_up", "1 0x3 1x9")),

    fires("Absent", {}, "the last replica is gone", 90, metric("store_up", "1x3 stale")),
    quiet("Absent", "a replica is replaced", 10, *moving(metric, "store_up")),

    fires("EndpointDown", ENDPOINT, "on each owner", 11, *moving(endpoint, "state", state="down")),
    fires("EndpointDown", ENDPOINT, "a revoked key", 11,
          *moving(endpoint, "state", state="key_refused")),
    quiet("EndpointDown", "a deployment", 11, endpoint("state", "1x5 stale", state="down")),
    quiet("EndpointDown", "paused on purpose", 20, endpoint("state", "1x19 stale", state="down"),
          endpoint("state", "_x20 1", state="paused_by_operator")),

    fires("BacklogAgeing", ENDPOINT, "on each owner", 6,
          *moving(endpoint, "oldest_event_age_seconds", 1000)),
    quiet("BacklogAgeing", "a replay", 20,
          endpoint("oldest_event_age_seconds", "9999x30"), endpoint("replaying")),
    quiet("BacklogAgeing", "a first retry", 20, endpoint("oldest_event_age_seconds", "600x30")),
    quiet("BacklogAgeing", "paused on purpose", 20, endpoint("oldest_event_age_seconds", "999x30"),
          endpoint("state", state="paused_by_operator")),

    fires("DeadLetters", ENDPOINT, "between owners", 4, *moving(endpoint, "dead_letters")),
    fires("DeadLetters", FEED, "between owners", 4, *moving(feed, "dead_letters")),
    fires("DeadLetters", FEED, "still kept", 91, feed("dead_letters", "1x99")),
    quiet("DeadLetters", "dealt with", 90,
          endpoint("dead_letters", "3x9 0x99"), feed("dead_letters", "3x9 0x99")),

    fires("ConfigRefused", {}, "on one replica", 6,
          metric("config_refused", ALWAYS), metric("config_refused", "0x9", on="b")),
    quiet("ConfigRefused", "its secret came late", 6, metric("config_refused", "1x2 0x9")),

    fires("LogHeldBack", {"topic": "events"}, "by another producer", 9, *log_fault("held_back")),
    quiet("LogHeldBack", "it timed out", 9, *log_fault("held_back", "1 stale")),
    fires("LogUnreadable", {"topic": "events"}, "a right is gone", 9, *log_fault("read_refused")),
    quiet("LogUnreadable", "a right came late", 3, *log_fault("read_refused", "1 1 stale")),

    fires("NeedsPerson", person("endpoint", "search"), "an event keeps failing", 6,
          endpoint("state", state="running"), *needs("endpoint", "search", "running")),
    fires("NeedsPerson", person("endpoint", "old"), "left with a backlog", 6,
          *needs("endpoint", "old", "removed")),
    fires("NeedsPerson", person("account", "acme", "customer", account="acme"), "a broken file", 6,
          *needs("account", "acme", "stopped", "customer", account="acme")),
    fires("NeedsPerson", person("feed", "notes", "customer", account="acme"),
          "a customer mistyped the token, which pages nobody", 20,
          feed("state", state="token_invalid"),
          *needs("feed", "notes", "token_invalid", "customer", account="acme")),
    Case("a feed and an endpoint share a name", 6,
         {"DeadLetters": FEED, "NeedsPerson": person("endpoint", "notes")},
         [feed("dead_letters"), *needs("feed", "notes", "running", account="acme"),
          *needs("endpoint", "notes", "removed")]),
    fires("FeedStalled", FEED, "is not reported twice", 20, feed("state", state="retrying"),
          *needs("feed", "notes", "retrying", account="acme")),
    quiet("NeedsPerson", "soon repaired", 6, *needs("feed", "notes", "blocked", values="1 stale")),

    fires("ReplicaFault", {"state": "accounts_dir_unusable"}, "an empty folder", 6,
          *needs("replica", "a", "accounts_dir_unusable")),
    quiet("ReplicaFault", "has an alert of its own", 6, *needs("replica", "a", "config_refused")),
]  # fmt: skip


def as_promtool_test(case):
    severities = {rule["alert"]: rule["labels"] for rule in reversed(RULES)}
    expected = []
    for short, labels in case.firing.items():
        alert = f"Bridge{short}"
        own = {"alertname": alert, "alertstate": "firing"} | severities[alert]
        expected.append({"labels": selector("ALERTS", GATEWAY | own | labels), "value": 1})
    check = {"expr": 'ALERTS{alertstate="firing"}', "eval_time": f"{case.minute}m"}
    return {
        "interval": "1m",
        "input_series": list(case.series),
        "promql_expr_test": [check | {"exp_samples": expected}],
    }


def promtool(*arguments):
    done = subprocess.run(
        [program("promtool"), *arguments], capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_accepts_the_rules():
    promtool("check", "rules", RULE_FILE)


@pytest.mark.parametrize(
    "case", CASES, ids=lambda case: f"{case.quiet or next(iter(case.firing))}: {case.story}"
)
def test_exactly_the_expected_alerts_fire(case, tmp_path):
    file = tmp_path / "case.yaml"
    tests = {"rule_files": [str(RULE_FILE)], "tests": [as_promtool_test(case)]}
    file.write_text(yaml.safe_dump(tests))
    promtool("test", "rules", file)


def test_each_alert_has_a_firing_and_a_quiet_case():
    alerts = {rule["alert"].removeprefix("Bridge") for rule in RULES}
    assert {alert for case in CASES for alert in case.firing} == alerts
    assert {case.quiet for case in CASES if case.quiet} == alerts


def test_each_alert_links_to_the_runbook_section_that_names_it():
    sections = re.findall(r"^## (.+)\n\n`(\w+)`", (ROOT / "docs/runbook.md").read_text(), re.M)
    assert {rule["alert"]: rule["annotations"]["runbook_url"] for rule in RULES} == {
        alert: f"docs/runbook.md#{title.lower().replace(' ', '-')}" for title, alert in sections
    }
