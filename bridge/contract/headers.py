"""The headers of records and of webhooks, as JSON Schemas."""

from typing import Any

from bridge.events import CONTENT_TYPE, FOLLOWS_HEADER, SPEC_VERSION
from bridge.log.content.records import VERSION_HEADER
from bridge.log.dead_letters.records import DESCRIPTION_HEADER

Json = dict[str, Any]


def _text(description: str, **rules: object) -> Json:
    return {"type": "string", "description": description, **rules}


def _object(required: Json, optional: Json) -> Json:
    return {"type": "object", "properties": required | optional, "required": [*required]}


_JSON = {CONTENT_TYPE[0]: _text("The value's media type", const=CONTENT_TYPE[1].decode())}
_SOURCE = _text(
    "/feeds/<feed>; /feeds/<feed>/content for a note's content; or /endpoints/<name>",
    pattern="^/(feeds|endpoints)/.",
)
_ALWAYS = {
    "specversion": _text("The version of CloudEvents", const=SPEC_VERSION[1].decode()),
    "id": _text("The event's ID"),
    "type": _text("The event's type, or `unknown` if it has no usable one"),
    "source": _SOURCE,
}
_SEQUENCE = {"sequence": _text("The event's number within its source", pattern="^[0-9]{20}$")}
_SOMETIMES = {
    "subject": _text("The ID of the note, thread or agent request that the event is about"),
    "account": _text("The account that the event belongs to"),
}


def _prefixed(prefix: str, attributes: Json) -> Json:
    return {prefix + name: schema for name, schema in attributes.items()}


_REQUIRED_IN_RECORDS = _prefixed("ce_", _ALWAYS | _SEQUENCE) | _JSON
_FOLLOWS = _text(
    "On a feed's first record in another partition: <topic>:<partition>:<end offset> of the last"
)

HEADERS = {
    "EventHeaders": _object(
        _REQUIRED_IN_RECORDS, _prefixed("ce_", _SOMETIMES) | {FOLLOWS_HEADER: _FOLLOWS}
    ),
    "ContentHeaders": _object(
        _REQUIRED_IN_RECORDS | _prefixed("ce_", _SOMETIMES),
        {VERSION_HEADER: _text("The mirror's own bookkeeping, which may change")},
    ),
    "NoteHeaders": _object({"ce_source": _SOURCE} | _JSON, _prefixed("ce_", _SOMETIMES)),
    "LetterHeaders": _object(
        {},
        {DESCRIPTION_HEADER: _text("On a letter's first part: JSON, in the schema `Letter`")},
    ),
    "WebhookHeaders": _object(
        _prefixed("ce-", _ALWAYS)
        | _JSON
        | {
            "webhook-id": _text("The event's ID, the same on every attempt"),
            "webhook-timestamp": _text("The time of this attempt", pattern="^[0-9]+$"),
        },
        _prefixed("ce-", _SEQUENCE | _SOMETIMES)
        | {
            "webhook-signature": _text("Standard Webhooks. Absent only with `signed: false`"),
            "bridge-replay": _text("The ID of the command that had the event sent again"),
        },
    ),
}
