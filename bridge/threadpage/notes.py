"""The shapes of ThreadPage's lists and notes, as far as they are known. Any other is refused."""

import codecs
import json
from typing import Annotated, Generic, NamedTuple, TypeVar

import msgspec

from bridge.threadpage.page import MAX_FIELD_BYTES, Cursor

T = TypeVar("T")

LIST_LIMIT = 50

# It goes into a path and a header.
Id = Annotated[str, msgspec.Meta(pattern=rf"^(?!\.+\Z)[!-~]{{1,{MAX_FIELD_BYTES}}}\Z")]


class ListedThread(msgspec.Struct, frozen=True):
    id: Id
    archived: bool
    trashed: bool


class ListedNote(msgspec.Struct, frozen=True):
    id: Id
    trashed: bool


class Listing(msgspec.Struct, Generic[T], frozen=True):
    items: Annotated[list[T], msgspec.Meta(max_length=1_000)]
    next_cursor: Cursor | None


class Note(NamedTuple):
    trashed: bool
    body: bytes  # the whole answer, unchanged


def parse_note(body: bytes) -> Note:
    """The answer goes into content events as it is, so it must be strict JSON in UTF-8."""
    body = body.removeprefix(codecs.BOM_UTF8)
    # The standard library reads the lone surrogates that text may hold.
    match json.loads(body.decode(), parse_constant=_refuse_constant):
        case {"markdown": str(), "trashed": bool(trashed)}:
            return Note(trashed, body)
    raise ValueError("a note must have `markdown` and `trashed`")


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")
