"""Times one operation. Its CPU time is that of the gateway and of the commands that it ran."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import NamedTuple

import click

from benchmarks.bench import Bench, environment_of, run_gateway
from dev import stage

PROBE_SECONDS = 0.05


class Timing(NamedTuple):
    operation: str
    seconds: float
    cpu: float
    stall: float  # this and the next are 0 if no gateway took part
    mib: float  # the most that the gateway has held so far


@dataclass(frozen=True)
class Stopwatch:
    bench: Bench
    system: str

    def gateway(
        self, folder: Path, settings: Mapping[str, object]
    ) -> AbstractContextManager[stage.Gateway]:
        return run_gateway(self.system, folder, settings)

    def command(self, *arguments: str | Path, lines: int | None = None) -> None:
        """Run one of the gateway's commands. It must succeed and, if given, print so many lines."""
        ran = subprocess.run(
            [sys.executable, "-m", "bridge", *arguments],
            env=os.environ | environment_of(self.system),
            capture_output=True,
            timeout=stage.PATIENCE_SECONDS,
        )
        printed = ran.stdout.count(b"\n")
        if ran.returncode or lines not in (None, printed):
            said = ran.stderr.decode()
            raise click.ClickException(f"{arguments[0]} printed {printed} lines: {said}")

    def time(
        self, operation: str, act: Callable[[], object], gateway: stage.Gateway | None = None
    ) -> Timing:
        def cpu_seconds() -> float:
            times = os.times()
            own = gateway.cpu_seconds() if gateway else 0
            return own + times.children_user + times.children_system

        over, name = Event(), re.sub(r"\W+", "-", operation)
        profiled = self.bench.profiled(self.system, gateway.pid, name) if gateway else nullcontext()
        with ThreadPoolExecutor(1) as prober, profiled:
            stall = prober.submit(_longest_stall, gateway, over) if gateway else None
            started, used = time.monotonic(), cpu_seconds()
            try:
                act()
                seconds, cpu = time.monotonic() - started, cpu_seconds() - used
            finally:
                over.set()
        mib = stage.peak_mib(gateway.pid) if gateway else 0
        cpu = max(cpu, 0.01)  # one tick of its clock
        return Timing(operation, seconds, cpu, stall.result() if stall else 0, mib)


def _longest_stall(gateway: stage.Gateway, over: Event) -> float:
    longest = 0.0
    while not over.is_set():
        asked = time.monotonic()
        with suppress(OSError):  # it does not listen yet
            stage.fetch(f"{gateway.url}/healthz")
            longest = max(longest, time.monotonic() - asked)
        over.wait(PROBE_SECONDS)
    return longest
