"""Options that mean the same in every command, such as where the configuration comes from."""

import math
import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from bridge.config import Source

_OPTIONS = (
    click.option(
        "-c",
        "--config",
        "path",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="The configuration file. Without one: a single feed, from THREADPAGE_TOKEN and, "
        "if it is set, THREADPAGE_FEED_ID.",
    ),
    click.option(
        "--kafka",
        metavar="HOST:PORT",
        help="Kafka's brokers, comma-separated. Default: the embedded store.",
    ),
    click.option(
        "--events",
        metavar="TYPES",
        multiple=True,
        help="The event types, comma-separated; not with a file. "
        "Default: note.created, note.updated, note.trashed.",
    ),
    click.option(
        "--forward-to",
        metavar="URL",
        multiple=True,
        help="Deliver signed webhooks here, such as localhost:3000/hooks, or 3000 for that port "
        "on this machine. Repeatable; not with a file.",
    ),
    click.option(
        "--with-content",
        is_flag=True,
        help="Read each note, and forward its text too, as bridge.content.* events; "
        "not with a file.",
    ),
    click.option("--api-url", metavar="URL", help="ThreadPage's API; not with a file."),
    click.option(
        "--data-dir",
        type=click.Path(path_type=Path),
        metavar="FOLDER",
        help="The folder of the embedded store and of --forward-to's secret. "
        "Default: a folder for this file or token, in your data folder.",
    ),
    click.option(
        "--listen",
        metavar="HOST:PORT",
        help="Where the console, health and metrics are served. Default: 127.0.0.1:8080.",
    ),
)


class Between(click.FloatRange):
    """A range that, unlike click's, has no room for NaN or infinity."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


def overlooked_file(source: "Source") -> str | None:
    """A warning for those who expect a file in the current folder to be read unasked."""
    for name in () if source.path else ("bridge.yaml", "bridge.yml"):
        if os.path.lexists(name):
            return f"{name} in this folder was not read; to use it, add -c {name}"
    return None


def config_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options to a command, and hands them to it as one argument, `source`."""

    @wraps(command)
    def with_source(
        *args: Any,
        path: Path | None,
        kafka: str | None,
        events: tuple[str, ...],
        forward_to: tuple[str, ...],
        with_content: bool,
        api_url: str | None,
        data_dir: Path | None,
        listen: str | None,
        **others: Any,
    ) -> None:
        from bridge.config import Source

        if path and events:
            raise click.UsageError("--events does not go with -c; set event_types in the file")
        if path and forward_to:
            raise click.UsageError("--forward-to does not go with -c; add endpoints to the file")
        if path and with_content:
            raise click.UsageError(
                "--with-content does not go with -c; set mirror_notes in the file"
            )
        if path and api_url is not None:
            raise click.UsageError("--api-url does not go with -c; set api_url in the file")
        source = Source(
            path,
            kafka=kafka,
            events=",".join(events) if events else None,
            api_url=api_url,
            data_dir=data_dir,
            listen=listen,
            forward_to=forward_to,
            with_content=with_content,
        )
        command(*args, source=source, **others)

    decorated: Callable[..., None] = with_source
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
