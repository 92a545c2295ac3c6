"""A replica's place in the campaign. Its file, log and proxies outlast the processes in it."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from dev.chaos.cast import NAME, Edition
from dev.chaos.waiting import eventually
from dev.proxy import Proxy
from dev.stage import Gateway, fetch, write_settings

STOP_SECONDS = 60


class Replica:
    """Reaches each broker through a proxy of its own, so that it alone can be cut off."""

    def __init__(
        self, file: Path, proxies: Sequence[Proxy], tasks: Callable[[Edition], Mapping[str, object]]
    ) -> None:
        self.name = file.stem
        self.proxies = proxies
        self.turn = asyncio.Lock()  # held by the fault that it suffers
        self.mishaps: list[str] = []  # what its processes did unasked
        self._file = file
        self._tasks = tasks
        self.configure("usual")
        self.process = self._launch(0)

    def configure(self, edition: Edition) -> None:
        kafka = {"bootstrap_servers": [proxy.bootstrap for proxy in self.proxies]}
        write_settings(self._file, {"name": NAME, "kafka": kafka, **self._tasks(edition)})

    async def start(self, *, as_new: bool) -> None:
        """On a new port it is a stranger to the group, as a new pod is."""
        self.process = self._launch(0 if as_new else self.process.port)
        await eventually(self._has_started)

    async def stop(self) -> None:
        os.kill(self.process.pid, signal.SIGTERM)
        try:
            if status := await asyncio.to_thread(self.process.wait, STOP_SECONDS):
                self.mishaps.append(f"{self.name} answered SIGTERM with exit status {status}")
        except subprocess.TimeoutExpired:
            self.mishaps.append(f"{self.name} still ran {STOP_SECONDS} s after SIGTERM")
            self.process.kill()

    async def revive(self) -> None:
        """A process that ended by itself is damage, but the campaign goes on."""
        if (status := self.process.status()) is not None:
            self.mishaps.append(f"{self.name} ended by itself with exit status {status}")
            await self.start(as_new=False)

    def _launch(self, port: int) -> Gateway:
        return Gateway(["bridge", "run", "-c", self._file], self._file.with_suffix(".log"), port)

    def _has_started(self) -> bool:
        return self.process.status() is not None or bool(fetch(f"{self.process.url}/healthz"))
