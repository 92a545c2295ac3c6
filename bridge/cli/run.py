"""`run`: the gateway itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from bridge.cli.imports import quick_imports
from bridge.cli.options import config_options, overlooked_file

if TYPE_CHECKING:
    from bridge.config import Source


@click.command()
@config_options
@click.option(
    "--start-from-now",
    is_flag=True,
    help="When moving to Kafka, skip the events since the embedded store last ran.",
)
def run(source: Source, start_from_now: bool) -> None:
    """Run the gateway. With no file, it reads one feed with THREADPAGE_TOKEN."""
    with quick_imports():
        import structlog

        from bridge.cli.attempts import log_attempt
        from bridge.cli.default_store import claim, is_new, locate
        from bridge.cli.process import configure_logging, on_terminal, run_until_signal
        from bridge.cli.service import serve
        from bridge.cli.start import Start
        from bridge.config.accounts_dir import AccountsDir
        from bridge.config.forward import ensure_secret

    main = source.load_main()
    accounts_dir = AccountsDir(main)
    source, config, notice = located = locate(source, accounts_dir.config)
    claim(located)  # only now, so that a refused command leaves nothing behind
    if source.forward_to:
        ensure_secret(source.secret_file)
    configure_logging()
    for warning in filter(None, (overlooked_file(source), notice)):
        structlog.get_logger().warning(warning)
    if is_new(config):
        structlog.get_logger().info("the store is new, so every feed starts from now")
    on_attempt = log_attempt if source.forward_to or on_terminal() else None
    start = Start(source, main.stored_in(config.data_dir), accounts_dir, start_from_now)
    run_until_signal(lambda stop: serve(config, stop, on_attempt, start))
