"""A gateway with its HTTP server, as `run` and `demo` start it."""

import asyncio
import socket
from collections.abc import Callable

import structlog

from bridge.concurrency import race
from bridge.config import Config, Source
from bridge.config.watch import Watch
from bridge.endpoints import Attempt
from bridge.runtime import Gateway
from bridge.runtime.reload import keep_reloading
from bridge.web import listening

log = structlog.get_logger()


async def serve(
    config: Config,
    stop: asyncio.Event,
    on_attempt: Callable[[Attempt], None] | None,
    source: Source | None = None,
) -> None:
    gateway = Gateway(config, on_attempt=on_attempt)
    async with listening(gateway, config) as url:
        log.info("listening", url=str(url))
        runners = [gateway.run(stop, replica=f"{socket.gethostname()}:{url.port}")]
        if source and source.path:
            runners.append(keep_reloading(gateway, Watch(source, source.path)))
        await race(*runners)
    log.info("stopped")
