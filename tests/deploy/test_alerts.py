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
RULES = [
    rule for group in yaml.safe_load(RULE_FILE.read_text())["groups"] for rule in group["rules"]
]
GATEWAY = {"namespace": "prod", "job": "bridge"}
FEED, ENDPOINT = {"feed": "notes"}, {"endpoint": "search"}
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
    quiet("CursorNearExpiry", "renewed", 7, feed("cursor_expiry_seconds", "100x6 604800")),

    fires("Gap", FEED, "counted later", 91, feed("gaps_total", "0x89 1x9")),
    fires("Gap", FEED, "first seen at 1", 5, feed("gaps_total", "_x5 1x9")),
    fires("Gap", FEED, "its replica has gone", 40, feed("gaps_total", "1 stale")),
    fires("Gap", ENDPOINT, "counted later", 91, endpoint("gaps_total", "0x89 1x9")),
    fires("Gap", ENDPOINT, "first seen at 1", 5, endpoint("gaps_total", "_x5 1x9")),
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
]  # fmt: skip


def as_promtool_test(case):
    severities = {rule["alert"]: rule["labels"] for rule in RULES}
    expected = []
    for short, labels in case.firing.items():
        alert = f"Bridge{short}"
        own = {"alertname": alert, "alertstate": "firing"} | severities[alert]
        expected.append({"labels": selector("ALERTS", GATEWAY | labels | own), "value": 1})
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
