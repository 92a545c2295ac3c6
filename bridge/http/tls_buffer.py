"""Gives the pages of a TLS connection's read buffer back to the system.

uvloop allocates 256 KiB for each connection, and most answers touch one page of it. But the
allocator hands out memory that was used before and is still resident, so thousands of waiting polls
would pin a gigabyte. The buffer holds nothing between two reads.
"""

import asyncio
import ctypes
import mmap
import sys

_libc = ctypes.CDLL(None) if sys.platform == "linux" else None


def release_read_buffer(transport: asyncio.Transport) -> None:
    if not (_libc and (tls := transport.get_extra_info("uvloop.sslproto"))):
        return
    buffer = tls.get_buffer(0)
    start = ctypes.addressof(ctypes.c_char.from_buffer(buffer))
    head = -start % mmap.PAGESIZE  # only whole pages, since others may share the first and last
    size = max(0, len(buffer) - head) // mmap.PAGESIZE * mmap.PAGESIZE
    _libc.madvise(ctypes.c_void_p(start + head), ctypes.c_size_t(size), mmap.MADV_DONTNEED)
