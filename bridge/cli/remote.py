"""What the commands that talk to a gateway share. A found token goes only to its own URL."""

import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click

from bridge.cli.client import TOKEN_VARIABLE, Client, Json
from bridge.cli.display import plain, print_json

if TYPE_CHECKING:
    from bridge.cli.registration import Registration

_URL = re.compile(r"https?://(\[[0-9A-Fa-f:.]+\]|[\w-]+(\.[\w-]+)*)(:\d{1,5})?(/[\w./~-]*)?", re.A)

yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")
account_option = click.option("--account", metavar="NAME", help="Only those of this account.")


@dataclass(frozen=True)
class Remote:
    client: Client
    as_json: bool

    def command(self, path: str, **body: object) -> None:
        self.report(self.client.command(path, **body))

    def report(self, receipt: Json) -> None:
        """Prints how a command ended, and exits with 1 unless that was well."""
        outcome = receipt["outcome"]
        if warning := receipt.get("warning"):
            click.echo(plain(warning), err=True)
        if self.as_json:
            print_json(receipt)
        elif outcome:
            click.echo(plain(outcome["message"]), err=not outcome["ok"])
        else:
            message = f"Command {receipt['id']} is still queued, and may yet run. See `status`."
            click.echo(plain(message), err=True)
        if not (outcome and outcome["ok"]):
            raise click.exceptions.Exit(1)


def remote_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options to a command, and hands them to it as one argument, `remote`."""

    @click.option(
        "-c",
        "--config",
        "path",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="The gateway's file. Default: the gateway that you run on this machine.",
    )
    @click.option("--url", metavar="URL", help=f"Any replica. The token is in {TOKEN_VARIABLE}.")
    @click.option("--json", "as_json", is_flag=True, help="Print JSON.")
    @wraps(command)
    def with_remote(path: Path | None, url: str | None, as_json: bool, **others: Any) -> None:
        if url is not None and not _URL.fullmatch(url):
            raise click.BadParameter("write it like http://127.0.0.1:8080", param_hint="--url")
        command(remote=Remote(_locate(path, url and url.rstrip("/")), as_json), **others)

    return with_remote


def segment(text: str) -> str:
    """Text as one part of a path."""
    return quote(text, safe="", errors="replace")


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise click.UsageError(f"{plain(question)} Add --yes to confirm.")
    click.confirm(plain(question), abort=True, err=True)


def _locate(path: Path | None, url: str | None) -> Client:
    from bridge.cli.registration import local_url

    registrations, tokens = _registrations(), []
    if path:
        from bridge.config import Source

        config = Source(path).load_admin()
        tokens = [config.admin_token.get_secret_value()] if config.admin_token else []
        running = (each.url for each in registrations if each.config == str(path.resolve()))
        url = url or next(running, local_url(*config.listen))
    url = url or _only_gateway(registrations)
    tokens += [each.token for each in registrations if each.url == url]
    if given := os.environ.get(TOKEN_VARIABLE, "").strip():
        if not re.fullmatch("[!-~]+", given):
            raise click.UsageError(f"{TOKEN_VARIABLE} must hold the token alone, in ASCII")
        tokens.append(given)
    if not tokens:
        raise click.ClickException(
            f"no gateway of yours runs at {url}, so its admin token is not known. Start it, "
            f"set {TOKEN_VARIABLE}, or name a file that has admin_token with -c."
        )
    return Client(url, tokens)


def _registrations() -> list["Registration"]:
    from bridge.cli.registration import running_gateways

    try:
        return running_gateways()
    except OSError as error:
        click.echo(f"Cannot look for gateways on this machine: {error}", err=True)
        return []


def _only_gateway(registrations: list["Registration"]) -> str:
    """Replicas of one file count as one: any of them answers for all."""
    if not registrations:
        raise click.ClickException(
            "no gateway of yours runs on this machine. Start one, or name one with --url or -c."
        )
    if len({each.config or each.url for each in registrations}) > 1:
        choices = "".join(
            f"\n  --url {each.url}  {plain(each.config or '')}" for each in registrations
        )
        raise click.UsageError(f"several gateways are running. Choose one:{choices}")
    return registrations[0].url
