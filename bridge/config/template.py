"""Plain field substitution: `{data.note.id}`. What a field holds is text, and is not read again."""

import json
import re
from typing import Any

MAX_BODY_BYTES = 64 * 1024

_PART = re.compile(r"\{\{|\}\}|\{([\w-]+(?:\.[\w-]+)*)\}|[{}]")


def checked_template(template: str) -> str:
    if not template.strip() or len(template.encode()) > MAX_BODY_BYTES:
        raise ValueError("write the request's text, of at most 64 KiB")
    if any(part[0] in "{}" for part in _PART.finditer(template) if len(part[0]) == 1):
        raise ValueError("write a field as {data.note.id}, and a brace itself as {{ or }}")
    return template


def render(template: str, event: bytes) -> str:
    """Raises `ValueError`, naming the cause, if no request can be made of this event."""
    fields = json.loads(event)

    def replacement(part: re.Match[str]) -> str:
        if not part[1]:
            return part[0][0]
        value: Any = fields
        for name in part[1].split("."):
            if not isinstance(value, dict) or value.get(name) is None:
                raise ValueError(f"the event has no field {part[1]}")
            value = value[name]
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    body = _PART.sub(replacement, template)
    if not body.strip() or len(body.encode()) > MAX_BODY_BYTES:
        raise ValueError("the request's text would be blank, or longer than 64 KiB")
    return body
