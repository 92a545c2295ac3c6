"""A cursor is honoured only by the subscription that signed it, and only for seven days."""

import hmac
import secrets

from .clock import DAY

LIFETIME = 7 * DAY


class Cursors:
    def __init__(self) -> None:
        self._key = secrets.token_bytes(16)

    def issue(self, position: int, now: float) -> str:
        return self._sign(f"{position:x}.{int(now * 1e6):x}")

    def position(self, cursor: str, now: float) -> int | None:
        """Where the cursor points, or None if it is foreign or too old."""
        claim = cursor.rpartition(".")[0]
        if not cursor.isascii() or cursor != self._sign(claim):
            return None
        position, issued = (int(part, 16) for part in claim.split("."))
        return position if now - issued / 1e6 <= LIFETIME else None

    def _sign(self, claim: str) -> str:
        return f"{claim}.{hmac.digest(self._key, claim.encode(), 'sha256')[:12].hex()}"
