"""`feeds`: each command is carried out by the feed's owner, whichever replica is asked."""

import click

from bridge.cli.remote import Remote, remote_options, segment
from bridge.cli.verbs import add_verbs


@click.group()
def feeds() -> None:
    """Pause or repair a feed: a stream of events from ThreadPage."""


add_verbs(
    feeds,
    "feed",
    resuming="Read the feed again, after a pause here or at ThreadPage.",
    forgetting="It loses its place, and the events that it has not read yet.",
)


@feeds.command()
@click.argument("name")
@remote_options
def snapshot(remote: Remote, name: str) -> None:
    """Publish an event for each note that the feed's token can read."""
    remote.command(f"/feeds/{segment(name)}/snapshot")
