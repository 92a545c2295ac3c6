"""`tail`: each committed event is one line, and nothing else reaches standard output."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from threading import Thread
from typing import TYPE_CHECKING

import click

from bridge.cli.options import config_options

if TYPE_CHECKING:
    from bridge.config import Config, Source
    from bridge.store.seam import Entry


@click.command()
@config_options
@click.option("--from-start", is_flag=True, help="Begin with the oldest event that is kept.")
@click.option("--no-follow", is_flag=True, help="Print the events that are kept, then exit.")
@click.option("--feed", "feeds", multiple=True, metavar="NAME", help="Only this feed. Repeatable.")
@click.option("--notes", is_flag=True, help="Print the mirrored notes; a removed one is null.")
def tail(
    source: Source, from_start: bool, no_follow: bool, feeds: tuple[str, ...], notes: bool
) -> None:
    """Print committed events, one JSON value a line."""
    from bridge.cli.process import configure_logging, run_until_signal
    from bridge.concurrency import race

    config = source.load_store()
    for feed in feeds:
        if feed not in config.feeds:
            known = ", ".join(config.feeds)
            raise click.BadParameter(f"no feed is named {feed}; use {known}", param_hint="--feed")
    if notes and feeds:
        raise click.UsageError("--feed does not go with --notes: all feeds share one mirror")
    if notes and not any(feed.mirror_notes for feed in config.feeds.values()):
        raise click.UsageError("no feed has mirror_notes: true, so there are no notes to print")
    configure_logging()
    run_until_signal(
        lambda stop: race(_tail(config, feeds, from_start, no_follow, notes), stop.wait())
    )


async def _tail(
    config: Config, feeds: Collection[str], from_start: bool, no_follow: bool, notes: bool
) -> None:
    import orjson

    from bridge.cli.follower import Follower
    from bridge.events import to_message
    from bridge.store import open_log

    def value_of(entry: Entry) -> bytes | None:
        if notes:
            return b'{"id":%b,"note":%b}' % (
                orjson.dumps(entry.key.decode()),
                entry.value or b"null",
            )
        message = to_message(entry.key, entry.value, entry.headers, entry.time)
        return entry.value if message and (not feeds or message.feed in feeds) else None

    async def print_events(entries: Sequence[Entry]) -> None:
        # In JSON, a line break can only be white space between tokens.
        lines = [
            value.translate(None, b"\r\n") + b"\n" for value in map(value_of, entries) if value
        ]
        if lines:
            await _write(b"".join(lines))

    topics = {config.feeds[feed].topic for feed in feeds} or config.event_topics
    async with open_log(config) as log:
        follower = Follower(log, [config.own_topics.notes] if notes else topics, print_events)
        with suppress(BrokenPipeError):
            if no_follow:
                await follower.catch_up()
                return
            if not from_start:
                await follower.skip_to_end()
            await follower.follow()


async def _write(data: bytes) -> None:
    """Write on a daemon thread, so that a full pipe blocks neither the loop nor the exit."""
    written: Future[None] = Future()
    written.set_running_or_notify_cancel()

    def write() -> None:
        try:
            with open(sys.stdout.fileno(), "wb", closefd=False) as output:
                output.write(data)
            written.set_result(None)
        except BrokenPipeError as error:
            written.set_exception(error)
        except OSError as error:
            written.set_exception(click.ClickException(f"cannot print events: {error.strerror}"))

    Thread(target=write, name="output", daemon=True).start()
    await asyncio.wrap_future(written)
