"""OAuth 2 client-credentials tokens. The secret goes to `token_url` and nowhere else."""

import asyncio
import time
from base64 import b64encode
from collections.abc import Callable
from contextlib import aclosing, suppress
from http import HTTPStatus
from typing import Annotated
from urllib.parse import quote_plus, urlencode

import msgspec
from yarl import URL

from bridge.config import OAuth
from bridge.http import Access, Culprit, HttpError, Pools, Response, header_lines
from bridge.http.destinations import Network
from bridge.http.excerpts import Scrubber

_TIMEOUT_SECONDS = 8.0
_MAX_ANSWER_BYTES = 64 * 1024
_LONGEST_ERROR = 300
_RENEW_AFTER = 0.8  # of a token's lifetime
_ASSUMED_LIFETIME = 300.0
_TEMPORARY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_SETTINGS = "token_url, client_id, client_secret, client_auth, scope and audience"


class TokenError(Exception):
    def __init__(self, cause: str, advice: str = "") -> None:
        super().__init__(cause)
        self.advice = advice or "Check the OAuth server, and the settings under `oauth`."


class TokenRefused(TokenError):
    """Asking again fails the same way until a person acts."""


class TokenUnavailable(TokenError):
    """The token endpoint did not answer. Waiting may help."""


class _Grant(msgspec.Struct):
    # Visible ASCII only, since the token becomes part of a header.
    access_token: Annotated[str, msgspec.Meta(pattern=r"\A[!-~]+\Z")]
    expires_in: float | None = None


class _Refusal(msgspec.Struct):
    error: str
    error_description: str | None = None


class TokenSource:
    """One cached token, shared by all callers and renewed before it expires."""

    def __init__(
        self,
        config: OAuth,
        clock: Callable[[], float] = time.monotonic,
        destinations: tuple[Network, ...] | None = None,
    ) -> None:
        self._config = config
        self._clock = clock
        self._access = Access(config.proxy, config.tls, destinations)
        self._lock = asyncio.Lock()
        self._token: str | None = None
        self._renew_at = 0.0

    async def token(self) -> str:
        """Raises `TokenRefused` or `TokenUnavailable`."""
        async with self._lock:
            now = self._clock()
            if self._token is None or now >= self._renew_at:
                grant = _read_grant(self._config, await self._request())
                self._token = grant.access_token
                self._renew_at = now + _RENEW_AFTER * (grant.expires_in or _ASSUMED_LIFETIME)
            return self._token

    def invalidate(self) -> None:
        """Forget the token, because a server rejected it."""
        self._token = None

    async def _request(self) -> Response:
        config, url = self._config, URL(self._config.token_url)
        headers = {
            "Content-Type": "application/x-www-form-urlencoded",
            "Accept": "application/json",
        }
        form = {"grant_type": "client_credentials"}
        form |= {key: value for key in ("scope", "audience") if (value := getattr(config, key))}
        if config.client_auth == "basic":
            headers["Authorization"] = f"Basic {_basic_credentials(config)}"
        else:
            form["client_id"] = config.client_id
            form["client_secret"] = config.client_secret.get_secret_value()
        try:
            async with aclosing(Pools()) as pools:  # tokens are too rare to keep a connection
                return await pools.of(url, self._access).request(
                    url.raw_path_qs,
                    header_lines(headers),
                    urlencode(form).encode(),
                    deadline=asyncio.get_running_loop().time() + _TIMEOUT_SECONDS,
                    limit=_MAX_ANSWER_BYTES,
                )
        except TimeoutError:
            raise TokenUnavailable(f"token_url did not answer in {_TIMEOUT_SECONDS:g} s") from None
        except HttpError as error:
            lasting = error.culprit in (Culprit.TLS, Culprit.DESTINATION)
            kind = TokenRefused if lasting else TokenUnavailable
            raise kind(f"token_url did not answer: {error}", error.advice) from None


def _basic_credentials(config: OAuth) -> str:
    secret = config.client_secret.get_secret_value()
    return b64encode(f"{quote_plus(config.client_id)}:{quote_plus(secret)}".encode()).decode()


def _read_grant(config: OAuth, response: Response) -> _Grant:
    status = response.status
    if status == HTTPStatus.OK:
        if len(response.body) >= _MAX_ANSWER_BYTES:
            raise TokenRefused("the answer is too large to be a token: check token_url")
        if not response.whole:
            raise TokenUnavailable("the answer of token_url broke off")
        with suppress(ValueError, RecursionError):
            return msgspec.json.decode(response.body, type=_Grant, strict=False)
    reason = _reason(config, response)
    if status == HTTPStatus.OK:
        raise TokenRefused(f"the answer holds no usable access_token{reason}: check {_SETTINGS}")
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _TEMPORARY:
        raise TokenUnavailable(f"token_url answered {status}{reason}")
    raise TokenRefused(f"token_url answered {status}{reason}: check {_SETTINGS}")


def _reason(config: OAuth, response: Response) -> str:
    """Only a redirect or the standard's two fields are quoted: the rest may hold a token."""
    if target := response.redirect(config.token_url):
        text = f"it redirects to {''.join(target)}"
    else:
        try:
            refusal = msgspec.json.decode(response.body, type=_Refusal)
        except (ValueError, RecursionError):
            return ""
        text = ": ".join(filter(None, (refusal.error, refusal.error_description)))
    secret = config.client_secret.get_secret_value()
    secrets = secret, quote_plus(secret), _basic_credentials(config)
    return f" ({Scrubber(secrets).excerpt(text.encode(), whole=True)[:_LONGEST_ERROR]})"
