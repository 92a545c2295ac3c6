"""An event and its record. The record's value is the event's JSON, byte for byte."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec
import orjson

Header = tuple[str, bytes]
Headers = Sequence[Header]

ENDPOINT_PREFIX = "/endpoints/"
OWN_PREFIX = "bridge."
REQUEST_PREFIX = "bridge.request."
CONTENT_PREFIX = "bridge.content."
GAP = "bridge.gap"
SNAPSHOT_STARTED = "bridge.snapshot.started"
NOTE_SNAPSHOT = "bridge.note.snapshot"
SNAPSHOT_COMPLETED = "bridge.snapshot.completed"

ROOM_FOR_HEADERS = 4096  # the key and the headers hold four fields of bounded length

# The most that a record's framing and its batch's header add to it in Kafka's format.
_FRAMING_BYTES = 128
_SPEC_VERSION = ("ce_specversion", b"1.0")
_CONTENT_TYPE = ("content-type", b"application/json")
_SOURCE_PREFIX = "/feeds/"
_OUR_SOURCES = (_SOURCE_PREFIX, ENDPOINT_PREFIX)


class Record(msgspec.Struct, frozen=True, gc=False):
    """What is appended to a topic. No value makes it a tombstone."""

    key: bytes
    value: bytes | None
    headers: Iterable[Header] = ()

    def size(self) -> int:
        """An upper bound on the bytes that this record takes, alone in a batch."""
        headers = sum(len(name) + len(value) + 4 for name, value in self.headers)
        return len(self.key) + len(self.value or b"") + headers + _FRAMING_BYTES


class Event(msgspec.Struct, frozen=True, gc=False):
    """An event's JSON, with the three fields that the gateway acts on, all in UTF-8."""

    id: bytes
    type: bytes
    subject: bytes | None
    body: bytes


class Message(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """An event on its way out of the log."""

    id: str
    type: str
    source: str
    subject: str | None
    sequence: str | None  # None for an event that was never in the log
    time: float  # of publication
    body: bytes = b""
    replay: str | None = None  # the ID of the command that has it sent again
    account: str | None = None  # None in records of format 1

    @property
    def feed(self) -> str:
        return self.source.removeprefix(_SOURCE_PREFIX)

    def without_body(self) -> "Message":
        return msgspec.structs.replace(self, body=b"")


def fingerprint(*parts: object) -> str:
    """A short, stable name for `parts` that does not reveal them."""
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()[:32]


def own_event(type_: str, data: Mapping[str, object], *identity: object) -> Event:
    """An event that the gateway makes. The same `identity` gives the same ID, so a retry does."""
    event_id = f"bridge_{fingerprint(type_, *identity)}"
    body = orjson.dumps({"id": event_id, "type": type_, "data": data})
    return Event(event_id.encode(), type_.encode(), None, body)


def source_of(feed: str) -> bytes:
    return (_SOURCE_PREFIX + feed).encode()


def endpoint_source(endpoint: str) -> str:
    return ENDPOINT_PREFIX + endpoint


def to_message(key: bytes, value: bytes | None, headers: Headers, time: float) -> Message | None:
    """None for a record that someone else wrote."""
    found = dict(headers)
    try:
        source, subject = found["ce_source"].decode(), found.get("ce_subject")
        if value and source.startswith(_OUR_SOURCES) and found["ce_sequence"].isdigit():
            type_, sequence = found["ce_type"].decode(), found["ce_sequence"].decode()
            about = subject.decode() if subject else None
            account = found.get("ce_account", b"").decode() or None
            return Message(key.decode(), type_, source, about, sequence, time, value, None, account)
    except (KeyError, UnicodeDecodeError):
        pass
    return None


def to_records(events: Iterable[Event], ce_source: bytes, first_sequence: int) -> list[Record]:
    """The events as CloudEvents in binary mode, numbered from `first_sequence`."""
    return [
        Record(event.id, event.body, _CloudHeaders(event, ce_source, sequence))
        for sequence, event in enumerate(events, first_sequence)
    ]


class _CloudHeaders(msgspec.Struct, frozen=True, gc=False):
    """Made as they are written: thousands that wait for a commit would outgrow the CPU's cache."""

    event: Event
    source: bytes
    sequence: int

    def __iter__(self) -> Iterator[Header]:
        event = self.event
        headers = [
            _SPEC_VERSION,
            ("ce_id", event.id),
            ("ce_type", event.type),
            ("ce_source", self.source),
            ("ce_sequence", b"%020d" % self.sequence),
            _CONTENT_TYPE,
        ]
        if event.subject:
            headers.append(("ce_subject", event.subject))
        return iter(headers)
