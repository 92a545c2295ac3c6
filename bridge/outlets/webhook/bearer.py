"""A receiver's OAuth token. However many requests fail at once, `token_url` is asked once."""

import asyncio
import time

from bridge.oauth import TokenError, TokenSource

_QUIET_SECONDS = 1.0  # after a failure to get a token, and after replacing a refused one


class Bearer:
    def __init__(self, source: TokenSource) -> None:
        self._source = source
        self._lock = asyncio.Lock()
        self._token: str | None = None
        self._failure = "", ""  # the cause and the advice
        self._ask_at = 0.0
        self._replace_at = 0.0

    async def token(self, refused: str | None = None) -> str:
        """Raises `TokenError`. Gives `refused` back if no other is to be had just now."""
        async with self._lock:
            now = time.monotonic()
            if now < self._ask_at:
                raise TokenError(*self._failure)
            replace = refused is not None and refused == self._token and now >= self._replace_at
            if replace:
                self._source.invalidate()
            try:
                self._token = await self._source.token()
            except TokenError as error:
                self._failure = str(error), error.advice
                self._ask_at = time.monotonic() + _QUIET_SECONDS
                raise
            if replace:
                self._replace_at = time.monotonic() + _QUIET_SECONDS
            return self._token
