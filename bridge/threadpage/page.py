"""A page of a pull feed. Each event keeps its exact bytes, and no one event can fail the page."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Annotated, Any, NamedTuple

import msgspec

from bridge.events import Event

MAX_PAGE_BYTES = 64 * 2**20
MAX_PAGE_EVENTS = 100_000
MAX_DEPTH = 100
MAX_FIELD_BYTES = 512  # of an event's ID, type or subject, which become headers
UNKNOWN_TYPE = b"unknown"

Cursor = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]{1,4096}\Z")]


class Unusable(NamedTuple):
    """An event that cannot be published."""

    reason: str
    body: bytes
    id: bytes | None = None


class Page(NamedTuple):
    events: Sequence[Event | Unusable]
    cursor: str
    has_more: bool


def parse_page(body: bytes) -> Page:
    """Raises `ValueError` for an answer that is not a page."""
    if not body.isascii():
        body.decode()  # msgspec does not check the text that it only slices
    try:
        envelope = _read_envelope(body)
        events = [_event(text := bytes(raw), text) for raw in envelope.events]
    except (msgspec.DecodeError, RecursionError):
        tamed = _without_depths(_ESCAPE.sub(_without_lone_surrogate, body))
        envelope = _read_envelope(tamed)
        events = [_event(*pair) for pair in _with_originals(envelope.events, tamed, body)]
    return Page(events, envelope.cursor, envelope.has_more)


def parse_event(body: bytes) -> Event | Unusable:
    """One event that was once cut from a page."""
    return parse_page(b'{"events":[%b],"cursor":"-","has_more":false}' % body).events[0]


class _Envelope(msgspec.Struct):
    events: Annotated[list[msgspec.Raw], msgspec.Meta(max_length=MAX_PAGE_EVENTS)]
    cursor: Cursor
    has_more: bool


_NotAnObject = list[msgspec.Raw] | str | float | bool | None


class _Item(msgspec.Struct, gc=False):
    id: Any = None


class _Data(msgspec.Struct, gc=False):
    note: _Item | _NotAnObject = None
    thread: _Item | _NotAnObject = None


class _Name(msgspec.Struct, gc=False):
    id: Any = None
    type: Any = None


class _Head(_Name, gc=False):
    data: _Data | _NotAnObject = None


_read_envelope = msgspec.json.Decoder(_Envelope).decode
_read_name = msgspec.json.Decoder(_Name).decode
_read_head = msgspec.json.Decoder(_Head).decode


def _event(readable: bytes, body: bytes) -> Event | Unusable:
    try:
        head = _read_head(readable)
    except (msgspec.ValidationError, RecursionError):  # no object, or a number beyond a float
        head = _Head()
        with suppress(msgspec.ValidationError, RecursionError):
            head = _Head(*msgspec.structs.astuple(_read_name(readable)))
    event_id = _field(head.id)
    if (len(readable) > _SHORTEST_TOO_DEEP or _BRACKET in readable) and _is_too_deep(readable):
        return Unusable(f"nested deeper than {MAX_DEPTH} levels", body, event_id)
    if event_id is None:
        return Unusable(f"no usable ID: printable text of 1 to {MAX_FIELD_BYTES} bytes", body)
    subject = None
    if isinstance(data := head.data, _Data):
        item = data.note if isinstance(data.note, _Item) else data.thread
        subject = _field(item.id) if isinstance(item, _Item) else None
    return Event(event_id, _field(head.type) or UNKNOWN_TYPE, subject, body)


def _field(value: object) -> bytes | None:
    if type(value) is int:
        value = str(value)
    if type(value) is str and value.isprintable():
        text = value.encode()
        if 0 < len(text) <= MAX_FIELD_BYTES:
            return text
    return None


_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')
_STEP = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_NOT_BRACKETS = bytes(set(range(256)) - _STEP.keys())
_BRACKET = ord("[")
_SHORTEST_TOO_DEEP = MAX_DEPTH * len('{"":}')  # of events that nest only objects


def _is_too_deep(text: bytes) -> bool:
    if text.count(b"{") + text.count(b"[") <= MAX_DEPTH:
        return False
    brackets = _STRING.sub(b"", text).translate(None, _NOT_BRACKETS)
    return max(accumulate(map(_STEP.__getitem__, brackets)), default=0) > MAX_DEPTH


# The parser gives up on a whole page for one lone surrogate or one very deep event. Such a page is
# read from a tamed copy of the same length, whose offsets lead back to the original bytes.

_ESCAPE = re.compile(rb"\\(?:u(?i:d[89ab]..)\\u(?i:d[c-f]..)|(u(?i:d[89a-f][0-9a-f]{2}))|.)")
_TOKEN = re.compile(_STRING.pattern + rb"|[][{}]")
_FIRST_LEVEL_TOO_DEEP = 2 + MAX_DEPTH + 1  # the page and its list of events are two levels


def _without_lone_surrogate(escape: re.Match[bytes]) -> bytes:
    return rb"\u0000" if escape[1] else escape[0]


def _without_depths(body: bytes) -> bytes:
    """Blank what is inside the first level that is too deep, and keep its brackets."""
    tamed = bytearray(body)
    level = inside = 0
    for token in _TOKEN.finditer(body):
        step = _STEP.get(body[token.start()], 0)
        if step < 0 and level == _FIRST_LEVEL_TOO_DEEP:
            tamed[inside : token.start()] = b" " * (token.start() - inside)
        level += step
        if step > 0 and level == _FIRST_LEVEL_TOO_DEEP:
            inside = token.end()
    return bytes(tamed)


def _with_originals(
    events: Sequence[msgspec.Raw], tamed: bytes, body: bytes
) -> Iterator[tuple[bytes, bytes]]:
    end = 0
    for text in map(bytes, events):
        start = tamed.index(text, end)
        end = start + len(text)
        yield text, body[start:end]
