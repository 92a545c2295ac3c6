"""A cursor holds a reader's whole place, signed with the store's secret. No replica keeps it."""

import base64
import hmac
import zlib
from dataclasses import dataclass, field
from itertools import islice

import msgspec

from bridge.delivery.gaps import REMOVAL_SECONDS
from bridge.log.follower import Anchor, Head
from bridge.store.seam import Partition

_SIGNATURE_BYTES = 12
_REMEMBERED_FEEDS = 200  # a cursor must fit in a URL
_REMEMBERED_ANCHORS = 100

_UNSETTLED_SECONDS = 60.0  # from an event's time until it can be read, or a fault is shown
_KEY_BYTES = 6  # of the end of an anchor's key


class _Claim(msgspec.Struct, array_like=True):
    since: float
    offsets: dict[str, dict[int, int]]  # by topic and partition
    feeds: tuple[int, ...]
    anchors: dict[str, dict[int, tuple[int, bytes, int]]] = {}  # how far back, key, milliseconds
    caught_up_at: int = 0
    contents_from: int = 0


def mark_of(feed: str) -> int:
    return zlib.crc32(feed.encode())


@dataclass
class ReaderPosition:
    since: float  # where a partition begins that the cursor does not know
    positions: dict[Partition, int]
    feeds: tuple[int, ...]  # marks of those that its reader has listed, to know them when renamed
    anchors: dict[Partition, Anchor] = field(default_factory=dict)
    caught_up_at: float = 0.0  # when nothing was left to read. 0 for never
    contents_from: float = 0.0  # when it began to read content events

    def move(self, partition: Partition, offset: int, anchor: Anchor | None) -> None:
        self.positions[partition] = offset
        self.anchors.pop(partition, None)
        if anchor:
            self.anchors[partition] = anchor

    def read_until(self) -> float:
        """A time before which it has read everything, whatever the offsets mean now."""
        anchored = self.anchors.keys() == self.positions.keys()
        oldest = min((each.time for each in self.anchors.values()), default=0) if anchored else 0
        return max(self.since, max(oldest, self.caught_up_at) - _UNSETTLED_SECONDS)

    def may_lack_removals(self, content: Head, now: float) -> bool:
        """A note's removal is kept for a limited time."""
        anchor = self.anchors.get(content.partition)
        seen = max(self.contents_from, self.caught_up_at, anchor.time if anchor else 0)
        return seen < now - REMOVAL_SECONDS and self.positions[content.partition] < content.position

    def leave(self, topic: str) -> None:
        for partition in [each for each in self.positions if each.topic == topic]:
            del self.positions[partition]
            self.anchors.pop(partition, None)


class Cursors:
    def __init__(self, secret: bytes, reader: str) -> None:
        self._key = hmac.digest(secret, reader.encode(), "sha256")

    def issue(self, place: ReaderPosition) -> str:
        claimed = _Claim(place.since, {}, place.feeds[:_REMEMBERED_FEEDS])
        claimed.caught_up_at = int(place.caught_up_at)
        claimed.contents_from = int(place.contents_from)
        for (topic, number), offset in place.positions.items():
            claimed.offsets.setdefault(topic, {})[number] = offset
        for partition, (offset, key, time) in islice(place.anchors.items(), _REMEMBERED_ANCHORS):
            back = place.positions[partition] - offset
            anchors = claimed.anchors.setdefault(partition.topic, {})
            anchors[partition.number] = back, key[-_KEY_BYTES:], round(time * 1_000)
        claim = msgspec.msgpack.encode(claimed)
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
        claimed = msgspec.msgpack.decode(claim, type=_Claim)
        place = ReaderPosition(claimed.since, {}, claimed.feeds)
        place.caught_up_at, place.contents_from = claimed.caught_up_at, claimed.contents_from
        for topic, offsets in claimed.offsets.items():
            for number, offset in offsets.items():
                found = claimed.anchors.get(topic, {}).get(number)
                anchor = Anchor(offset - found[0], found[1], found[2] / 1_000) if found else None
                place.move(Partition(topic, number), offset, anchor)
        return place

    def _sign(self, claim: bytes) -> bytes:
        return hmac.digest(self._key, claim, "sha256")[:_SIGNATURE_BYTES]
