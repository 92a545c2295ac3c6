"""A table of short texts that takes little more memory than the texts themselves.

A dict costs about 150 bytes an entry on top of them, which is too much for a row for each note.
Here the rows are lines in a fixed number of byte strings, and a key's checksum says in which.
"""

import hashlib
import zlib
from binascii import b2a_base64


def short_hash(data: bytes) -> str:
    """Twelve characters that stand for `data`."""
    return b2a_base64(hashlib.blake2b(data, digest_size=9).digest(), newline=False).decode()


class PackedTable:
    """Keys and values hold no tab and no line feed."""

    def __init__(self, parts: int) -> None:
        self._part_count = parts
        self._parts: dict[int, bytearray] = {}
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def get(self, key: str) -> str | None:
        number, mark = self._locate(key)
        part = self._parts.get(number)
        if part is None or (start := part.find(mark)) < 0:
            return None
        return part[start + len(mark) : part.index(b"\n", start + 1)].decode()

    def set(self, key: str, value: str | None) -> None:
        """None removes the key."""
        number, mark = self._locate(key)
        part = self._parts.setdefault(number, bytearray(b"\n"))
        if (start := part.find(mark)) >= 0:
            del part[start : part.index(b"\n", start + 1)]
            self._size -= 1
        if value is not None:
            part += b"%b%b\n" % (mark[1:], value.encode())
            self._size += 1

    def keys_in(self, part: int) -> list[str]:
        """A key is always in the same part, so a walk over the parts can be resumed."""
        lines = self._parts.get(part, b"\n").split(b"\n")[1:-1]
        return [line.partition(b"\t")[0].decode() for line in lines]

    def _locate(self, key: str) -> tuple[int, bytes]:
        encoded = key.encode()
        return zlib.crc32(encoded) % self._part_count, b"\n%b\t" % encoded
