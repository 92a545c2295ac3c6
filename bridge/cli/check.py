"""`check`: the configuration, then the store, then each token, each finding as soon as known."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from bridge.cli.options import config_options, overlooked_file

if TYPE_CHECKING:
    from bridge.config import Source

_LABEL_WIDTH = 8
_COLOURS = {"ok": "green", "warning": "yellow", "error": "red", "skipped": None}


@click.command()
@config_options
@click.option("--offline", is_flag=True, help="Check the file alone, without its secrets.")
@click.option("--account", metavar="NAME", help="Check one account. Its faults fail the check.")
def check(source: Source, offline: bool, account: str | None) -> None:
    """Check the configuration, the store, the route of each call, and each token.

    Changes nothing, and can run beside a gateway.
    """
    from bridge.cli.checkup import Checkup
    from bridge.config.accounts_dir import AccountsDir

    main = source.load_main(secrets=not offline)
    feeds = len(main.feeds)
    what = f"{source.path} is" if source.path else "no file was named; the flags are"
    counted = f": {feeds} feed{'s' * (feeds != 1)}" if feeds else ""
    _say("ok", f"{what} valid{counted}")
    if warning := overlooked_file(source):
        _say("warning", warning)
    checkup = Checkup(AccountsDir(main, secrets=not offline), account, _say)
    if offline:
        checkup.examine_files()
        _say("skipped", "secrets, the store, routes and tokens, because of --offline")
    else:
        import asyncio

        from bridge.cli.default_store import locate

        source, config, notice = locate(source, checkup.accounts_dir.config)
        if notice:
            _say("warning", notice)
        asyncio.run(checkup.examine_all(source, main.stored_in(config.data_dir)))
    if errors := checkup.errors:
        raise click.ClickException(f"{errors} check{'s' * (errors != 1)} failed")


def _say(level: str, message: str) -> None:
    label = level.ljust(_LABEL_WIDTH)
    indented = message.replace("\n", "\n" + " " * _LABEL_WIDTH)
    click.echo(click.style(label, fg=_COLOURS[level]) + indented)
