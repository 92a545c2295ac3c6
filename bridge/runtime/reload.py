"""Puts a changed configuration in force. While the one on disk is invalid, the last good one is."""

import asyncio
from itertools import filterfalse

import structlog

from bridge.config import Config, ConfigError
from bridge.config.watch import Watch
from bridge.runtime.gateway import Gateway

POLL_SECONDS = 1.0

log = structlog.get_logger()


async def keep_reloading(gateway: Gateway, watch: Watch) -> None:
    metrics, refusal = gateway.metrics, None
    while True:
        await asyncio.sleep(POLL_SECONDS)
        try:
            config = await asyncio.to_thread(watch.poll)
            if config and _identity(config) != _identity(gateway.config):
                raise ConfigError("another name, data_dir or kind of store needs a restart")
        except ConfigError as error:
            metrics.config_refused.set(1)
            if refusal != str(error):
                refusal = str(error)
                log.error("configuration refused: the last good one stays in force", error=refusal)
            continue
        if config:
            metrics.config_refused.set(0)
            refusal = None
            if config != gateway.config:
                if config.listen != gateway.config.listen:
                    log.warning("listen changes only with a restart")
                warned = set(gateway.config.cautions())
                for caution in filterfalse(warned.__contains__, config.cautions()):
                    log.warning(caution)
                gateway.configure(config)
                metrics.config_reloads.inc()
                log.info("configuration reloaded")


def _identity(config: Config) -> object:
    """Changing this starts every task anew elsewhere, which no slip of an edit should do."""
    return config.name, None if config.kafka else config.data_dir
