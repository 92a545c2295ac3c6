"""Content events: the text of each mirrored note, in the compacted topic `<name>.content`."""

from bridge.log.content.index import PARTS, ContentIndex
from bridge.log.content.records import (
    REMOVED,
    UPDATED,
    NoteVersion,
    Reason,
    content_event,
    message_of,
    to_record,
)

__all__ = [
    "PARTS",
    "REMOVED",
    "UPDATED",
    "ContentIndex",
    "NoteVersion",
    "Reason",
    "content_event",
    "message_of",
    "to_record",
]
