"""Plain field substitution: `{data.note.id}`. What a field holds is text, and is not read again.

An agent request's template is one text. A webhook's is a JSON structure of such texts.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from pydantic import SecretStr

MAX_REQUEST_BYTES = 64 * 1024  # the limit of the agents' service
MAX_JSON_TEMPLATE_LENGTH = 256 * 1024
MAX_JSON_LENGTH = 8 * 2**20

_PART = re.compile(r"\{\{|\}\}|\{([\w-]+(?:\.[\w-]+)*)\}|[{}]|[^{}]+")
_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


class _Field(NamedTuple):
    path: str
    alone: bool = False  # it is a whole JSON value, and not a part of a text


def checked_template(template: str) -> str:
    if not template.strip() or len(template.encode()) > MAX_REQUEST_BYTES:
        raise ValueError("write the request's text, of at most 64 KiB")
    _parts(template)
    return template


def render(template: str, event: bytes) -> str:
    """Raises `ValueError`, naming the cause, if no request can be made of this event."""
    fields = _fields(event)
    parts = (part if isinstance(part, str) else _text(part, fields) for part in _parts(template))
    body = _joined(parts, MAX_REQUEST_BYTES)
    if not (body and body.strip()) or len(body.encode()) > MAX_REQUEST_BYTES:
        raise ValueError("the request's text would be blank, or longer than 64 KiB")
    return body


@dataclass(frozen=True)
class JsonTemplate:
    """JSON text with holes. Each hole is filled with encoded JSON, so none can add a field."""

    pieces: tuple[str | SecretStr | _Field, ...]

    @classmethod
    def of(cls, structure: object) -> "JsonTemplate":
        """From mappings, lists and JSON's single values. A `SecretStr` is a text with a secret."""
        if isinstance(structure, JsonTemplate):
            return structure
        pieces = tuple(_pieces(structure))
        is_one_field = len(pieces) == 1 and isinstance(pieces[0], _Field)
        if not (is_one_field or (structure and isinstance(structure, dict | list))):
            raise ValueError('write the JSON as a structure, such as {text: "Note {data.note.id}"}')
        if sum(len(str(piece)) for piece in pieces) > MAX_JSON_TEMPLATE_LENGTH:
            raise ValueError("is longer than 256 KiB; shorten it")
        return cls(pieces)

    def secrets(self) -> list[SecretStr]:
        """Less the shortest, such as the space between two fields."""
        return [piece for piece in self.pieces if isinstance(piece, SecretStr) and len(piece) > 3]

    def render(self, event: bytes, *, hide_secrets: bool = False) -> bytes:
        """Raises `ValueError`, naming the cause, if no body can be made of this event."""
        fields = _fields(event)

        def filled(piece: str | SecretStr | _Field) -> str:
            if isinstance(piece, str):
                return piece
            if isinstance(piece, SecretStr):
                return "[hidden]" if hide_secrets else _escaped(piece.get_secret_value())
            if piece.alone:
                return _to_json(_value(piece, fields))
            return _escaped(_text(piece, fields))

        body = _joined(map(filled, self.pieces), MAX_JSON_LENGTH)
        if body is None:
            raise ValueError("the body would be longer than 8 MiB")
        return body.encode(errors="backslashreplace")  # as JSON writes a lone surrogate


def _pieces(node: object) -> Iterator[str | SecretStr | _Field]:
    if isinstance(node, dict):
        yield "{"
        for number, (key, value) in enumerate(node.items()):
            yield f"{',' * bool(number)}{_to_json(str(key))}:"
            yield from _pieces(value)
        yield "}"
    elif isinstance(node, list | tuple):
        yield "["
        for number, item in enumerate(node):
            yield "," * bool(number)
            yield from _pieces(item)
        yield "]"
    elif isinstance(node, str | SecretStr):
        yield from _text_pieces(node)
    else:
        yield _to_json(node)


def _text_pieces(text: str | SecretStr) -> Iterator[str | SecretStr | _Field]:
    is_secret = isinstance(text, SecretStr)
    match _parts(text.get_secret_value() if isinstance(text, SecretStr) else text):
        case [_Field(path)]:
            yield _Field(path, alone=True)
        case parts:
            yield '"'
            for part in parts:
                if isinstance(part, str):
                    yield SecretStr(part) if is_secret else _escaped(part)
                else:
                    yield part
            yield '"'


def _parts(template: str) -> list[str | _Field]:
    parts = list(_PART.finditer(template))
    if any(part[0] in ("{", "}") for part in parts):
        raise ValueError("write a field as {data.note.id}, and a brace itself as {{ or }}")
    literal = {"{{": "{", "}}": "}"}
    return [_Field(part[1]) if part[1] else literal.get(part[0], part[0]) for part in parts]


def _fields(event: bytes) -> object:
    try:
        return json.loads(event)
    except (ValueError, RecursionError):
        raise ValueError("the event cannot be read as JSON") from None


def _value(field: _Field, fields: Any) -> Any:
    for name in field.path.split("."):
        if not isinstance(fields, dict) or name not in fields:
            raise _missing(field)
        fields = fields[name]
    return fields


def _text(field: _Field, fields: Any) -> str:
    if (value := _value(field, fields)) is None:
        raise _missing(field)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _missing(field: _Field) -> ValueError:
    return ValueError(f"the event has no field {field.path}")


def _escaped(text: str) -> str:
    return _to_json(text)[1:-1]


def _joined(parts: Iterator[str], longest: int) -> str | None:
    """None as soon as it is too long: a template can repeat a large field thousands of times."""
    taken = []
    for part in parts:
        taken.append(part)
        if (longest := longest - len(part)) < 0:
            return None
    return "".join(taken)
