"""How a dead letter is stored.

A letter is one record per part of its body. The first also carries the description, and all of them
are written in one commit.
"""

import hashlib

import msgspec

from bridge.events import Message, Record

DESCRIPTION_HEADER = "bridge_letter"
_ROOM_FOR_KEY = 2048  # and the framing


class SpentAttempt(msgspec.Struct, frozen=True):
    time: float
    status: int | None
    answer: str
    seconds: float | None = None  # that the request took


class Letter(msgspec.Struct, frozen=True, omit_defaults=True):
    task: str
    feed: str
    event_id: str  # for an event that has none, a digest of its body
    reason: str
    time: float
    size: int
    parts: int = 1
    message: Message | None = None  # of an endpoint's letter, without the body
    attempts: tuple[SpentAttempt, ...] = ()

    def key(self, part: int) -> bytes:
        first = f"{self.task}/{self.feed}/{self.event_id}"
        return (f"{first}\t{part}" if part else first).encode()  # no ID holds a tab


def letter_id(key: bytes) -> str:
    """What operators call it."""
    return hashlib.sha256(key).hexdigest()[:16]


def split(body: bytes, room: int) -> list[bytes]:
    return [body[start : start + room] for start in range(0, len(body), room)]


def to_records(letter: Letter, body: bytes, max_record_bytes: int) -> list[Record]:
    room = max_record_bytes - len(msgspec.json.encode(letter)) - _ROOM_FOR_KEY
    first, *rest = split(body, max(room, _ROOM_FOR_KEY)) or [b""]
    description = msgspec.json.encode(msgspec.structs.replace(letter, parts=1 + len(rest)))
    return [
        Record(letter.key(0), first, [(DESCRIPTION_HEADER, description)]),
        *(Record(letter.key(number), part) for number, part in enumerate(rest, 1)),
    ]
