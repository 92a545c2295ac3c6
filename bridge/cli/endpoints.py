"""`endpoints`: a command lives in the gateway, so leaving its progress bar does not stop it."""

import time
from contextlib import suppress
from datetime import datetime
from typing import Any

import click

from bridge.cli.client import Client
from bridge.cli.display import plain, progress
from bridge.cli.remote import Remote, remote_options, segment
from bridge.cli.verbs import add_verbs

POLL_SECONDS = 0.5
_MOVING_STATES = ("starting", "running", "rate_limited")


def when(value: str) -> float:
    from bridge.config.values import parse_duration

    with suppress(ValueError, OverflowError):
        if value.endswith(tuple("smhd")):  # a bare number could be a date or a duration
            return max(0.0, time.time() - parse_duration(value))
        if "-" in value:
            return datetime.fromisoformat(value).timestamp()
    raise click.BadParameter("write how long ago, like 2h, or a time, like 2027-01-31T14:00Z")


@click.group()
def endpoints() -> None:
    """Pause, resume, test or repair an endpoint."""


add_verbs(
    endpoints,
    "endpoint",
    resuming="Deliver again, after a pause or a 410.",
    forgetting="The events that it is still owed will not be delivered.",
)


@endpoints.command()
@click.argument("name")
@click.argument("event_id", required=False)
@remote_options
def skip(remote: Remote, name: str, event_id: str | None) -> None:
    """Make an event a dead letter. Default: the oldest that is failing."""
    remote.command(f"/endpoints/{segment(name)}/skip", event_id=event_id)


@endpoints.command()
@click.argument("name")
@remote_options
def test(remote: Remote, name: str) -> None:
    """Send one signed bridge.test event, and show the answer."""
    remote.command(f"/endpoints/{segment(name)}/test")


@endpoints.command()
@click.argument("name")
@click.option("--since", type=when, required=True, help="Such as 2h or 2027-01-31T14:00Z.")
@click.option("--until", type=when, help="Default: now.")
@click.option("--new-ids", is_flag=True, help="For a receiver that drops IDs it has seen.")
@click.option("--dry-run", is_flag=True, help="Count the events, and send none.")
@click.option("--wait/--no-wait", default=True, help="Follow the replay to its end (the default).")
@remote_options
def replay(remote: Remote, name: str, wait: bool, **asked: Any) -> None:
    """Send again what was published in a span of time."""
    remote.command(f"/endpoints/{segment(name)}/replay", **asked)
    if wait and not asked["dry_run"]:
        _follow(remote.client, name)
        click.echo("The replay is over.", err=True)


def _follow(client: Client, name: str) -> None:
    began, most = client.get("/status", limit=1)["time"], 0
    with progress("Replaying (goes on after Ctrl-C)") as show:
        while True:
            time.sleep(POLL_SECONDS)
            status = client.get("/status", kind="endpoint", name=name)
            if not status["tasks"]:
                raise click.ClickException("the endpoint has left the configuration")
            (task,) = status["tasks"]
            state, figures = task["condition"]["state"], task["figures"]
            if status["time"] - (task["age_seconds"] or 0) < began:
                continue  # reported before the replay
            if state not in _MOVING_STATES:
                raise click.ClickException(
                    f"the endpoint is {plain(state)}: the replay waits with it. See `status`."
                )
            if state != "starting" and not figures.get("replaying"):
                return
            most = max(most, left := figures.get("backlog_events", 0))
            show(most - left, most)
