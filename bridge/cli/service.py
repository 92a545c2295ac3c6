"""A gateway with its HTTP server, as `run` and `demo` start it."""

import asyncio

import structlog

from bridge.config import Config
from bridge.runtime import Gateway
from bridge.web import listening

log = structlog.get_logger()


async def serve(config: Config, stop: asyncio.Event) -> None:
    for caution in config.cautions():
        log.warning(caution)
    gateway = Gateway(config)
    async with listening(gateway, config) as url:
        log.info("listening", url=str(url))
        await gateway.run(stop)
    log.info("stopped")
