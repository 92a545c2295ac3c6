"""Every type of event, with the shape of its `data` and an example.

The shapes are not used to write or read events. Tests hold real records against them.
"""

from typing import Annotated, Any, Literal, NamedTuple

from msgspec import UNSET, Meta, Struct, UnsetType

from bridge.events import GAP, NOTE_SNAPSHOT, REQUEST_PREFIX, SNAPSHOT_COMPLETED, SNAPSHOT_STARTED
from bridge.log.content.records import REMOVED, UPDATED, Reason
from bridge.outlets.agent.api import Detail
from bridge.threadpage.notes import ListedNote, ListedThread

TEST = "bridge.test"

Origin = Literal["feed", "content", "request", "endpoint"]
"""Who publishes it. An endpoint's own events are sent to its receiver, and are in no topic."""


class Item(Struct):
    id: str


class ThreadPageData(Struct):
    """ThreadPage's documents show only these fields. There may be more."""

    note: Item | UnsetType = UNSET
    thread: Item | UnsetType = UNSET


class GapData(Struct):
    """A feed's gap has `feed`. An endpoint's own gap has `endpoint` and `topic` instead."""

    reason: Annotated[str, Meta(description="Such as cursor_expired or retention")]
    feed: str | UnsetType = UNSET
    endpoint: str | UnsetType = UNSET
    topic: str | UnsetType = UNSET


class Snapshot(Struct):
    id: str
    reason: Annotated[str, Meta(description="Such as gap, initial or command")]


class SnapshotStartedData(Struct):
    feed: str
    snapshot: Snapshot


class NoteSnapshotData(SnapshotStartedData):
    note: ListedNote
    thread: ListedThread


class SnapshotCompletedData(SnapshotStartedData):
    threads: int
    notes: int
    started_at: Annotated[float, Meta(description="In seconds since the epoch")]


class NoteContent(Struct):
    """ThreadPage's answer for the note, unchanged. It may have more fields."""

    markdown: str
    trashed: bool


class ContentRemovedData(Struct, kw_only=True):
    account: str
    note_id: str
    thread: Item | UnsetType = UNSET
    note: Item


class ContentUpdatedData(Struct, kw_only=True):
    account: str
    note_id: str
    thread: Item | UnsetType = UNSET
    reason: Reason
    note: NoteContent


class RequestData(Struct):
    endpoint: str
    request_id: str
    event_id: Annotated[str, Meta(description="The event that caused the request")]
    feed: str


class RequestUpdatedData(Detail, kw_only=True):
    endpoint: str
    request_id: str
    event_id: str
    feed: str


class RequestRespondedData(RequestData):
    revision: int
    replies: Annotated[list[Any], Meta(description="The service's new reply rows, unchanged")]


class RequestEndedData(RequestData):
    reason: Annotated[str, Meta(description="Such as responded, failed or timed_out")]


class TestData(Struct):
    endpoint: str


class EventType(NamedTuple):
    origin: Origin
    summary: str
    example: Struct  # its `data`, whose class is the shape
    subject: str | None = None


_NOTE = Item("00000001-0000-4000-8000-000000000001")
_THREAD = Item("00000001-0000-4000-8000-000000000002")
_ABOUT_NOTE = ThreadPageData(_NOTE, _THREAD)
_SNAPSHOT = "sample", Snapshot("5f0c1d7e9a3b4c2d8e6f1a0b7c9d3e5f", "gap")
_CONTENT: dict[str, Any] = {"account": "sample", "note_id": _NOTE.id, "thread": _THREAD}
_REQUEST_ID = "00000001-0000-4000-8000-000000000003"
_REQUEST: dict[str, Any] = {
    "endpoint": "triage",
    "request_id": _REQUEST_ID,
    "event_id": "00000001-0000-4000-8000-000000000004",
    "feed": "sample",
}

EVENT_TYPES = {
    "note.created": EventType("feed", "A note was created.", _ABOUT_NOTE, _NOTE.id),
    "note.updated": EventType("feed", "A note was edited.", _ABOUT_NOTE, _NOTE.id),
    "note.trashed": EventType("feed", "A note was moved to the trash.", _ABOUT_NOTE, _NOTE.id),
    UPDATED: EventType(
        "content",
        "The current text of a note.",
        ContentUpdatedData(
            **_CONTENT, reason="created", note=NoteContent('# Plan\n\nA "sample" note ✓', False)
        ),
        _NOTE.id,
    ),
    REMOVED: EventType(
        "content",
        "A note was trashed or deleted, or the token may no longer read it.",
        ContentRemovedData(**_CONTENT, note=_NOTE),
        _NOTE.id,
    ),
    REQUEST_PREFIX + "updated": EventType(
        "request",
        "An agent request has a new revision.",
        RequestUpdatedData(2, "queued", "processing", "none", **_REQUEST),
        _REQUEST_ID,
    ),
    REQUEST_PREFIX + "responded": EventType(
        "request",
        "An agent replied.",
        RequestRespondedData(**_REQUEST, revision=3, replies=[{}]),
        _REQUEST_ID,
    ),
    REQUEST_PREFIX + "ended": EventType(
        "request",
        "An agent request is no longer followed.",
        RequestEndedData(**_REQUEST, reason="responded"),
        _REQUEST_ID,
    ),
    NOTE_SNAPSHOT: EventType(
        "feed",
        "A snapshot found this note.",
        NoteSnapshotData(
            *_SNAPSHOT, ListedNote(_NOTE.id, False), ListedThread(_THREAD.id, False, False)
        ),
        _NOTE.id,
    ),
    SNAPSHOT_STARTED: EventType(
        "feed", "A listing of all notes begins.", SnapshotStartedData(*_SNAPSHOT)
    ),
    SNAPSHOT_COMPLETED: EventType(
        "feed", "A listing of all notes has ended.", SnapshotCompletedData(*_SNAPSHOT, 1, 1, 1.8e9)
    ),
    GAP: EventType("feed", "Events may have been missed.", GapData("cursor_expired", "sample")),
    TEST: EventType("endpoint", "An operator asked for a test.", TestData("sample")),
}
