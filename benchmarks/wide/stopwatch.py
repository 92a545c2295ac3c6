"""Times one operation. Its CPU time is that of the gateway and of the commands that it ran."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Event
from typing import NamedTuple

import click

from dev import stage

PROBE_SECONDS = 0.05


class Timing(NamedTuple):
    operation: str
    size: str
    seconds: float
    cpu: float
    stall: float | None  # None if no gateway took part


def timed(
    operation: str, size: str, act: Callable[[], object], gateway: stage.Gateway | None = None
) -> Timing:
    def cpu_seconds() -> float:
        times = os.times()
        own = gateway.cpu_seconds() if gateway else 0
        return own + times.children_user + times.children_system

    over = Event()
    with ThreadPoolExecutor(1) as prober:
        stall = prober.submit(_longest_stall, gateway, over) if gateway else None
        started, used = time.monotonic(), cpu_seconds()
        try:
            act()
            seconds, cpu = time.monotonic() - started, cpu_seconds() - used
        finally:
            over.set()
    return Timing(operation, size, seconds, cpu, stall.result() if stall else None)


def command(*arguments: str | Path, lines: int | None = None) -> None:
    """Run one of the gateway's commands. It must succeed and, if given, print so many lines."""
    ran = subprocess.run(
        [sys.executable, "-m", "bridge", *arguments],
        capture_output=True,
        timeout=stage.PATIENCE_SECONDS,
    )
    printed = ran.stdout.count(b"\n")
    if ran.returncode or lines not in (None, printed):
        raise click.ClickException(f"{arguments[0]} printed {printed} lines: {ran.stderr.decode()}")


def _longest_stall(gateway: stage.Gateway, over: Event) -> float:
    longest = 0.0
    while not over.is_set():
        asked = time.monotonic()
        with suppress(OSError):  # it does not listen yet
            stage.fetch(f"{gateway.url}/healthz")
            longest = max(longest, time.monotonic() - asked)
        over.wait(PROBE_SECONDS)
    return longest
