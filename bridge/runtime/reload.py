"""Puts a changed configuration in force. While the one on disk is invalid, the last good one is."""

import asyncio
import time
from collections.abc import Awaitable, Callable

import structlog

from bridge.backoff import Backoff
from bridge.concurrency import race
from bridge.config import Config, ConfigError
from bridge.config.accounts_dir import AccountsDir
from bridge.config.roster import Traces
from bridge.config.watch import Watch
from bridge.runtime.gateway import Gateway
from bridge.store.seam import StoreError

POLL_SECONDS = 1.0
ASK_STORE_AGAIN = Backoff(first=2.0, longest=60.0)

log = structlog.get_logger()


class Reloader:
    def __init__(
        self,
        gateway: Gateway,
        watch: Watch,
        accounts_dir: AccountsDir,
        read_traces: Callable[[Config], Awaitable[Traces]],
    ) -> None:
        self._gateway = gateway
        self._watch = watch
        self._accounts_dir = accounts_dir
        self._read_traces = read_traces
        self._refusal: str | None = None
        self._stored: Traces | None = None  # read, and not yet handed on

    async def run(self) -> None:
        await race(self._follow_files(), self._follow_store())

    async def _follow_files(self) -> None:
        gateway, accounts_dir = self._gateway, self._accounts_dir
        while True:
            await asyncio.sleep(POLL_SECONDS)
            main = await self._changed_main_file()
            stored, self._stored = self._stored, None
            await asyncio.to_thread(accounts_dir.update, main, stored)
            before, config = gateway.config, accounts_dir.config
            if config is not before and config != before:
                if config.listen != before.listen:
                    log.warning("listen changes only with a restart")
                log_news(before, config)
                gateway.configure(config)
                gateway.metrics.config_reloads.inc()
                log.info("configuration reloaded")

    async def _changed_main_file(self) -> Config | None:
        try:
            main = await asyncio.to_thread(self._watch.poll)
            running = self._gateway.config
            if main and _identity(main) != _identity(running):
                raise ConfigError("another name, data_dir or kind of store needs a restart")
            if main and main.accounts_dir and not running.accounts_dir:
                self._stored = await self._read_traces(running)
        except (ConfigError, StoreError) as error:
            self._watch.forget()
            self._gateway.metrics.config_refused.set(1)
            if self._refusal != str(error):
                self._refusal = text = str(error)
                log.error("configuration refused: the last good one stays in force", error=text)
            return None
        if main:
            self._gateway.metrics.config_refused.set(0)
            self._refusal = None
        return main

    async def _follow_store(self) -> None:
        """A token is free again once its account has replaced it, or has been erased.

        Reading the state is costly, so that is done only while a file waits for a token.
        """
        refused, asked, due = None, 0, 0.0
        while True:
            await asyncio.sleep(POLL_SECONDS)
            config = self._gateway.config
            if config.refused != refused:
                refused, asked, due = config.refused, 0, 0.0
            if self._accounts_dir.has_conflicts and time.monotonic() >= due:
                try:
                    self._stored = await self._read_traces(config)
                except StoreError as error:
                    log.warning("cannot read the accounts' stored tokens", error=str(error))
                asked += 1
                due = time.monotonic() + ASK_STORE_AGAIN.after(asked)


def log_news(before: Config | None, config: Config) -> None:
    """Logs each warning and each refused customer once, when it appears."""
    cautions = list(config.cautions())
    warned = set(before.cautions()) if before and cautions else set()
    for caution in cautions:
        if caution not in warned:
            log.warning(caution)
    for name, customer in config.customers.items():
        if not before or before.customers.get(name) is not customer:
            for caution in customer.cautions():
                log.warning(caution, account=name)
    for name, problem in config.refused.items():
        if not before or before.refused.get(name) != problem:
            then = "its last good version runs" if name in config.customers else "it is stopped"
            log.warning(f"a customer's file is refused: {then}", account=name, error=problem)
    if config.folder_fault and (not before or before.folder_fault != config.folder_fault):
        log.error(config.folder_fault)


def _identity(config: Config) -> object:
    """Changing this starts every task anew elsewhere, which no slip of an edit should do."""
    return config.name, None if config.kafka else config.data_dir
