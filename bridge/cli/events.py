"""`events`: follow one event from the log to each endpoint."""

import shlex
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click

from bridge.cli.client import Json
from bridge.cli.display import (
    answer_of,
    counted,
    moment,
    plain,
    print_body,
    print_facts,
    print_request,
    print_table,
)
from bridge.cli.remote import (
    Remote,
    account_option,
    page_options,
    remote_options,
    segment,
    since_option,
)

ANSWER_SECONDS = 20.0

feed_option = click.option("--feed", metavar="NAME", help="Only events of this feed.")


@click.group()
def events() -> None:
    """Find events, see whether they were delivered, and send one again."""


@events.command("list")
@feed_option
@account_option
@click.option("--type", metavar="PATTERN", help="Only these types, such as 'note.*'.")
@click.option("--subject", metavar="ID", help="Only events about this note or thread.")
@since_option
@click.option("--endpoint", metavar="NAME", help="Only events that this endpoint takes.")
@click.option("--failed", is_flag=True, help="Only events with a failed attempt at delivery.")
@page_options
@remote_options
def list_(remote: Remote, **query: Any) -> None:
    """List events, newest first."""
    page = remote.client.get("/events", **query)
    if remote.print_json(page):
        return
    if items := page["items"]:
        print_table(("Time", "ID", "Type", "Feed", "Subject"), ((_cells(e), "") for e in items))
    else:
        searched = page["searched"]
        period = f" since {moment(searched['since'])}" if searched["since"] else ""
        click.echo(f"No match among {counted(searched['events'], 'event')}{period}.")
    if page["next_cursor"]:
        click.echo(f"For older ones, add: --cursor {page['next_cursor']}")


@events.command()
@click.argument("id_", metavar="ID")
@feed_option
@since_option
@click.option("--endpoint", metavar="NAME", help="Only this endpoint, with its rebuilt request.")
@remote_options
def show(remote: Remote, id_: str, **query: Any) -> None:
    """Show an event, where it is in the log, and what each endpoint did with it."""
    details = remote.client.get(f"/events/{segment(id_)}", **query)
    if remote.print_json(details):
        return
    event = details["event"]
    facts = {key: event[key] for key in ("id", "type", "subject", "account", "feed", "sequence")}
    place = f"{event['topic']}, partition {event['partition']}, offset {event['offset']}"
    print_facts(facts | {"time": moment(event["time"]), "log": place})
    print_body(event["body"])
    for delivery in details["deliveries"]:
        click.echo("\n" + "\n  ".join(_story(remote, delivery)))
    if more := details["more_endpoints"]:
        click.echo(f"\n... and {counted(more, 'more endpoint')}. Name one with --endpoint.")
    if why := details["history_off"]:
        click.echo(f"\n{remote.pasteable(why)}")
    if query["endpoint"] and details["deliveries"][0]["state"] != "filtered":
        with suppress(click.ClickException):  # it is no webhook, or this is a viewer
            request = remote.client.get(f"/events/{segment(id_)}/request", **query)
            click.echo("\nThe request, rebuilt from today's settings:")
            print_request(request)


def _story(remote: Remote, delivery: Json) -> Iterator[str]:
    reason = f" ({delivery['reason']})" if delivery["reason"] else ""
    yield plain(f"endpoint {delivery['endpoint']}: {delivery['state']}{reason}")
    for attempt in delivery["attempts"]:
        took = "" if attempt["seconds"] is None else f" after {1000 * attempt['seconds']:,.0f} ms"
        again = ", sent again" if attempt["replay"] else ""
        yield plain(f"{moment(attempt['time'])}{again}{took}: {answer_of(attempt)}")
    if delivery["next_try"]:
        yield f"Next try: {moment(delivery['next_try'])}"
    if letter := delivery["dead_letter"]:
        yield remote.pasteable(f"To try again: `threadpage-bridge dead-letters replay {letter}`")


@events.command()
@click.argument("id_", metavar="ID")
@click.option("--endpoint", metavar="NAME", help="It may be left out if there is only one.")
@feed_option
@since_option
@remote_options
def resend(remote: Remote, id_: str, endpoint: str | None, **query: Any) -> None:
    """Send one event to an endpoint again, and show the answer."""
    name = endpoint or remote.only_endpoint()
    asked_at = remote.client.get("/status", name=name)["time"]
    receipt = remote.client.command(f"/events/{segment(id_)}/resend", endpoint=name, **query)
    outcome = receipt["outcome"]
    if outcome and outcome["ok"]:
        outcome |= _first_answer(remote, name, id_, asked_at)
    remote.report(receipt)


def _first_answer(remote: Remote, name: str, id_: str, asked_at: float) -> Json:
    deadline = time.monotonic() + ANSWER_SECONDS
    for endpoint in remote.watch_endpoint(name):
        for attempt in reversed(endpoint["attempts"]):
            if attempt["event_id"] == id_ and attempt["time"] >= asked_at:
                message = f"{id_} {attempt['outcome']}: {answer_of(attempt)}"
                return {"ok": attempt["outcome"] == "delivered", "message": message}
        if endpoint["figures"].get("replay_delivered"):  # later attempts have pushed it out
            return {"message": f"{id_} delivered."}
        if time.monotonic() > deadline or endpoint["condition"]["state"] == "paused_by_operator":
            break
    see = f"`threadpage-bridge events show {shlex.quote(id_)}`"
    return {"ok": False, "message": f"It is queued for {name}, with no answer yet. See {see}."}


def _cells(event: Json) -> list[str]:
    subject = event["subject"] or "-"
    return [moment(event["time"]), event["id"], event["type"], event["feed"], subject]
