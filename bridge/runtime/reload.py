"""Puts a changed configuration in force. While the one on disk is invalid, the last good one is."""

import asyncio

import structlog

from bridge.config import ConfigError
from bridge.config.watch import Watch
from bridge.runtime.gateway import Gateway

POLL_SECONDS = 1.0

log = structlog.get_logger()


async def keep_reloading(gateway: Gateway, watch: Watch) -> None:
    metrics = gateway.metrics
    while True:
        await asyncio.sleep(POLL_SECONDS)
        try:
            config = await asyncio.to_thread(watch.poll)
        except ConfigError as error:
            metrics.config_refused.set(1)
            log.error("configuration refused: the last good one stays in force", error=str(error))
            continue
        if config:
            metrics.config_refused.set(0)
            if config != gateway.config:
                if config.listen != gateway.config.listen:
                    log.warning("listen changes only with a restart")
                gateway.configure(config)
                metrics.config_reloads.inc()
                log.info("configuration reloaded")
