"""What every long-running command does as a process: its event loop, its signals and its log."""

import asyncio
import atexit
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cache
from typing import TextIO, TypeVar, cast

import structlog

from bridge.cli.log_stream import LogStream
from bridge.cli.memory import keep_small

T = TypeVar("T")


def run_until_signal(main: Callable[[asyncio.Event], Awaitable[T]]) -> T:
    """Run `main` to its end. Its argument is set on SIGTERM and on Ctrl-C."""

    async def with_signals() -> T:
        stop = asyncio.Event()
        loop = asyncio.get_running_loop()
        keep_small(loop)
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: loop.call_soon_threadsafe(stop.set))
        try:
            return await main(stop)
        finally:
            _log_stream().drain()

    if sys.platform == "win32":
        return asyncio.run(with_signals())
    import resource

    import uvloop

    # Each feed and each waiting reader holds a socket, and the usual soft limit is 1,024.
    with suppress(ValueError, OSError):
        most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most if most > 0 else 65_536, most))
    # Half of these do DNS lookups. With libuv's four, two slow names would stall all others.
    os.environ.setdefault("UV_THREADPOOL_SIZE", "64")
    return uvloop.run(with_signals())


def on_terminal() -> bool:
    return bool(sys.stderr) and sys.stderr.isatty()


def say(text: str) -> None:
    """A line for the person at the terminal, in order with the log."""
    _log_stream().write(f"{text}\n")


@cache
def _log_stream() -> LogStream:
    stream = LogStream()
    atexit.register(stream.drain)
    return stream


def configure_logging() -> None:
    """To standard error: readable lines on a terminal, and JSON lines anywhere else."""
    renderer: structlog.typing.Processor
    if on_terminal():
        stamp = structlog.processors.TimeStamper("%H:%M:%S", utc=False)
        renderer = structlog.dev.ConsoleRenderer(
            sort_keys=False, pad_level=False, exception_formatter=structlog.dev.plain_traceback
        )
    else:
        stamp = structlog.processors.TimeStamper("iso")
        renderer = structlog.processors.JSONRenderer()
    common: list[structlog.typing.Processor] = [
        structlog.processors.add_log_level,
        stamp,
        structlog.processors.format_exc_info,  # without local variables, which may hold secrets
    ]
    structlog.configure(
        processors=[*common, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=structlog.WriteLoggerFactory(cast(TextIO, _log_stream())),
    )
    libraries = logging.StreamHandler(_log_stream())
    libraries.setFormatter(structlog.stdlib.ProcessorFormatter(renderer, foreign_pre_chain=common))
    logging.basicConfig(level=logging.WARNING, handlers=[libraries], force=True)
