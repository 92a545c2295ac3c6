"""`endpoints`: a command lives in the gateway, so leaving its progress bar does not stop it."""

import time
from typing import Any

import click

from bridge.cli.client import Client
from bridge.cli.display import plain, print_request, progress
from bridge.cli.remote import Remote, remote_options, segment, when
from bridge.cli.verbs import add_verbs

POLL_SECONDS = 0.5
_MOVING_STATES = ("starting", "running", "rate_limited")


@click.group()
def endpoints() -> None:
    """Test, pause or repair an endpoint: a place that gets your events."""


add_verbs(
    endpoints,
    "endpoint",
    resuming="Deliver again, after a pause or after the receiver answered 410.",
    forgetting="Its undelivered events will never be sent.",
)


@endpoints.command()
@click.argument("name")
@click.argument("event_id", required=False)
@remote_options
def skip(remote: Remote, name: str, event_id: str | None) -> None:
    """Give up on a failing event, so that the events behind it can go.

    The event becomes a dead letter. Without EVENT_ID, it is the oldest one that is failing.
    """
    remote.command(f"/endpoints/{segment(name)}/skip", event_id=event_id)


@endpoints.command()
@click.argument("name", required=False)
@click.option("--type", "type_", metavar="TYPE", help="Such as note.created. Default: bridge.test.")
@remote_options
def test(remote: Remote, name: str | None, type_: str | None) -> None:
    """Send a signed sample event, and show the request and the answer.

    NAME may be left out if there is only one endpoint.
    """
    path = f"/endpoints/{segment(name or remote.only_endpoint())}/test"
    receipt = remote.client.command(path, type=type_)
    if not remote.as_json and (request := receipt["request"]):
        print_request(request)
        answer = receipt["answer"]
        click.echo(f"\nAnswer: {answer['status'] or 'none'}")
        if answer["status"] and answer["text"]:
            click.echo(plain(answer["text"]))
        click.echo()
    remote.report(receipt)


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
                    f"the endpoint is {plain(state)}: the replay waits with it. "
                    "See `threadpage-bridge status`."
                )
            if state != "starting" and not figures.get("replaying"):
                return
            most = max(most, left := figures.get("backlog_events", 0))
            show(most - left, most)
