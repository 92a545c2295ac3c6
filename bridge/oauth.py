"""OAuth 2 client-credentials tokens. The secret goes to `token_url` and nowhere else."""

import asyncio
import time
from base64 import b64encode
from collections.abc import Callable
from http import HTTPStatus
from typing import Annotated
from urllib.parse import quote_plus

import aiohttp
import msgspec

from bridge.config import OAuth

_TIMEOUT = aiohttp.ClientTimeout(total=8)
_MAX_ANSWER_BYTES = 64 * 1024
_RENEW_AFTER = 0.8  # of a token's lifetime
_ASSUMED_LIFETIME = 300.0
_TEMPORARY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class TokenRefused(Exception):
    """Asking again fails the same way until a person acts."""


class TokenUnavailable(Exception):
    """The token endpoint did not answer. Waiting may help."""


class _Grant(msgspec.Struct):
    # Visible ASCII only, since the token becomes part of a header.
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z")]
    expires_in: float | None = None


class TokenSource:
    """One cached token, shared by all callers and renewed before it expires."""

    def __init__(self, config: OAuth, clock: Callable[[], float] = time.monotonic) -> None:
        self._config = config
        self._clock = clock
        self._lock = asyncio.Lock()
        self._token: str | None = None
        self._renew_at = 0.0

    async def token(self) -> str:
        async with self._lock:
            now = self._clock()
            if self._token is None or now >= self._renew_at:
                grant = await self._request()
                self._token = grant.access_token
                self._renew_at = now + _RENEW_AFTER * (grant.expires_in or _ASSUMED_LIFETIME)
            return self._token

    def invalidate(self) -> None:
        """Forget the token, because a server rejected it."""
        self._token = None

    async def _request(self) -> _Grant:
        config = self._config
        form = {"grant_type": "client_credentials"}
        if config.scope:
            form["scope"] = config.scope
        secret = config.client_secret.get_secret_value()
        credentials = f"{quote_plus(config.client_id)}:{quote_plus(secret)}"
        headers = {"Authorization": f"Basic {b64encode(credentials.encode()).decode()}"}
        try:
            async with (
                aiohttp.ClientSession(timeout=_TIMEOUT, headers=headers) as session,
                session.post(str(config.token_url), data=form, allow_redirects=False) as response,
            ):
                return await _read_grant(response)
        except aiohttp.ClientConnectorCertificateError:
            raise TokenRefused("the certificate of token_url is not trusted") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise TokenUnavailable(f"token_url did not answer ({type(error).__name__})") from None


async def _read_grant(response: aiohttp.ClientResponse) -> _Grant:
    """No error quotes the answer, which may hold a token or echo the secret."""
    if response.status >= HTTPStatus.INTERNAL_SERVER_ERROR or response.status in _TEMPORARY:
        raise TokenUnavailable(f"token_url answered {response.status}")
    if response.status != HTTPStatus.OK:
        raise TokenRefused(
            f"token_url answered {response.status}: "
            "check token_url, client_id, client_secret and scope"
        )
    body = bytearray()
    async for part in response.content.iter_any():
        body += part
        if len(body) > _MAX_ANSWER_BYTES:
            raise TokenRefused("the answer is too large to be a token: check token_url")
    try:
        return msgspec.json.decode(body, type=_Grant, strict=False)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise TokenRefused("the answer holds no usable access_token: check token_url") from None
