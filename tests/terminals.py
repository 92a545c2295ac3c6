"""Runs the shell blocks of a guide, each as in a terminal of its own."""

import asyncio
import os
import re
import signal
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from dev.kafka import free_ports
from tests.harness import until

ROOT = Path(__file__).parents[1]


class Terminals:
    """Blocks are numbered from 1. The guide's ports are replaced by free ones."""

    def __init__(self, page, folder, ports):
        guide = (ROOT / page).read_text()
        for port, free in zip(ports, free_ports(len(ports)), strict=True):
            guide = re.sub(rf"\b{port}\b", str(free), guide)
        self.blocks = re.findall(r"```sh\n(.*?)```", guide, re.DOTALL)
        self.shells = []
        self._folder = folder
        (programs := folder / "bin").mkdir()
        for name, arguments in ("threadpage-bridge", "-m bridge"), ("python3", ""):
            (programs / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" {arguments} "$@"\n')
            (programs / name).chmod(0o755)
        own = dict.fromkeys(("HOME", "XDG_DATA_HOME", "TMPDIR"), str(folder))
        path = {"PATH": f"{programs}:{os.environ['PATH']}", "PYTHONPATH": str(ROOT)}
        self._environment = os.environ | own | path

    def shown(self, block):
        return (self._folder / f"{block}.log").read_text()

    async def start(self, block, until_it_prints=""):
        with (self._folder / f"{block}.log").open("w") as log:
            shell = await asyncio.create_subprocess_exec(
                *("bash", "-ec", self.blocks[block - 1]),
                stdout=log,
                stderr=log,
                cwd=self._folder,
                env=self._environment,
                start_new_session=True,
            )
        self.shells.append(shell)
        await until(lambda: until_it_prints in self.shown(block))
        return shell

    async def run(self, block):
        """Its exit code."""
        return await (await self.start(block)).wait()

    async def succeeds(self, block):
        assert await self.run(block) == 0, self.shown(block)


@asynccontextmanager
async def following(page, folder, ports):
    terminals = Terminals(page, folder, ports)
    try:
        yield terminals
    finally:
        for shell in terminals.shells:
            if shell.returncode is None:
                with suppress(ProcessLookupError):
                    os.killpg(shell.pid, signal.SIGKILL)
                await shell.wait()
