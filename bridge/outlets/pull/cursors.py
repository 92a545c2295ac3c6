"""A cursor holds a reader's whole place, signed with the store's secret. No replica keeps it."""

import base64
import hmac
import zlib
from dataclasses import dataclass

import msgspec

from bridge.store.seam import Partition

_SIGNATURE_BYTES = 12
_REMEMBERED_FEEDS = 200  # a cursor must fit in a URL

# The time of the first cursor, for each topic the offsets by partition, and the feeds' marks.
_Claim = tuple[float, dict[str, dict[int, int]], tuple[int, ...]]


def mark_of(feed: str) -> int:
    return zlib.crc32(feed.encode())


@dataclass
class ReaderPosition:
    since: float  # where a partition begins that the cursor does not know
    positions: dict[Partition, int]
    feeds: tuple[int, ...]  # marks of those that its reader has listed, to know them when renamed


class Cursors:
    def __init__(self, secret: bytes, reader: str) -> None:
        self._key = hmac.digest(secret, reader.encode(), "sha256")

    def issue(self, place: ReaderPosition) -> str:
        topics: dict[str, dict[int, int]] = {}
        for (topic, number), offset in place.positions.items():
            topics.setdefault(topic, {})[number] = offset
        claim = msgspec.msgpack.encode((place.since, topics, place.feeds[:_REMEMBERED_FEEDS]))
        return base64.urlsafe_b64encode(self._sign(claim) + claim).rstrip(b"=").decode()

    def place(self, cursor: str) -> ReaderPosition | None:
        """None for one that this reader was never given."""
        try:
            signed = base64.urlsafe_b64decode(cursor + "==")
        except ValueError:
            return None
        signature, claim = signed[:_SIGNATURE_BYTES], signed[_SIGNATURE_BYTES:]
        if not hmac.compare_digest(signature, self._sign(claim)):
            return None
        since, topics, feeds = msgspec.msgpack.decode(claim, type=_Claim)
        offsets = ((topic, *each) for topic, parts in topics.items() for each in parts.items())
        return ReaderPosition(
            since, {Partition(topic, number): at for topic, number, at in offsets}, feeds
        )

    def _sign(self, claim: bytes) -> bytes:
        return hmac.digest(self._key, claim, "sha256")[:_SIGNATURE_BYTES]
