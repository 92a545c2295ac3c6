"""The simulator on a thread of the benchmark, which so knows when each event was announced."""

import asyncio
import gc
import time
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from random import Random
from threading import Thread
from typing import Any, TypeVar

import uvloop
from aiohttp import web

from bridge.simulator import Account, Simulator
from dev.kafka import free_ports
from dev.receiver import server_context

T = TypeVar("T")


class Upstream(Simulator):
    """Other threads may read its state. They change it through `call` and `run`."""

    loop: asyncio.AbstractEventLoop
    secure_api_url: str

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    def call(self, function: Callable[[], T]) -> T:
        async def called() -> T:
            return function()

        return self.run(called())

    def announce(self, accounts: Iterable[Account], rate: float) -> dict[str, float]:
        """One event for each, at random moments. Gives the time of each announcement, by ID."""
        gc.disable()  # a collection would count as the sender's delay
        try:
            return self.run(self._announce(accounts, rate))
        finally:
            gc.enable()

    async def _announce(self, accounts: Iterable[Account], rate: float) -> dict[str, float]:
        chance, due, times = Random(0), time.monotonic(), {}
        for account in accounts:
            due += chance.expovariate(rate)
            await asyncio.sleep(due - time.monotonic())
            times[account.emit(note_id=f"{account.name}-note-{account.emitted}")[0]] = time.time()
        return times

    async def listen_with_tls(self, certificate: Path) -> None:
        [port], tls = free_ports(1), server_context(certificate)
        await web.TCPSite(self._runner, self.host, port, ssl_context=tls, backlog=8_192).start()
        self.secure_api_url = self.api_url.replace(self.url, f"https://{self.host}:{port}")


@contextmanager
def serving(certificate: Path | None = None) -> Iterator[Upstream]:
    upstream = Upstream(limits=None)
    with closing(uvloop.new_event_loop()) as loop:
        upstream.loop = loop
        thread = Thread(target=loop.run_forever, name="upstream", daemon=True)
        thread.start()
        upstream.run(upstream.__aenter__())
        try:
            if certificate:
                upstream.run(upstream.listen_with_tls(certificate))
            yield upstream
        finally:
            upstream.run(upstream.__aexit__())
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
