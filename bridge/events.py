"""An event and its record. The record's value is the event's JSON, byte for byte."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, count
from typing import Any, NamedTuple

import msgspec
import orjson

Header = tuple[str, bytes]
Headers = Sequence[Header]

ENDPOINT_PREFIX = "/endpoints/"
OWN_PREFIX = "bridge."
OWN_ID_PREFIX = b"bridge_"
REQUEST_PREFIX = "bridge.request."
CONTENT_PREFIX = "bridge.content."
GAP = "bridge.gap"
SNAPSHOT_STARTED = "bridge.snapshot.started"
NOTE_SNAPSHOT = "bridge.note.snapshot"
SNAPSHOT_COMPLETED = "bridge.snapshot.completed"

ROOM_FOR_HEADERS = 4096  # the key and the headers hold a few fields of bounded length

# The most that a record's framing and its batch's header add to it in Kafka's format.
_FRAMING_BYTES = 128
# On a feed's first record in another partition: `<topic>:<partition>:<end offset>` of the last one.
FOLLOWS_HEADER = "bridge_follows"
SPEC_VERSION = ("ce_specversion", b"1.0")
CONTENT_TYPE = ("content-type", b"application/json")
SEQUENCE = b"%020d"
_SOURCE_PREFIX = "/feeds/"
_OUR_SOURCES = (_SOURCE_PREFIX, ENDPOINT_PREFIX)


class Record(msgspec.Struct, frozen=True, gc=False):
    """What is appended to a topic. No value makes it a tombstone."""

    key: bytes
    value: bytes | None
    headers: Iterable[Header] = ()
    time: float | None = None  # of publication, for a record that is copied. Otherwise it is now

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


class Unusable(NamedTuple):
    """An event that cannot be published."""

    reason: str
    body: bytes
    id: bytes | None = None


class Events(Sequence[Event]):
    """Events in columns, so that a page is handled in bulk with no object for each event."""

    __slots__ = ("bodies", "ids", "subjects", "types")

    def __init__(
        self, ids: list[bytes], types: list[bytes], subjects: list[bytes], bodies: Sequence[bytes]
    ) -> None:
        self.ids = ids
        self.types = types
        self.subjects = subjects  # empty for an event that has none
        self.bodies = bodies  # may be views of their page, which only have a length and a buffer

    @classmethod
    def of(cls, events: Sequence[Event]) -> "Events":
        if type(events) is Events:
            return events
        return cls(
            [event.id for event in events],
            [event.type for event in events],
            [event.subject or b"" for event in events],
            [event.body for event in events],
        )

    def where(self, kept: Sequence[object]) -> "Events":
        """Those whose flag is true. Their bodies are copied, so that the page can be freed."""
        ids, types, subjects = (
            list(compress(column, kept)) for column in (self.ids, self.types, self.subjects)
        )
        return Events(ids, types, subjects, list(map(bytes, compress(self.bodies, kept))))

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return Events(self.ids[at], self.types[at], self.subjects[at], self.bodies[at])
        return Event(
            self.ids[at], self.types[at], self.subjects[at] or None, bytes(self.bodies[at])
        )


class EventRecords(Sequence[Record]):
    """Events as CloudEvents in binary mode, numbered from `first_sequence`.

    The stores read its columns. A `Record` is made only for whoever asks for one.
    """

    __slots__ = ("account", "events", "first_sequence", "source")

    def __init__(
        self, events: Events, source: bytes, first_sequence: int, account: str | None = None
    ) -> None:
        self.events = events
        self.source = source
        self.first_sequence = first_sequence
        self.account = account

    def headers(self) -> list[list[Header]]:
        """Of each record. Readers rely on their order."""
        events, source = self.events, ("ce_source", self.source)
        account = [("ce_account", self.account.encode())] if self.account else []
        return [
            [
                SPEC_VERSION,
                ("ce_id", event_id),
                ("ce_type", type_),
                source,
                ("ce_sequence", SEQUENCE % sequence),
                CONTENT_TYPE,
                *account,
                *([("ce_subject", subject)] if subject else ()),
            ]
            for event_id, type_, subject, sequence in zip(
                events.ids, events.types, events.subjects, count(self.first_sequence)
            )
        ]

    def __len__(self) -> int:
        return len(self.events.ids)

    def __iter__(self) -> Iterator[Record]:
        return map(Record, self.events.ids, map(bytes, self.events.bodies), self.headers())

    def __getitem__(self, at: Any) -> Any:
        numbers = range(len(self))[at]
        if isinstance(numbers, int):
            return next(iter(self[numbers : numbers + 1]))
        first = self.first_sequence + numbers.start
        return EventRecords(self.events[at], self.source, first, self.account)


class JoinedRecords(Sequence[Record]):
    """The records of several commits, each kept in the form in which it came."""

    __slots__ = ("parts",)

    def __init__(self) -> None:
        self.parts: list[Sequence[Record]] = []

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def __iter__(self) -> Iterator[Record]:
        return chain.from_iterable(self.parts)

    def __getitem__(self, at: Any) -> Any:
        return list(self)[at]


def parts_of(records: Sequence[Record]) -> Sequence[Sequence[Record]]:
    return records.parts if isinstance(records, JoinedRecords) else (records,)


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
        if not self.source.startswith(_SOURCE_PREFIX):
            return self.source
        return self.source.removeprefix(_SOURCE_PREFIX).partition("/")[0]  # before "/content"

    def without_body(self) -> "Message":
        return msgspec.structs.replace(self, body=b"")


def fingerprint(*parts: object) -> str:
    """A short, stable name for `parts` that does not reveal them."""
    return hashlib.sha256(orjson.dumps(parts)).hexdigest()[:32]


def own_event(type_: str, data: Mapping[str, object], *identity: object) -> Event:
    """An event that the gateway makes. The same `identity` gives the same ID, so a retry does."""
    event_id = OWN_ID_PREFIX.decode() + fingerprint(type_, *identity)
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


def to_records(
    events: Iterable[Event], ce_source: bytes, first_sequence: int, account: str | None = None
) -> list[Record]:
    return list(EventRecords(Events.of(list(events)), ce_source, first_sequence, account))
