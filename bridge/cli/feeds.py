"""`feeds`: each command is carried out by the feed's owner, whichever replica is asked."""

import click

from bridge.cli.remote import Remote, remote_options, segment
from bridge.cli.verbs import add_verbs


@click.group()
def feeds() -> None:
    """Pause, resume, retry, snapshot, move or forget a feed."""


add_verbs(
    feeds,
    "feed",
    resuming="Lift the feed's pause, here and at ThreadPage.",
    forgetting="Its cursor is lost, and so are the events that it has not read.",
)


@feeds.command()
@click.argument("name")
@remote_options
def snapshot(remote: Remote, name: str) -> None:
    """Publish an event for each note that the feed's token can read."""
    remote.command(f"/feeds/{segment(name)}/snapshot")
