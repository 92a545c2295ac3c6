"""Keeps a long-running process as small as what it holds, at little cost to a busy one."""

import asyncio
import ctypes
import gc
import platform
import sys

SWEEP_SECONDS = 30.0
TRIM_SECONDS = 1.0

_GROWTH_TO_SWEEP = 1.05
_FAULTS_TO_TRIM = 1_000
_TRIMS_AFTER_GROWTH = 3
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_small(loop: asyncio.AbstractEventLoop) -> None:
    gc.freeze()  # what was imported stays, so no collection need look at it again
    gc.set_threshold(20_000)  # records come by the thousand, and form no cycles
    loop.call_later(SWEEP_SECONDS, _keep_sweeping, loop, 0)
    if platform.libc_ver()[0] == "glibc":
        # A batch is copied several times, and fresh pages for each cost more than the work.
        glibc = ctypes.CDLL(None)
        glibc.mallopt(_M_MMAP_THRESHOLD, 4 * 2**20)
        glibc.mallopt(_M_TRIM_THRESHOLD, 32 * 2**20)
        _keep_trimming(loop, glibc, 0, 0)


def _keep_sweeping(loop: asyncio.AbstractEventLoop, fewest_blocks: int) -> None:
    """A closed shard is a large cycle of old objects, which Python would leave for hours.

    Among thousands of tasks a sweep is a long pause, so it waits until the objects have multiplied.
    """
    blocks = sys.getallocatedblocks()
    if fewest_blocks and blocks > fewest_blocks * _GROWTH_TO_SWEEP:
        gc.collect()
        fewest_blocks = blocks = sys.getallocatedblocks()
    loop.call_later(SWEEP_SECONDS, _keep_sweeping, loop, min(blocks, fewest_blocks or blocks))


def _keep_trimming(
    loop: asyncio.AbstractEventLoop, glibc: ctypes.CDLL, faults: int, due: int
) -> None:
    """Give free memory back for a while after the process has taken more, as page faults show."""
    import resource  # which Windows lacks

    now = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    if now - faults > _FAULTS_TO_TRIM:
        faults, due = now, _TRIMS_AFTER_GROWTH
    if due:
        glibc.malloc_trim(0)
    loop.call_later(TRIM_SECONDS, _keep_trimming, loop, glibc, faults, max(0, due - 1))
