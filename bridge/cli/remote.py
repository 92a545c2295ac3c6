"""What the commands that talk to a gateway share. A found token goes only to its own URL."""

import json
import os
import re
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import click

from bridge.cli.client import TOKEN_VARIABLE, Client, Json
from bridge.cli.display import plain

if TYPE_CHECKING:
    from bridge.cli.registration import Registration

POLL_SECONDS = 0.25

_URL = re.compile(r"https?://(\[[0-9A-Fa-f:.]+\]|[\w-]+(\.[\w-]+)*)(:\d{1,5})?(/[\w./~-]*)?", re.A)

_ADVISED_COMMAND = re.compile(
    r"`(threadpage-bridge (?:status|feeds|endpoints|events|dead-letters|accounts|audit)\b[^`]*)`"
)

Command = Callable[..., None]


def when(value: str) -> float:
    from bridge.config.values import parse_duration

    with suppress(ValueError, OverflowError):
        if value.endswith(tuple("smhd")):  # a bare number could be a date or a duration
            return max(0.0, time.time() - parse_duration(value))
        if "-" in value:
            return datetime.fromisoformat(value).timestamp()
    raise click.BadParameter("write how long ago, like 2h, or a time, like 2027-01-31T14:00Z")


yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask for confirmation.")
account_option = click.option("--account", metavar="NAME", help="Only those of this account.")
since_option = click.option(
    "--since", type=when, metavar="TIME", help="Only from then on: 2h, or 2027-01-31T14:00Z."
)


def page_options(command: Command) -> Command:
    limit = click.option(
        "--limit", type=click.IntRange(1, 200), default=20, show_default=True, help="How many."
    )
    return limit(click.option("--cursor", help="Continue after an earlier page.")(command))


@dataclass(frozen=True)
class Remote:
    client: Client
    as_json: bool
    options: Sequence[str]  # with which this command found the gateway

    def command(self, path: str, **body: object) -> None:
        self.report(self.client.command(path, **body))

    def report(self, receipt: Json) -> None:
        """Prints how a command ended, and exits with 1 unless that was well."""
        outcome = receipt["outcome"]
        if warning := receipt.get("warning"):
            click.echo(plain(warning), err=True)
        if not self.print_json(receipt):
            queued = "The command is still queued, and may yet run: see `threadpage-bridge audit`."
            message = outcome["message"] if outcome else queued
            click.echo(self.pasteable(message), err=not (outcome and outcome["ok"]))
        if not (outcome and outcome["ok"]):
            raise click.exceptions.Exit(1)

    def print_json(self, answer: Json) -> bool:
        """Prints the answer if --json was given, and says whether it did."""
        if self.as_json:
            click.echo(json.dumps(answer, indent=2))
        return self.as_json

    def only_endpoint(self) -> str:
        names = [
            task["name"]
            for task in self.client.get("/status", kind="endpoint", limit=20)["tasks"]
            if task["condition"]["state"] != "removed" and not task["name"].startswith("mirror:")
        ]
        if len(names) != 1:
            some = f", such as {plain(', '.join(names))}" if names else ": the gateway has none"
            raise click.UsageError(f"name an endpoint{some}")
        return str(names[0])

    def watch_endpoint(self, name: str) -> Iterator[Json]:
        """Its status again and again, as reported after this call began."""
        began = self.client.get("/status", name=name)["time"]
        while True:
            time.sleep(POLL_SECONDS)
            status = self.client.get("/status", kind="endpoint", name=name)
            if not status["tasks"]:
                raise click.ClickException("the endpoint has left the configuration")
            if status["time"] - (status["tasks"][0]["age_seconds"] or 0) >= began:
                yield status["tasks"][0]

    def pasteable(self, message: str) -> str:
        """A command in the message will find the same gateway as this one did."""
        options = "".join(f" {shlex.quote(each)}" for each in self.options)
        return plain(_ADVISED_COMMAND.sub(lambda match: f"`{match[1]}{options}`", message))


def remote_options(command: Command) -> Command:
    """Adds the options to a command, and hands them to it as one argument, `remote`."""

    @click.option(
        "-c",
        "--config",
        "path",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Ask the gateway that runs this file. Default: the one you run on this machine.",
    )
    @click.option(
        "--url", metavar="URL", help=f"Ask the gateway at this URL, with {TOKEN_VARIABLE}."
    )
    @click.option("--json", "as_json", is_flag=True, help="Print JSON.")
    @wraps(command)
    def with_remote(path: Path | None, url: str | None, as_json: bool, **others: Any) -> None:
        if url is not None and not _URL.fullmatch(url):
            raise click.BadParameter("write it like http://127.0.0.1:8080", param_hint="--url")
        options = [*(("-c", str(path)) if path else ()), *(("--url", url) if url else ())]
        command(remote=Remote(_locate(path, url and url.rstrip("/")), as_json, options), **others)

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
        from bridge.config.projects import Project

        config = Source(path).load_admin()
        tokens = [config.admin_token.get_secret_value()] if config.admin_token else []
        file = Project.of_file(path).identity
        running = (each.url for each in registrations if each.config == file)
        url = url or next(running, local_url(*config.listen))
    url = url or _only_gateway(registrations)
    tokens += [each.token for each in registrations if each.url == url]
    if given := os.environ.get(TOKEN_VARIABLE, "").strip():
        if not re.fullmatch("[!-~]+", given):
            raise click.UsageError(f"{TOKEN_VARIABLE} must hold the token alone, in ASCII")
        tokens = [given]  # alone, or a revoked operator would act unawares as the admin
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
    if os.environ.get("THREADPAGE_TOKEN", "").strip():
        registrations = _of_this_project(registrations)
    if len({each.config if _runs_a_file(each) else each.url for each in registrations}) > 1:
        raise click.UsageError(f"several gateways are running. Choose one:{_listed(registrations)}")
    return registrations[0].url


def _of_this_project(registrations: list["Registration"]) -> list["Registration"]:
    """A gateway that was started with flags and another token is another project's."""
    from bridge.config import Source

    identity = Source().project.identity
    ours = [each for each in registrations if each.config == identity]
    ours = ours or [each for each in registrations if _runs_a_file(each) or not each.config]
    if not ours:
        raise click.ClickException(
            "no gateway runs with this THREADPAGE_TOKEN. Start it, or choose another:"
            + _listed(registrations)
        )
    return ours


def _runs_a_file(registration: "Registration") -> bool:
    return Path(registration.config or "").is_absolute()


def _listed(registrations: list["Registration"]) -> str:
    return "".join(f"\n  --url {each.url}  {plain(each.about)}" for each in registrations)
