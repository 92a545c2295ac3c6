"""`migrate`: carries everything from one store to another."""

from __future__ import annotations

import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from bridge.config import Config
    from bridge.migration import Summary

PROGRESS_SECONDS = 1.0
_FILE = click.Path(path_type=Path)


@click.command()
@click.option("--from", "from_", type=_FILE, metavar="FILE", help="The file of the store to leave.")
@click.option("--to", type=_FILE, metavar="FILE", help="The file of the store to go to.")
@click.option("--dry-run", is_flag=True, help="Say what would be carried, and change nothing.")
@click.option(
    "--reopen",
    type=_FILE,
    metavar="FILE",
    help="Use a store again that was migrated away, as it was then. Only for when the migration "
    "cannot be finished, or its target is lost.",
)
def migrate(from_: Path | None, to: Path | None, dry_run: bool, reopen: Path | None) -> None:
    """Move to another store, such as Kafka, without losing your place.

    Stop the gateway first. If the command is interrupted, run it again. Give the same file twice to
    go from its embedded store to the Kafka that you have added to it.
    """
    import asyncio

    from bridge import migration
    from bridge.cli.default_store import Located, claim
    from bridge.cli.process import configure_logging
    from bridge.config import Source

    if reopen and not (from_ or to or dry_run):
        configure_logging()
        left_for = asyncio.run(migration.reopen(_load(reopen)))
        click.echo(f"Reopened. Make sure that no gateway runs on {left_for}.")
        return
    if reopen or not (from_ and to):
        raise click.UsageError("give --from FILE and --to FILE, or --reopen FILE alone")
    source, target = _load(from_), _load(to)
    if from_.samefile(to):
        source = source.embedded()
    configure_logging()
    if dry_run:
        summary = asyncio.run(migration.preview(source, target))
    else:
        summary = asyncio.run(migration.migrate(source, target, _ProgressLines()))
        claim(Located(Source(to), target))  # or `run` might find the old store by its tokens
    click.echo("\n".join(_lines(summary, to, dry_run)))


def _load(path: Path) -> Config:
    from bridge.cli.default_store import load_store
    from bridge.config import Source

    return load_store(Source(path))


class _ProgressLines:
    def __init__(self) -> None:
        self._due = 0.0

    def __call__(self, topic: str, records: int, part: float) -> None:
        if records and time.monotonic() >= self._due:
            self._due = time.monotonic() + PROGRESS_SECONDS
            click.echo(f"Copying {topic}: {part:.0%} ({records:,} records)", err=True)


def _lines(summary: Summary, to: Path, dry_run: bool) -> Iterator[str]:
    import shlex

    if summary.was_finished:
        yield f"Nothing is left to do: {summary.source} was migrated to {summary.target}."
        return
    yield f"{'Would carry' if dry_run else 'Carried'} from {summary.source} to {summary.target}:"
    yield f"  feeds: {summary.feeds:,}, with their cursors and the IDs that they have seen"
    yield f"  endpoints: {summary.endpoints:,}, with all that they are still owed"
    for topic, records in summary.records.items():
        yield f"  records in {topic}: {records:,}"
    if summary.sent_back:
        yield (
            "These endpoints were still owed events from before the first migration. They go on "
            f"from where they were then, and may repeat: {', '.join(sorted(summary.sent_back))}"
        )
    if not dry_run:
        yield f"Start the gateway with `threadpage-bridge run -c {shlex.quote(str(to))}`."
