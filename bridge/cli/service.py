"""A gateway with its HTTP server, as `run` and `demo` start it."""

import asyncio
from collections.abc import Callable

import structlog

from bridge.config import Config
from bridge.endpoints import Attempt
from bridge.runtime import Gateway
from bridge.web import listening

log = structlog.get_logger()


async def serve(
    config: Config, stop: asyncio.Event, on_attempt: Callable[[Attempt], None] | None
) -> None:
    for caution in config.cautions():
        log.warning(caution)
    gateway = Gateway(config, on_attempt=on_attempt)
    async with listening(gateway, config) as url:
        log.info("listening", url=str(url))
        await gateway.run(stop)
    log.info("stopped")
