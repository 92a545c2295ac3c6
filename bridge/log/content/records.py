"""A content event and its record, whose key is `<account>/<note>`.

A removal is a tombstone, so that compaction ends it too. Its event is rebuilt from its headers.
"""

from typing import Annotated, Literal, NamedTuple

import msgspec
import orjson

from bridge.events import CONTENT_PREFIX, Event, Message, Record, fingerprint, source_of, to_records
from bridge.store.seam import Entry

UPDATED = f"{CONTENT_PREFIX}updated"
REMOVED = f"{CONTENT_PREFIX}removed"
VERSION_HEADER = "bridge_note"

Reason = Literal["created", "updated", "snapshot"]

_SOURCE_SUFFIX = b"/content"  # these events are numbered apart from the feed's own
_BEFORE_NOTE = b',"note":'
_AFTER_NOTE = b"}}"


class NoteVersion(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """What the mirror needs to know of a note without reading its text again."""

    feed: str  # whose token read it
    read_at: float
    digest: Annotated[str, msgspec.Meta(pattern=r"^[!-~]*\Z")] = ""  # of ThreadPage's answer
    thread: str | None = None
    announced: bool = False  # its creation has been published
    in_notes_topic: bool = False


class Stored(NamedTuple):
    """A record of the content topic, but for its value."""

    event_id: str
    account: str
    note_id: str
    sequence: int
    version: NoteVersion


_read_version = msgspec.json.Decoder(NoteVersion).decode


def content_event(
    event_id: str,
    account: str,
    note_id: str,
    thread: str | None,
    reason: Reason,
    note: bytes | None,
) -> Event:
    """`note` is ThreadPage's answer, which goes in byte for byte. None makes it a removal."""
    data: dict[str, object] = {"account": account, "note_id": note_id}
    if thread:
        data["thread"] = {"id": thread}
    if note is None:
        type_, note = REMOVED, orjson.dumps({"id": note_id})
    else:
        type_, data["reason"] = UPDATED, reason
    head = orjson.dumps({"id": event_id, "type": type_, "data": data}).removesuffix(_AFTER_NOTE)
    body = b"".join((head, _BEFORE_NOTE, note, _AFTER_NOTE))
    return Event(event_id.encode(), type_.encode(), note_id.encode(), body)


def to_record(
    account: str,
    note_id: str,
    sequence: int,
    version: NoteVersion,
    reason: Reason,
    note: bytes | None,
) -> Record:
    if reason == "created" and note is not None:
        event_id = _creation_id(account, note_id)
    else:
        event_id = f"bridge_{fingerprint(account, note_id, sequence, version.read_at)}"
    event = content_event(event_id, account, note_id, version.thread, reason, note)
    [record] = to_records([event], _source(version), sequence, account)
    headers = [*record.headers, (VERSION_HEADER, msgspec.json.encode(version))]
    return Record(f"{account}/{note_id}".encode(), None if note is None else event.body, headers)


def stored_of(entry: Entry) -> Stored | None:
    """None for a record that someone else wrote."""
    headers = dict(entry.headers)
    try:
        account, _, note_id = entry.key.decode().partition("/")
        version = _read_version(headers[VERSION_HEADER])
        event_id, sequence = headers["ce_id"].decode(), int(headers["ce_sequence"])
    except (KeyError, ValueError, msgspec.DecodeError):
        return None
    return Stored(event_id, account, note_id, sequence, version) if note_id.isprintable() else None


def message_of(entry: Entry) -> Message | None:
    """None for a record that someone else wrote."""
    if (stored := stored_of(entry)) is None:
        return None
    event_id, account, note_id, sequence, version = stored
    type_, body = UPDATED, entry.value
    if body is None:
        type_ = REMOVED
        body = content_event(event_id, account, note_id, version.thread, "updated", None).body
    source = _source(version).decode()
    return Message(
        event_id, type_, source, note_id, f"{sequence:020}", entry.time, body, account=account
    )


def brought_up_to_date(reference: Message, newest: Entry | None) -> Message:
    """The event that `reference` names, with the text of the note's newest record, if any."""
    account, note_id = reference.account or "", reference.subject or ""
    stored = stored_of(newest) if newest else None
    head, _, rest = (newest.value or b"" if newest else b"").partition(_BEFORE_NOTE)
    reason: Reason = "snapshot" if head.endswith(b'"reason":"snapshot"') else "updated"
    if is_creation(reference):
        reason = "created"
    thread, note = stored.version.thread if stored else None, rest.removesuffix(_AFTER_NOTE)
    event = content_event(reference.id, account, note_id, thread, reason, note or None)
    return msgspec.structs.replace(reference, type=event.type.decode(), body=event.body)


def is_creation(message: Message) -> bool:
    """A replay may have added to its ID."""
    return message.id.startswith(_creation_id(message.account or "", message.subject or ""))


def _creation_id(account: str, note_id: str) -> str:
    """It tells a creation when only a reference to the event is left."""
    return f"bridge_{fingerprint(account, note_id, 'created')}"


def _source(version: NoteVersion) -> bytes:
    return source_of(version.feed) + _SOURCE_SUFFIX
