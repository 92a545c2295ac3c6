"""`audit`: the commands that operators have run."""

from typing import Any

import click

from bridge.cli.client import Json
from bridge.cli.display import moment, print_table
from bridge.cli.remote import Remote, account_option, page_options, remote_options, since_option


@click.command()
@click.option("--name", metavar="NAME", help="Only commands for this feed or endpoint.")
@account_option
@click.option("--by", metavar="OPERATOR", help="Only those that this operator ran.")
@since_option
@page_options
@remote_options
def audit(remote: Remote, **query: Any) -> None:
    """List who ran which command, when, and its result."""
    page = remote.client.get("/audit", **query)
    if remote.print_json(page):
        return
    if items := page["items"]:
        print_table(("Time", "By", "Command", "Result"), map(_row, items))
    else:
        click.echo("No commands.")
    if page["next_cursor"]:
        click.echo(f"For older ones, add: --cursor {page['next_cursor']}")


def _row(item: Json) -> tuple[list[str], str]:
    outcome = item["outcome"]
    result = outcome["message"] if outcome else "Not carried out: still queued, or expired."
    cells = [moment(item["time"]), item["by"] or "-", item["command"], result]
    return cells, "" if outcome and outcome["ok"] else "yellow"
