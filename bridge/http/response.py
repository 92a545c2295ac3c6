"""A server's answer."""

import time
from collections.abc import Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from urllib.parse import urljoin, urlsplit

import msgspec


class Response(msgspec.Struct, gc=False):
    status: int
    headers: Mapping[str, str]  # by name, in any case
    body: bytes
    whole: bool  # False if the body was too long, too slow, cut off or malformed

    def retry_after(self) -> float | None:
        """From a number of seconds or an HTTP date. None if it is neither, or asks for no wait."""
        value = self.headers.get("Retry-After", "").strip()
        try:
            if value[:1].isdigit():
                seconds = float(value)
            else:
                moment = parsedate_to_datetime(value)
                seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
        return seconds if seconds > 0 else None

    def redirect(self, requested: str) -> tuple[str, str] | None:
        """The origin and the path that it redirects to. A query or credentials may be secret."""
        location = self.headers.get("Location")
        if not (300 <= self.status < 400 and location and location.isprintable()):
            return None
        try:
            target = urlsplit(urljoin(requested, location))
        except ValueError:
            return None
        return f"{target.scheme}://{target.netloc.rpartition('@')[2]}"[:300], target.path
