"""The options that say where the configuration comes from, the same for every command."""

from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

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
    click.option("--api-url", metavar="URL", help="ThreadPage's API; not with a file."),
    click.option(
        "--data-dir",
        type=click.Path(path_type=Path),
        metavar="FOLDER",
        help="The embedded store's folder. Default: your data folder.",
    ),
    click.option(
        "--listen",
        metavar="HOST:PORT",
        help="Where health and metrics are served. Default: 127.0.0.1:8080.",
    ),
)


def config_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options to a command, and hands them to it as one argument, `source`."""

    @wraps(command)
    def with_source(
        *args: Any,
        path: Path | None,
        kafka: str | None,
        events: tuple[str, ...],
        api_url: str | None,
        data_dir: Path | None,
        listen: str | None,
        **others: Any,
    ) -> None:
        from bridge.config import Source

        if path and events:
            raise click.UsageError("--events does not go with -c; set event_types in the file")
        if path and api_url is not None:
            raise click.UsageError("--api-url does not go with -c; set api_url in the file")
        source = Source(
            path,
            kafka=kafka,
            events=",".join(events) if events else None,
            api_url=api_url,
            data_dir=data_dir,
            listen=listen,
        )
        command(*args, source=source, **others)

    decorated: Callable[..., None] = with_source
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated
