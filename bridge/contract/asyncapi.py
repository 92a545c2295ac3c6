"""The AsyncAPI 3 document: every topic, header and event that the gateway makes."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version

import msgspec

from bridge.contract.events import EVENT_TYPES, NoteContent
from bridge.contract.headers import HEADERS, Json
from bridge.log.content.records import REMOVED
from bridge.log.dead_letters.records import Letter
from bridge.topics import OwnTopics

_SCHEMAS = "#/components/schemas/"
_OTHER = "other"
_TOMBSTONE: Json = {"type": "null", "description": "A tombstone"}
_ANY_EVENT: Json = {
    "type": "object",
    "description": "Another of ThreadPage's events, unchanged. Ignore types that you do not know.",
    "required": ["id"],
}
_WEBHOOKS = (
    "A POST to each endpoint's URL, at least once. An endpoint with a `body` template is sent what "
    "that makes instead. Text in headers is percent-encoded."
)


def document(name: str) -> Json:
    """For the gateway of this `name`, which begins the name of each topic."""
    channels = dict(_channels(OwnTopics(name)))
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "threadpage-bridge events",
            "version": version("threadpage-bridge"),
            "description": "Read topics with isolation.level=read_committed. Fields may be added.",
        },
        "defaultContentType": "application/json",
        "channels": channels,
        "operations": {
            f"send-{channel}": {"action": "send", "channel": {"$ref": f"#/channels/{channel}"}}
            for channel in channels
        },
        "components": {"schemas": _schemas()},
    }


def _channels(topics: OwnTopics) -> Iterator[tuple[str, Json]]:
    def records(headers: str, *origins: str) -> dict[str, Json]:
        types = [name for name, each in EVENT_TYPES.items() if each.origin in origins]
        return {name: _event_message(name, headers, "ce_type") for name in types}

    events = records("EventHeaders", "feed", "request")
    events[_OTHER] = _event_message(_OTHER, "EventHeaders", "ce_type")
    about = "Each feed's events, once and in order, keyed by ID. A feed may name another topic."
    yield "events", _channel(topics.events, about, events)

    content = records("ContentHeaders", "content")
    content[REMOVED]["payload"] = _TOMBSTONE
    about = "The newest content event of each mirrored note, keyed by <account>/<note>. Compacted."
    yield "content", _channel(topics.content, about, content)

    note = {"headers": _ref("NoteHeaders"), "payload": {"oneOf": [_ref("NoteContent"), _TOMBSTONE]}}
    about = "Each mirrored note as ThreadPage gave it, keyed by the note's ID. Compacted."
    yield "notes", _channel(topics.notes, about, {"note": note})

    part = {"description": "A part of the event's bytes, or a tombstone"}
    letter = {"headers": _ref("LetterHeaders"), "payload": part}
    about = "Events that could not be published or delivered, in one or more parts. Compacted."
    yield "dead-letters", _channel(topics.dead_letters, about, {"letter": letter})

    for address in (topics.state, topics.status, topics.commands, topics.history):
        about = "The gateway's own. Its records may change with any release: use the admin API."
        internal = {"internal": {"payload": {"description": "Not a part of the contract"}}}
        yield address.rpartition(".")[2], _channel(address, about, internal)

    types = (*EVENT_TYPES, _OTHER)
    webhooks = {name: _event_message(name, "WebhookHeaders", "ce-type") for name in types}
    yield "webhooks", _channel(None, _WEBHOOKS, webhooks)


def _channel(address: str | None, description: str, messages: Mapping[str, Json]) -> Json:
    return {"address": address, "description": description, "messages": messages}


def _event_message(name: str, headers: str, type_header: str) -> Json:
    known = EVENT_TYPES.get(name)
    type_ = {"const": name} if known else {"not": {"enum": [*EVENT_TYPES]}}
    return {
        "name": name,
        "summary": known.summary if known else "An event of another type.",
        "headers": {"type": "object", "allOf": [_ref(headers)], "properties": {type_header: type_}},
        "payload": _ref(name),
    }


def _schemas() -> Json:
    shapes = [type(each.example) for each in EVENT_TYPES.values()]
    references, components = msgspec.json.schema_components(
        [*shapes, NoteContent, Letter], ref_template=_SCHEMAS + "{name}"
    )
    events = {
        name: {
            "type": "object",
            "description": each.summary,
            "properties": {"id": {"type": "string"}, "type": {"const": name}, "data": data},
            "required": ["id", "type", "data"],
            "examples": [{"id": "1", "type": name, "data": msgspec.to_builtins(each.example)}],
        }
        for (name, each), data in zip(EVENT_TYPES.items(), references, strict=False)
    }
    return events | {_OTHER: _ANY_EVENT} | HEADERS | components


def _ref(schema: str) -> Json:
    return {"$ref": _SCHEMAS + schema}
