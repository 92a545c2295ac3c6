"""`accounts`: what concerns a whole ThreadPage account."""

import click

from bridge.cli.client import Json
from bridge.cli.display import moment, print_table
from bridge.cli.remote import Remote, confirm, remote_options, segment, yes_option


@click.group()
def accounts() -> None:
    """Erase what is stored of an account that has left."""


@accounts.command()
@click.argument("name")
@yes_option
@remote_options
def erase(remote: Remote, name: str, yes: bool) -> None:
    """Delete what is stored of an account, and list what remains.

    First take the account out of the configuration. It is safe to run this again.
    """
    confirm(f"Erase the state, dead letters, notes and events of account {name} for good?", yes)
    receipt = remote.client.command(f"/accounts/{segment(name)}/erase")
    remote.report(receipt)
    if not remote.as_json:
        click.echo()
        print_table(("Remains", "Topic", "Until"), ((_cells(r), "") for r in receipt["remains"]))


def _cells(remainder: Json) -> list[str]:
    topic, until = remainder["topic"], remainder["until"]
    unlimited = "no time limit is set" if topic else "-"
    return [remainder["what"], topic or "-", moment(until) if until else unlimited]
