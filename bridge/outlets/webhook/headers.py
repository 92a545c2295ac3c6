"""A webhook's headers. Text from an event is percent-encoded, which leaves no line break in it."""

import re
import time
from functools import lru_cache
from urllib.parse import quote

from bridge.events import Message
from bridge.http import header_lines
from bridge.outlets.webhook.settings import WebhookSettings
from bridge.outlets.webhook.signing import Signer

# What the CloudEvents HTTP binding has percent-encoded: all but visible ASCII, and " and %.
_UNSAFE = re.compile(r"[^!#$&-~]+")


class Headers:
    def __init__(self, endpoint: WebhookSettings) -> None:
        self._sign = Signer(endpoint.secret or ()).sign if endpoint.signed else None
        self._fixed = header_lines(
            {"Content-Type": "application/json", "ce-specversion": "1.0"}
            | {name: value.get_secret_value() for name, value in endpoint.headers.items()}
        )

    def lines(self, message: Message, body: bytes) -> str:
        event_id, subject, sequence = message.id, message.subject or "", message.sequence or ""
        text = f"{event_id}{subject}{sequence}"  # these tests take a third of the pattern's time
        if not (text.isascii() and text.isprintable()) or " " in text or '"' in text or "%" in text:
            event_id, subject, sequence = map(_encoded, (event_id, subject, sequence))
        timestamp = int(time.time())
        lines = (
            f"{self._fixed}"
            f"webhook-id: {event_id}\r\n"
            f"webhook-timestamp: {timestamp}\r\n"
            f"ce-id: {event_id}\r\n"
            f"{_common_lines(message.type, message.source, message.account)}"
        )
        if self._sign:
            lines += f"webhook-signature: {self._sign(event_id, timestamp, body)}\r\n"
        if subject:
            lines += f"ce-subject: {subject}\r\n"
        if sequence:
            lines += f"ce-sequence: {sequence}\r\n"
        if message.replay:
            lines += f"bridge-replay: {_encoded(message.replay)}\r\n"
        return lines


@lru_cache(1_024)
def _common_lines(type_: str, source: str, account: str | None) -> str:
    lines = f"ce-type: {_encoded(type_)}\r\nce-source: {_encoded(source)}\r\n"
    return lines + (f"ce-account: {_encoded(account)}\r\n" if account else "")


def _encoded(text: str) -> str:
    return _UNSAFE.sub(lambda match: quote(match[0], errors="surrogatepass"), text)
