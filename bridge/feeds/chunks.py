"""A chunk of a repeat window, as it is stored: a line with its time, then its IDs, a line each.

In a compressed chunk, the first line also has the number of IDs, and the rest is a zlib stream.
"""

import zlib
from collections.abc import Sequence

import msgspec


class Chunk(msgspec.Struct, frozen=True, gc=False):
    number: int
    time: int  # of its newest ID, rounded up
    size: int
    stored: bytes

    @classmethod
    def of(cls, number: int, time: int, size: int, lines: Sequence[bytes]) -> "Chunk":
        return cls(number, time, size, b"\n".join([b"%d" % time, *lines]))

    @classmethod
    def read(cls, number: int, stored: bytes) -> "Chunk":
        time, _, size = stored[: stored.index(b"\n")].partition(b" ")
        return cls(number, int(time), int(size or stored.count(b"\n")), stored)

    def compressed(self) -> "Chunk":
        """Random IDs repeat no strings, so only their letters are coded. UUIDs shrink by half."""
        coder = zlib.compressobj(1, wbits=9, memLevel=7, strategy=zlib.Z_HUFFMAN_ONLY)
        stored = b"%d %d\n%b%b" % (
            self.time,
            self.size,
            coder.compress(self.lines()),
            coder.flush(),
        )
        return Chunk(self.number, self.time, self.size, stored)

    def lines(self) -> bytes:
        head, _, lines = self.stored.partition(b"\n")
        return zlib.decompress(lines) if b" " in head else lines

    def ids(self) -> list[bytes]:
        return self.lines().split(b"\n")

    def holds(self, event_id: bytes) -> bool:
        return (b"\n%b\n" % self.lines()).rfind(b"\n%b\n" % event_id) >= 0
