"""The start of a server's answer, fit to store and show: short, printable and with no secret."""

import html
import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, unquote

EXCERPT_BYTES = 1_024

_HIDDEN = b"[hidden]"
_SEPARATORS = re.compile(r"[/?&=;, ]|^whsec_")
_SHORTEST_PART = 4  # a shorter one guards nothing, and would blot out ordinary words


class Scrubber:
    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {form for secret in secrets if secret for form in _forms(secret)}
        longest_first = sorted(forms, key=len, reverse=True)
        self._secret = re.compile(b"|".join(map(re.escape, longest_first)) or b"(?!)")
        self._longest = max(map(len, forms), default=0)

    def excerpt(self, body: bytes, *, whole: bool) -> str:
        # A body that was cut off may end in a part of a secret, which no search would find.
        end = min(EXCERPT_BYTES, len(body) if whole else max(0, len(body) - self._longest))
        for match in self._secret.finditer(body, 0, end + self._longest):
            if match.start() < end < match.end():
                end = match.end()
        text = self._secret.sub(_HIDDEN, body[:end])[:EXCERPT_BYTES].decode(errors="ignore")
        return "".join(letter if letter.isprintable() else " " for letter in text).strip()


def _forms(secret: str) -> Iterator[bytes]:
    """The secret and its parts, as a server may echo them in a URL, in JSON or in HTML."""
    parts = [part for part in _SEPARATORS.split(secret) if len(part) >= _SHORTEST_PART]
    for part in (secret, *parts):
        for text in (part, unquote(part)):
            in_json = json.dumps(text)[1:-1]
            escaped = (
                quote(text, safe=""),
                in_json,
                in_json.replace("/", r"\/"),
                html.escape(text),
            )
            yield from (form.encode() for form in (text, *escaped))
