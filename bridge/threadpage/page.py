"""A page of a pull feed. Each event keeps its exact bytes, and no one event can fail the page.

A usual page is decoded twice as a whole: once into slices, once into the fields that the gateway
acts on. Odd events are read one at a time. Either way, memory is a small multiple of the page's
size, whatever the page holds.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, compress
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Raw

from bridge.events import Event, Events
from bridge.events import Unusable as Unusable

MAX_PAGE_BYTES = 64 * 2**20
MAX_PAGE_EVENTS = 100_000
MAX_DEPTH = 100
MAX_FIELD_BYTES = 512  # of an event's ID, type or subject, which become headers
UNKNOWN_TYPE = b"unknown"

Cursor = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]{1,4096}\Z")]


class Page(NamedTuple):
    events: Events
    unusable: Sequence[Unusable]
    cursor: str
    has_more: bool
    length: int  # of the answer, in bytes

    @property
    def size(self) -> int:
        return len(self.events.ids) + len(self.unusable)


def parse_page(body: bytes) -> Page:
    """Raises `ValueError` for an answer that is not a page."""
    if not body.isascii():
        body.decode()  # msgspec does not check the text that it only slices
    _refuse_endless_list(body)
    try:
        envelope = _read_envelope(body)
        if usual := _mostly_usual(body, envelope.events):
            return Page(*usual, envelope.cursor, envelope.has_more, len(body))
        read = [_event(text := bytes(raw), text) for raw in envelope.events]
    except (msgspec.DecodeError, RecursionError):
        tamed = _tamed(body)
        envelope = _read_envelope(tamed)
        read = [_event(*pair) for pair in _with_originals(envelope.events, tamed, body)]
    events = Events.of([each for each in read if isinstance(each, Event)])
    unusable = [each for each in read if isinstance(each, Unusable)]
    return Page(events, unusable, envelope.cursor, envelope.has_more, len(body))


def parse_event(body: bytes) -> Event | Unusable:
    """One event that was once cut from a page."""
    page = parse_page(b'{"events":[%b],"cursor":"-","has_more":false}' % body)
    return page.unusable[0] if page.unusable else page.events[0]


class _Envelope(msgspec.Struct):
    events: Annotated[list[Raw], msgspec.Meta(max_length=MAX_PAGE_EVENTS)]
    cursor: Cursor
    has_more: bool


_read_envelope = msgspec.json.Decoder(_Envelope).decode


# The usual page.

_Short = Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_FIELD_BYTES // 4)]


class _UsualItem(msgspec.Struct, frozen=True, gc=False):
    id: _Short = ""


class _UsualData(msgspec.Struct, frozen=True, gc=False):
    note: _UsualItem | None = None
    thread: _UsualItem = _UsualItem()


class _UsualEvent(msgspec.Struct, gc=False):
    id: _Short
    type: _Short
    data: _UsualData = _UsualData()


class _UsualPage(msgspec.Struct):
    events: list[_UsualEvent]


_read_usual_page = msgspec.json.Decoder(_UsualPage).decode
_read_usual_event = msgspec.json.Decoder(_UsualEvent).decode
_ODD = _UsualEvent("", "")


def _mostly_usual(page: bytes, bodies: Sequence[Raw]) -> tuple[Events, list[Unusable]] | None:
    """Events with a field of another shape are read one at a time, and the rest as a whole."""
    try:
        heads, odd = _read_usual_page(page).events, []
    except msgspec.ValidationError:
        heads = list(map(_usual_head, bodies))
        odd = [at for at, head in enumerate(heads) if head is _ODD]
    if (events := _columns(page, bodies, heads)) is None:
        return None
    unusable = []
    for at in odd:
        event = _event(text := bytes(bodies[at]), text)
        if isinstance(event, Unusable):
            unusable.append(event)  # its ID stays empty
        else:
            events.ids[at], events.types[at] = event.id, event.type
            events.subjects[at] = event.subject or b""
    return events.where(events.ids) if unusable else events, unusable


def _usual_head(body: Raw) -> _UsualEvent:
    try:
        return _read_usual_event(body)
    except msgspec.ValidationError:
        return _ODD


def _columns(page: bytes, bodies: Sequence[Raw], heads: Sequence[_UsualEvent]) -> Events | None:
    """None if a field is not printable, or an event nests too deeply."""
    if not bodies:
        return Events([], [], [], [])
    fields = [head.id for head in heads]
    fields += [head.type for head in heads]
    fields += [(head.data.note or head.data.thread).id for head in heads]
    if not "".join(fields).isprintable():
        return None
    has_lists = page.find(b"[", page.find(b"[") + 1) > 0
    longest_safe = 2 * MAX_DEPTH if has_lists else _SHORTEST_TOO_DEEP
    if max(map(len, bodies)) > longest_safe and any(map(_is_too_deep, map(bytes, bodies))):
        return None
    encoded, size = "\n".join(fields).encode().split(b"\n"), len(heads)
    return Events(encoded[:size], encoded[size : 2 * size], encoded[2 * size :], bodies)


# One event at a time. Fields stay slices until their shape is known: a list could be huge.

_ABSENT = Raw(b"null")


class _Head(msgspec.Struct, gc=False):
    id: Raw = _ABSENT
    type: Raw = _ABSENT
    data: Raw = _ABSENT


class _Data(msgspec.Struct, gc=False):
    note: Raw = _ABSENT
    thread: Raw = _ABSENT


_read_head = msgspec.json.Decoder(_Head).decode
_read_data = msgspec.json.Decoder(_Data).decode
_read_field = msgspec.json.Decoder(str | int | None).decode


def _event(readable: bytes, body: bytes) -> Event | Unusable:
    head = _read_head(readable) if _is_object(readable) else _Head()
    event_id = _field(head.id)
    if _is_too_deep(readable):
        return Unusable(f"nested deeper than {MAX_DEPTH} levels", body, event_id)
    if event_id is None:
        return Unusable(f"no usable ID: printable text of 1 to {MAX_FIELD_BYTES} bytes", body)
    data = _read_data(head.data) if _is_object(head.data) else _Data()
    item = data.note if _is_object(data.note) else data.thread
    subject = _field(_read_head(item).id) if _is_object(item) else None
    return Event(event_id, _field(head.type) or UNKNOWN_TYPE, subject, body)


def _is_object(text: bytes) -> bool:
    return memoryview(text)[0] == ord("{")


def _field(text: Raw) -> bytes | None:
    with suppress(msgspec.ValidationError):
        if (value := _read_field(text)) is not None and (printed := str(value)).isprintable():
            encoded = printed.encode()
            return encoded if 0 < len(encoded) <= MAX_FIELD_BYTES else None
    return None


# The structure of JSON, read without building it.

_STEPS = [(byte in b"[{") - (byte in b"]}") for byte in range(256)]
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{},"'))
_SHORTEST_TOO_DEEP = MAX_DEPTH * len('{"":}')  # of events that nest only objects
_SLICE_BYTES = 2**16
_MOST_SLICES = 4 * MAX_PAGE_EVENTS  # that the parser may make before it counts them


def _without_escaped_quotes(text: bytes) -> bytes:
    """Of the same length. Every backslash that is left begins an escape."""
    return text.replace(b"\\\\", b"__").replace(b'\\"', b"__")


def _structure(text: bytes) -> Iterator[tuple[bytes, list[int]]]:
    """The brackets and commas outside strings, a slice at a time, with the depth after each."""
    text, in_string, depth = _without_escaped_quotes(text), False, 0
    for start in range(0, len(text), _SLICE_BYTES):
        pieces = text[start : start + _SLICE_BYTES].translate(None, _NOT_STRUCTURE).split(b'"')
        marks = b"".join(pieces[in_string::2])
        in_string ^= len(pieces) % 2 == 0
        depths = list(accumulate(map(_STEPS.__getitem__, marks), initial=depth))
        depth = depths[-1]
        yield marks, depths[1:]


def _is_too_deep(text: bytes) -> bool:
    if len(text) - len(text.replace(b"{", b"").replace(b"[", b"")) <= MAX_DEPTH:
        return False
    return any(max(depths, default=0) > MAX_DEPTH for _, depths in _structure(text))


def _refuse_endless_list(page: bytes) -> None:
    """The parser checks a list's length only once it has built it, at 30 times the size of `0,`."""
    if len(page) > 2 * _MOST_SLICES and page.count(b",") > _MOST_SLICES:
        items = 0
        for marks, depths in _structure(page):
            items += list(compress(depths, map(ord(",").__eq__, marks))).count(2)
            if items > _MOST_SLICES:
                raise ValueError(f"Expected `array` of length <= {MAX_PAGE_EVENTS}")


