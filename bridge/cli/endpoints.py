"""`endpoints`: a command lives in the gateway, so leaving its progress bar does not stop it."""

from typing import Any

import click

from bridge.cli.client import Json
from bridge.cli.display import counted, plain, print_request, progress
from bridge.cli.remote import Remote, remote_options, segment, when
from bridge.cli.verbs import add_verbs

_MOVING_STATES = ("starting", "running", "rate_limited", "retrying")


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
@click.option(
    "--since", type=when, required=True, metavar="TIME", help="Such as 2h or 2027-01-31T14:00Z."
)
@click.option("--until", type=when, metavar="TIME", help="Default: now.")
@click.option("--new-ids", is_flag=True, help="For a receiver that drops IDs it has seen.")
@click.option("--dry-run", is_flag=True, help="Count the events, and send none.")
@click.option("--wait/--no-wait", default=True, help="Follow the replay to its end (the default).")
@remote_options
def replay(remote: Remote, name: str, wait: bool, **asked: Any) -> None:
    """Send an endpoint the events of a period again."""
    receipt = remote.client.command(f"/endpoints/{segment(name)}/replay", **asked)
    outcome = receipt["outcome"]
    if wait and not asked["dry_run"] and outcome and outcome["ok"]:
        if not remote.as_json:
            remote.report(receipt)
            receipt["warning"] = None
        receipt |= _ending(name, _follow(remote, name))
    remote.report(receipt)


def _follow(remote: Remote, name: str) -> Json:
    """The endpoint's figures once the replay has tried each of its events."""
    most = 0
    with progress("Replaying (goes on after Ctrl-C)") as show:
        for endpoint in remote.watch_endpoint(name):
            state, figures = endpoint["condition"]["state"], endpoint["figures"]
            if state != "starting" and not figures.get("replaying"):
                break
            if state not in _MOVING_STATES:
                message = (
                    f"the endpoint is {state}, and the replay waits with it after "
                    f"{figures.get('replay_delivered', 0):,.0f} delivered. "
                    "See `threadpage-bridge status`."
                )
                raise click.ClickException(remote.pasteable(message))
            most = max(most, left := figures.get("backlog_events", 0))
            show(most - left, most)
    return dict(figures)


def _ending(name: str, figures: Json) -> Json:
    ends = {
        end: int(figures.get(f"replay_{end}", 0))
        for end in ("delivered", "failing", "waiting", "dead")
    }
    sent = sum(ends.values())
    message = (
        f"The replay is over. Of {counted(sent, 'event')}: {ends['delivered']:,} delivered, "
        f"{ends['failing'] + ends['waiting']:,} waiting for a retry, {ends['dead']:,} dead."
    )
    if ends["delivered"] < sent:
        message += f" See `threadpage-bridge events list --endpoint {name} --failed`."
    return {"outcome": {"ok": ends["delivered"] == sent, "message": message, "count": sent}} | ends
