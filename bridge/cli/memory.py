"""Keeps a long-running process as small as what it holds, at little cost to a busy one."""

import asyncio
import ctypes
import gc
import platform

SWEEP_SECONDS = 30.0

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_small(loop: asyncio.AbstractEventLoop) -> None:
    gc.freeze()  # what was imported stays, so no collection need look at it again
    gc.set_threshold(20_000)  # records come by the thousand, and form no cycles
    glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
    if glibc:  # a batch is copied several times, and fresh pages for each cost more than the work
        glibc.mallopt(_M_MMAP_THRESHOLD, 4 * 2**20)
        glibc.mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)

    def sweep() -> None:
        """A closed shard is a large cycle of old objects, which Python would leave for hours."""
        gc.collect()
        if glibc:
            glibc.malloc_trim(0)
        loop.call_later(SWEEP_SECONDS, sweep)

    loop.call_later(SWEEP_SECONDS, sweep)
