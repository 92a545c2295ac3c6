"""`tail`: each committed event is one line, and nothing else reaches standard output."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from concurrent.futures import Future
from contextlib import aclosing, suppress
from threading import Thread
from typing import TYPE_CHECKING

import click

from bridge.cli.options import config_options

if TYPE_CHECKING:
    from bridge.config import Config, Source
    from bridge.store.seam import Chunk, Entry, Extent, Log, Partition

AWAIT_TOPIC_SECONDS = 0.25
NEW_PARTITION_SECONDS = 5.0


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


class Follower:
    """Hands each entry of some topics to `receive` once. A new partition is read from its start."""

    def __init__(
        self,
        log: Log,
        topics: Collection[str],
        receive: Callable[[Sequence[Entry]], Awaitable[None]],
    ) -> None:
        self._log = log
        self._topics = topics
        self._receive = receive
        self._positions: dict[Partition, int] = {}

    async def skip_to_end(self) -> None:
        self._positions = {partition: e.end for partition, e in (await self._extents()).items()}

    async def catch_up(self) -> None:
        from bridge.store.scan import scan

        async with aclosing(scan(self._log, await self._unread())) as chunks:
            async for chunk in chunks:
                await self._hand_over(chunk)

    async def follow(self) -> None:
        """Runs until it is cancelled."""
        while True:
            if unread := await self._unread():
                await self._follow({partition: e.first for partition, e in unread.items()})
            else:
                await asyncio.sleep(AWAIT_TOPIC_SECONDS)

    async def _follow(self, positions: Mapping[Partition, int]) -> None:
        """Returns once the topics have other partitions than these."""
        from bridge.store.seam import Unavailable

        clock = asyncio.get_running_loop().time
        async with self._log.reader(positions) as reader:
            while True:
                look_again = clock() + NEW_PARTITION_SECONDS
                while (left := look_again - clock()) > 0:
                    for chunk in await reader.read(left):
                        await self._hand_over(chunk)
                with suppress(Unavailable):  # the reader outlasts a broker's restart
                    if (await self._extents()).keys() != positions.keys():
                        return

    async def _hand_over(self, chunk: Chunk) -> None:
        self._positions[chunk.partition] = chunk.position
        await self._receive(chunk.entries)

    async def _unread(self) -> dict[Partition, Extent]:
        return {
            partition: extent._replace(first=self._positions.get(partition, extent.first))
            for partition, extent in (await self._extents()).items()
        }

    async def _extents(self) -> dict[Partition, Extent]:
        found = [await self._log.extents(topic) for topic in self._topics]
        return {partition: extent for extents in found for partition, extent in extents.items()}
