"""A gateway with its HTTP server, as `run` and `demo` start it."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack

import click
import structlog

from bridge.cli.process import on_terminal
from bridge.cli.registration import Registration, local_url, registered
from bridge.concurrency import race
from bridge.config import Config, Source
from bridge.config.watch import Watch
from bridge.delivery import Attempt
from bridge.runtime import Gateway
from bridge.runtime.reload import keep_reloading
from bridge.web import listening, new_token

log = structlog.get_logger()


async def serve(
    config: Config,
    stop: asyncio.Event,
    on_attempt: Callable[[Attempt], None] | None,
    source: Source | None = None,
) -> None:
    gateway, token = Gateway(config, on_attempt=on_attempt), new_token()
    async with listening(gateway, config, token) as url, AsyncExitStack() as stack:
        log.info("listening", url=str(url))
        local = local_url(config.listen.host, url.port or 0)
        file = str(source.path.resolve()) if source and source.path else None
        try:
            stack.enter_context(registered(Registration(local, file, token)))
        except OSError as error:
            log.warning("commands will need admin_token, and -c or --url", error=str(error))
        if on_terminal():  # anything else may be a log
            fragment = "" if config.admin_token else f"#token={token}"
            click.echo(f"Console: {local}/{fragment}", err=True)
        runners = [gateway.run(stop, replica=f"{socket.gethostname()}:{url.port}")]
        if source and source.path:
            runners.append(keep_reloading(gateway, Watch(source, source.path)))
        await race(*runners)
    log.info("stopped")
