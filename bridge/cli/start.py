"""What `run` settles with its store before the first feed is read."""

import asyncio
from dataclasses import dataclass, replace

import structlog

from bridge.cli.banner import introduce
from bridge.cli.left_behind import has_embedded_place, is_new_to, moving_advice
from bridge.cli.stored import Stored, read_stored, read_traces
from bridge.config import Config, ConfigError, Source
from bridge.config.accounts_dir import AccountsDir
from bridge.config.forward import choose_names
from bridge.config.watch import Watch
from bridge.runtime.gateway import WAIT_FOR_STORE, Gateway
from bridge.runtime.reload import Reloader, log_news
from bridge.store.seam import Refused, StoreError

log = structlog.get_logger()


@dataclass
class Start:
    source: Source
    main: Config  # without its customers
    accounts_dir: AccountsDir
    from_now: bool = False  # on Kafka, whatever the embedded store holds

    async def settle(self, gateway: Gateway) -> None:
        """Raises `ConfigError` rather than let a file's feeds skip events unasked."""
        source, main, config = self.source, self.main, gateway.config
        moves = not self.from_now and await has_embedded_place(config)
        needs_store = moves or source.forward_to or config.accounts_dir
        stored = await _wait_for_stored(config) if needs_store else Stored({}, {})
        if moves and is_new_to(stored, config):
            self._leave_embedded_store(config)
        if source.forward_to:
            names = choose_names(source.forward_to, stored.endpoints)
            main = replace(source, forward_names=names).load_main()
        await asyncio.to_thread(self.accounts_dir.start, main, stored.traces)
        gateway.configure(self.accounts_dir.config)
        introduce(source, gateway.config)
        log_news(None, gateway.config)

    async def follow(self, gateway: Gateway) -> None:
        """Keeps the gateway in step with its files, until cancelled."""
        if path := self.source.path:
            await Reloader(gateway, Watch(self.source, path), self.accounts_dir, read_traces).run()
        await asyncio.Future()

    def _leave_embedded_store(self, config: Config) -> None:
        if self.source.path:
            raise ConfigError(moving_advice(self.source, config))
        log.warning(
            "starting from now on Kafka. The embedded store keeps its own place, and goes on from "
            "it when you run without --kafka",
            store=str(config.data_dir),
        )


async def _wait_for_stored(config: Config) -> Stored:
    failures = 0
    while True:
        try:
            return await read_stored(config)
        except Refused:
            raise
        except StoreError as error:
            failures += 1
            log.warning("waiting for the store", error=str(error))
            await asyncio.sleep(WAIT_FOR_STORE.after(failures))
