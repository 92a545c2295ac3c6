"""`tail`: each committed event is one line, and nothing else reaches standard output."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import AsyncGenerator, Iterable, Set
from concurrent.futures import Future
from contextlib import aclosing, suppress
from difflib import get_close_matches
from threading import Thread
from typing import TYPE_CHECKING

import click

from bridge.cli.imports import quick_imports
from bridge.cli.options import config_options

if TYPE_CHECKING:
    from bridge.config import Config, Source
    from bridge.log.follower import Follower
    from bridge.store.seam import Log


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
    with quick_imports():
        from bridge.cli.default_store import load_store
        from bridge.cli.process import configure_logging, run_until_signal
        from bridge.concurrency import race

    config = load_store(source)
    for feed in feeds:
        if feed not in config.feeds:
            nearest = get_close_matches(feed, config.feeds, 1)
            hint = f" Did you mean {nearest[0]}?" if nearest else ""
            click.echo(
                f"No feed is named {feed} now, so it has at most old events.{hint}", err=True
            )
    if notes and feeds:
        raise click.UsageError("--feed does not go with --notes: all feeds share one mirror")
    if notes and not any(feed.mirror_notes for feed in config.feeds.values()):
        raise click.UsageError("no feed has mirror_notes: true, so there are no notes to print")
    configure_logging()
    chosen = frozenset(feeds) or None
    run_until_signal(
        lambda stop: race(_tail(config, chosen, from_start, not no_follow, notes), stop.wait())
    )


async def _tail(
    config: Config, feeds: Set[str] | None, from_start: bool, follow: bool, notes: bool
) -> None:
    from bridge.concurrency import race
    from bridge.log.follower import Follower
    from bridge.store import open_log

    async def print_all(batches: AsyncGenerator[Iterable[bytes]]) -> None:
        async with aclosing(batches):
            async for values in batches:
                # In JSON, a line break can only be white space between tokens.
                await _write(b"".join(value.translate(None, b"\r\n") + b"\n" for value in values))

    async with open_log(config) as log:
        follower = Follower(log, config.own_topics)
        from_start = from_start or not follow
        if notes:
            batches = _notes(follower, log, config.own_topics.notes, from_start, follow)
        else:
            batches = _events(follower, config, feeds, from_start, follow)
        with suppress(BrokenPipeError):
            await race(print_all(batches), follower.run())


async def _events(
    follower: Follower, config: Config, feeds: Set[str] | None, from_start: bool, follow: bool
) -> AsyncGenerator[Iterable[bytes]]:
    from bridge.log.follower import EventStream

    stream = EventStream(follower, config.event_topics, feeds)
    if not from_start:
        await stream.skip_to_end()
    async for batch in stream.batches(follow=follow):
        yield (message.body for message in batch)


async def _notes(
    follower: Follower, log: Log, topic: str, from_start: bool, follow: bool
) -> AsyncGenerator[Iterable[bytes]]:
    import orjson

    from bridge.store.scan import scan

    extents = await log.extents(topic)
    ends = {} if from_start else {partition: each.end for partition, each in extents.items()}
    async with aclosing(follower.records(topic, ends) if follow else scan(log, extents)) as chunks:
        async for chunk in chunks:
            yield (
                b'{"id":%b,"note":%b}' % (orjson.dumps(each.key.decode()), each.value or b"null")
                for each in chunk.entries
            )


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
