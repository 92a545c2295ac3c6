"""`run`: the gateway itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from bridge.cli.options import config_options

if TYPE_CHECKING:
    from bridge.config import Config, Source


@click.command()
@config_options
def run(source: Source) -> None:
    """Run the gateway. With no file, it reads one feed with THREADPAGE_TOKEN."""
    from bridge.cli.process import configure_logging, on_terminal, run_until_signal
    from bridge.cli.service import serve

    config = source.load()
    configure_logging()
    if on_terminal():
        click.echo(_introduction(config), err=True)
    run_until_signal(lambda stop: serve(config, stop))


def _introduction(config: Config) -> str:
    feeds = list(config.feeds)
    what = f"feed {feeds[0]}" if len(feeds) == 1 else f"{len(feeds)} feeds"
    where = (
        f"Kafka at {', '.join(config.kafka.bootstrap_servers)}"
        if config.kafka
        else f"the embedded store in {config.data_dir}"
    )
    return (
        f"Publishing {what} to {where}.\n"
        "ThreadPage announces an edit 30 s after it, so change a note and give it half a minute.\n"
        "`threadpage-bridge tail`, with the same options, prints the events. Ctrl-C stops.\n"
    )
