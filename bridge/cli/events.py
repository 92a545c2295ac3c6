"""`events`: follow one event from the log to each endpoint."""

from typing import Any

import click

from bridge.cli.client import Json
from bridge.cli.display import counted, moment, print_body, print_facts, print_table
from bridge.cli.remote import (
    Remote,
    account_option,
    page_options,
    remote_options,
    segment,
    since_option,
)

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


def _cells(event: Json) -> list[str]:
    subject = event["subject"] or "-"
    return [moment(event["time"]), event["id"], event["type"], event["feed"], subject]