# The parser gives up on a whole page for one lone surrogate or one very deep event. Such a page is
# read from a tamed copy of the same length, whose offsets lead back to the original bytes.

_SURROGATES = re.compile(rb"\\u(?i:d[89ab]..)\\u(?i:d[c-f]..)|(\\u(?i:d[89a-f][0-9a-f]{2}))")
_TOKEN = re.compile(rb'"[^"]*+"?|[][{}]')
_FIRST_LEVEL_TOO_DEEP = 2 + MAX_DEPTH + 1  # the page and its list of events are two levels


def _tamed(page: bytes) -> bytearray:
    """Lone surrogates become NUL. The first level that is too deep keeps only its brackets."""
    plain, tamed = _without_escaped_quotes(page), bytearray(page)
    for escape in _SURROGATES.finditer(plain):
        if escape[1]:
            tamed[escape.start() : escape.end()] = rb"\u0000"
    level = inside = 0
    for token in _TOKEN.finditer(plain) if _is_too_deep(plain) else ():
        step = _STEPS[plain[token.start()]]
        if step < 0 and level == _FIRST_LEVEL_TOO_DEEP:
            tamed[inside : token.start()] = b" " * (token.start() - inside)
        level += step
        if step > 0 and level == _FIRST_LEVEL_TOO_DEEP:
            inside = token.end()
    return tamed


def _with_originals(
    events: Sequence[Raw], tamed: bytearray, page: bytes
) -> Iterator[tuple[bytes, bytes]]:
    end = 0
    for text in map(bytes, events):
        start = tamed.index(text, end)
        end = start + len(text)
        yield text, page[start:end]
