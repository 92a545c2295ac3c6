"""A gateway with its HTTP server, as `run` and `demo` start it."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from urllib.parse import urlsplit

import structlog

from bridge.cli.process import on_terminal, say
from bridge.cli.registration import Registration, local_url, registered
from bridge.cli.start import Start
from bridge.concurrency import race
from bridge.config import Config, Source
from bridge.config.forward import whole_url
from bridge.delivery import Attempt
from bridge.runtime import Gateway
from bridge.web import listening, new_token

log = structlog.get_logger()


async def serve(
    config: Config,
    stop: asyncio.Event,
    on_attempt: Callable[[Attempt], None] | None,
    start: Start | None = None,
) -> None:
    """With no `start`, the configuration is run as it is, and never changes."""
    gateway, token = Gateway(config, on_attempt=on_attempt), new_token()
    async with listening(gateway, config, token) as url, AsyncExitStack() as stack:
        log.info("listening", url=str(url))
        local = local_url(config.listen.host, url.port or 0)
        project = start.source.project.identity if start else None
        try:
            about = _about(start.source) if start else ""
            stack.enter_context(registered(Registration(local, project, token, about)))
        except OSError as error:
            log.warning("commands will need admin_token, and -c or --url", error=str(error))
        if start:  # the store may be away, so health is served meanwhile
            await race(start.settle(gateway), stop.wait())
        if on_terminal():  # anything else may be a log
            fragment = "" if config.admin_token else f"#token={token}"
            say(f"Console: {local}/{fragment}")
        runners = [gateway.run(stop, replica=f"{socket.gethostname()}:{url.port}")]
        await race(*runners, *([start.follow(gateway)] if start else []))
    log.info("stopped")


def _about(source: Source) -> str:
    if source.path:
        return source.project.identity
    servers = [urlsplit(whole_url(typed)).netloc for typed in source.forward_to]
    return ", forwarding to ".join([f"started in {Path.cwd()}", *servers[:1]])
