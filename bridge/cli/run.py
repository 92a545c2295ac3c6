"""`run`: the gateway itself."""

from __future__ import annotations

import sys
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import click

from bridge.cli.options import config_options

if TYPE_CHECKING:
    from bridge.config import Config, Source


@click.command()
@config_options
def run(source: Source) -> None:
    """Run the gateway. With no file, it reads one feed with THREADPAGE_TOKEN."""
    _do_without_rich()
    from bridge.cli.attempts import log_attempt
    from bridge.cli.process import configure_logging, on_terminal, run_until_signal
    from bridge.cli.service import serve
    from bridge.config.forward import ensure_secret

    config = source.load()
    if source.forward_to:  # only now, so that a refused command leaves nothing behind
        ensure_secret(source.secret_file)
        config = source.load()
    configure_logging()
    if on_terminal():
        click.echo(_introduction(config), err=True)
    if source.forward_to:
        _show_secret(source.secret_file, on_terminal())
    on_attempt = log_attempt if source.forward_to or on_terminal() else None
    run_until_signal(lambda stop: serve(config, stop, on_attempt, source))


def _do_without_rich() -> None:
    """structlog imports it if it can, for tracebacks that the gateway never prints: 6 MiB."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        import_module("structlog")
        del sys.modules["rich"]


def _show_secret(path: Path, on_terminal: bool) -> None:
    """Anything but a terminal may be a log, which gets the path alone."""
    import structlog

    from bridge.config.forward import stored_secret

    if on_terminal:
        click.echo(f"Webhooks are signed with {stored_secret(path)}", err=True)
        click.echo(f"That secret stays the same, and is kept in {path}\n", err=True)
    else:
        structlog.get_logger().info("signing webhooks", secret_file=str(path))


def _introduction(config: Config) -> str:
    feeds = list(config.feeds)
    what = f"feed {feeds[0]}" if len(feeds) == 1 else f"{len(feeds)} feeds"
    where = (
        f"Kafka at {', '.join(config.kafka.bootstrap_servers)}"
        if config.kafka
        else f"the embedded store in {config.data_dir}"
    )
    names = ", ".join(config.endpoints)
    delivering = f"Delivering to {names}.\n" if names else ""
    return (
        f"Publishing {what} to {where}.\n{delivering}"
        "ThreadPage announces an edit 30 s after it, so change a note and give it half a minute.\n"
        "`threadpage-bridge tail`, with the same options, prints the events. Ctrl-C stops.\n"
    )
