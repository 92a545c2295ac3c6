"""A call that did not succeed. Whatever the answer held, a failure is short, printable text."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import msgspec
import orjson

from bridge.http import Response
from bridge.threadpage.page import Cursor

# Codes of our own, for calls that end without one of ThreadPage's.
UNREACHABLE = "unreachable"
INVALID_ANSWER = "invalid_answer"

# A daily limit ends within a day. A monthly quota is tried daily, or the cursor would expire.
LONGEST_WAIT = 24 * 3600.0
_QUOTA_WAIT_WHEN_UNTOLD = 3600.0
_LONGEST_TEXT = 500
_REDIRECTS = "Redirects are never followed. Check api_url, and any proxy that asks for a login."


@dataclass(frozen=True)
class Failure:
    code: str
    message: str
    status: int | None = None
    retry_after: float | None = None
    reason: str | None = None
    scope: str | None = None
    manage_url: str | None = None
    diagnostic_id: str | None = None
    resync_cursor: str | None = None
    advice: str | None = None  # where ThreadPage is not at fault, but DNS, a proxy or the like


def parse_failure(response: Response, token: str, url: str) -> Failure:
    status = response.status
    error: Mapping[str, Any] = {}
    with suppress(orjson.JSONDecodeError):
        error = _object(orjson.loads(response.body))
    details = _object(error.get("details"))

    def text(value: object) -> str | None:
        if not isinstance(value, str):
            return None
        shown = value.replace(token, "[token]")[:_LONGEST_TEXT]
        return "".join(letter if letter.isprintable() else " " for letter in shown)

    if target := response.redirect(url):
        where = text(f"redirects to {''.join(target)}") or ""
        return Failure(f"http_{status}", where, status, advice=_REDIRECTS)
    code = text(error.get("code")) or f"http_{status}"
    if code == "unavailable" and status in (403, 404, 410):  # ThreadPage's other word for it
        code = "not_found"
    wait = response.retry_after() or _seconds(details.get("retry_after"))
    if code == "quota_exhausted":
        wait = _seconds_until(details.get("resets_at")) or _QUOTA_WAIT_WHEN_UNTOLD
    return Failure(
        code=code,
        message=text(error.get("message")) or f"HTTP {status}",
        status=status,
        retry_after=wait and min(wait, LONGEST_WAIT),
        reason=text(details.get("reason")),
        scope=text(details.get("scope")),
        manage_url=text(details.get("manage_url")),
        diagnostic_id=text(error.get("diagnostic_id")),
        resync_cursor=_cursor(details.get("resync_cursor")),
    )


def _object(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _cursor(value: object) -> str | None:
    with suppress(msgspec.ValidationError):
        return str(msgspec.convert(value, Cursor))
    return None


def _seconds(value: Any) -> float | None:
    with suppress(TypeError, ValueError):
        if 0 < (seconds := float(value)) < math.inf:
            return seconds
    return None


def _seconds_until(moment: Any) -> float | None:
    with suppress(TypeError, ValueError):
        return max(1.0, (datetime.fromisoformat(moment) - datetime.now(UTC)).total_seconds())
    return None
