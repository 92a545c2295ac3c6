"""`check`: the configuration, then the store, then each token, each finding as soon as known."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from bridge.cli.options import config_options

if TYPE_CHECKING:
    from bridge.config import Source
    from bridge.store.kafka import Finding

_LABEL_WIDTH = 8
_COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


@click.command()
@config_options
@click.option("--offline", is_flag=True, help="Check the file alone, without its secrets.")
def check(source: Source, offline: bool) -> None:
    """Check the configuration, the store and each token.

    Changes nothing, and can run beside a gateway.
    """
    import asyncio

    config = source.load(secrets=not offline)
    feeds = len(config.feeds)
    _say("ok", f"{source.path or 'the configuration'} is valid: {feeds} feed{'s' * (feeds != 1)}")
    for caution in config.cautions():
        _say("warning", caution)
    if offline:
        return

    from bridge.cli.checkup import examine

    errors = 0

    def tell(finding: Finding) -> None:
        nonlocal errors
        _say(finding.level, finding.message)
        errors += finding.level == "error"

    asyncio.run(examine(config, tell))
    if errors:
        raise click.ClickException(f"{errors} check{'s' * (errors != 1)} failed")


def _say(level: str, message: str) -> None:
    label = level.ljust(_LABEL_WIDTH)
    indented = message.replace("\n", "\n" + " " * _LABEL_WIDTH)
    click.echo(click.style(label, fg=_COLOURS[level]) + indented)
