"""`check`: the configuration, then the store, then each token, each finding as soon as known."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from bridge.cli.options import config_options, overlooked_file

if TYPE_CHECKING:
    from bridge.config import Source
    from bridge.store.kafka import Finding

_LABEL_WIDTH = 8
_COLOURS = {"ok": "green", "warning": "yellow", "error": "red", "skipped": None}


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
    what = f"{source.path} is" if source.path else "no file was named; the flags are"
    _say("ok", f"{what} valid: {feeds} feed{'s' * (feeds != 1)}")
    for caution in filter(None, (overlooked_file(source), *config.cautions())):
        _say("warning", caution)
    if offline:
        _say("skipped", "secrets, the store and the tokens, because of --offline")
        return

    from bridge.cli.checkup import examine
    from bridge.cli.default_store import locate

    source, config, notice = locate(source, config)
    if notice:
        _say("warning", notice)
    errors = 0

    def tell(finding: Finding) -> None:
        nonlocal errors
        _say(finding.level, finding.message)
        errors += finding.level == "error"

    asyncio.run(examine(source, config, tell))
    if errors:
        raise click.ClickException(f"{errors} check{'s' * (errors != 1)} failed")


def _say(level: str, message: str) -> None:
    label = level.ljust(_LABEL_WIDTH)
    indented = message.replace("\n", "\n" + " " * _LABEL_WIDTH)
    click.echo(click.style(label, fg=_COLOURS[level]) + indented)
