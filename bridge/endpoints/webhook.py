"""One signed POST for each attempt. Whatever happens is an `Answer`, in time and with no secret."""

import asyncio
import os
import re
import ssl
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from importlib.metadata import version
from urllib.parse import quote

import aiohttp
from yarl import URL

from bridge.config import Endpoint
from bridge.endpoints.bearer import Bearer
from bridge.endpoints.excerpts import Scrubber, secrets_of
from bridge.endpoints.sender import Answer, Outcome, Sender
from bridge.endpoints.signing import Signer
from bridge.events import Message
from bridge.oauth import TokenUnavailable
from bridge.tls import client_context

LONGEST_RETRY_AFTER = 3_600.0

_BODY_SECONDS = 1.0  # the status has decided the outcome, so the body is not worth a long wait
_DRAINED_BYTES = 65_536  # of a delivery's body, read only so that the connection can be reused
_DELIVERED = {status: Answer("delivered", status) for status in range(200, 300)}
_OUTCOMES: dict[int, Outcome] = {
    410: "gone",
    429: "unavailable",
    502: "unavailable",
    503: "unavailable",
    504: "unavailable",
}
_TOKEN_REFUSED = (401, 403)
# What the CloudEvents HTTP binding has percent-encoded: all but visible ASCII, and " and %.
_UNSAFE = re.compile(r"[^!#$&-~]+")


@asynccontextmanager
async def open_webhook(endpoint: Endpoint) -> AsyncIterator[Sender]:
    """Raises `TlsError` if the endpoint's TLS files cannot be used."""
    tls = await asyncio.to_thread(client_context, endpoint.tls) if endpoint.tls else True
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=tls),  # the task bounds the requests
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),  # none: one deadline covers the token and the request
        auto_decompress=False,
    ) as session:
        yield _Webhook(endpoint, session)


class _Webhook:
    def __init__(self, endpoint: Endpoint, session: aiohttp.ClientSession) -> None:
        self._session = session
        # As written: to normalise its escapes would break a signed query.
        self._url = URL(endpoint.url.get_secret_value(), encoded=True)
        self._timeout = endpoint.timeout
        self._signer = Signer(endpoint.secret)
        self._bearer = Bearer(endpoint.oauth) if endpoint.oauth else None
        self._secrets = secrets_of(endpoint)
        self._scrubber = Scrubber(self._secrets)
        self._fixed_headers = {
            "User-Agent": f"threadpage-bridge/{version('threadpage-bridge')}",
            "Content-Type": "application/json",
            "Accept-Encoding": "identity",
            "ce-specversion": "1.0",
        } | {name: value.get_secret_value() for name, value in endpoint.headers.items()}

    async def send(self, message: Message) -> Answer:
        deadline = asyncio.get_running_loop().time() + self._timeout
        tokens: list[str] = []
        try:
            async with asyncio.timeout_at(deadline):
                response = await self._request(message, tokens)
        except TimeoutError:
            late = "OAuth token" if self._bearer and not tokens else "answer"
            return Answer("unavailable", text=f"no {late} within {self._timeout:g} s")
        except Exception as error:  # not only aiohttp's: a malformed host name is a UnicodeError
            return Answer("unavailable", text=_cause(error))
        try:
            if delivered := _DELIVERED.get(response.status):
                if not response.content.is_eof():
                    await _read(response, _DRAINED_BYTES, deadline)
                return delivered
            return await self._failure(response, tokens, deadline)
        finally:
            response.release()  # closes the connection if a part of the body is still to come

    async def _request(self, message: Message, tokens: list[str]) -> aiohttp.ClientResponse:
        """Notes in `tokens` each one that the receiver is shown."""
        headers = self._headers(message)
        if self._bearer is None:
            return await self._post(message, headers)
        tokens.append(await self._bearer.token())
        response = await self._post(message, headers | _authorization(tokens[0]))
        if response.status not in _TOKEN_REFUSED:
            return response
        try:
            tokens.append(await self._bearer.token(refused=tokens[0]))
        except BaseException:
            response.release()
            raise
        if tokens[1] == tokens[0]:
            return response
        response.release()
        return await self._post(message, headers | _authorization(tokens[1]))

    async def _post(self, message: Message, headers: dict[str, str]) -> aiohttp.ClientResponse:
        return await self._session.post(
            self._url, data=message.body, headers=headers, allow_redirects=False
        )

    def _headers(self, message: Message) -> dict[str, str]:
        event_id, timestamp = _encoded(message.id), str(int(time.time()))
        headers = {
            **self._fixed_headers,
            "webhook-id": event_id,
            "webhook-timestamp": timestamp,
            "webhook-signature": self._signer.sign(event_id, timestamp, message.body),
            "ce-id": event_id,
            "ce-type": _encoded(message.type),
            "ce-source": _encoded(message.source),
        }
        if message.subject:
            headers["ce-subject"] = _encoded(message.subject)
        if message.sequence:
            headers["ce-sequence"] = message.sequence
        if message.replay:
            headers["bridge-replay"] = message.replay
        return headers

    async def _failure(
        self, response: aiohttp.ClientResponse, tokens: list[str], deadline: float
    ) -> Answer:
        scrubber = Scrubber([*self._secrets, *tokens]) if tokens else self._scrubber
        body, whole = await _read(response, scrubber.needed_bytes, deadline)
        return Answer(
            _OUTCOMES.get(response.status, "rejected"),
            response.status,
            scrubber.excerpt(body, whole=whole),
            _retry_after(response.headers.get("Retry-After", "")),
        )


def _authorization(token: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {token}"}


def _encoded(text: str) -> str:
    return _UNSAFE.sub(_percent_escapes, text)


def _percent_escapes(match: re.Match[str]) -> str:
    return quote(match[0], errors="surrogatepass")


async def _read(
    response: aiohttp.ClientResponse, limit: int, deadline: float
) -> tuple[bytes, bool]:
    """What comes of the body in time, up to `limit` bytes, and whether that is all of it."""
    body = b""
    until = min(deadline, asyncio.get_running_loop().time() + _BODY_SECONDS)
    with suppress(Exception):  # a broken body takes nothing away from the status
        async with asyncio.timeout_at(until):
            while len(body) < limit:
                if not (part := await response.content.read(limit - len(body))):
                    return body, True
                body += part
    return body, False


def _retry_after(value: str) -> float | None:
    """From a number of seconds or an HTTP date. None if it is neither, or asks for no wait."""
    try:
        if value[:1].isdigit():
            seconds = float(value)
        else:
            moment = parsedate_to_datetime(value)
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
    return min(seconds, LONGEST_RETRY_AFTER) if seconds > 0 else None


def _cause(error: Exception) -> str:
    """Never aiohttp's own text, which may quote the URL or the answer."""
    match error:
        case TokenUnavailable():
            return f"no OAuth token: {error}"
        case aiohttp.ClientConnectorDNSError():
            return "the host name was not found"
        case aiohttp.ClientConnectorCertificateError():
            reason = getattr(error.certificate_error, "verify_message", "no reason given")
            return f"the receiver's certificate is not trusted ({reason}); check tls.ca_file"
        case ssl.SSLError() | Exception(__cause__=ssl.SSLError()):
            reason = getattr(error.__cause__ or error, "reason", "no reason given")
            return f"TLS failed ({reason}); check the url's scheme and the tls settings"
        case OSError(errno=int(number)):
            return f"the connection failed ({os.strerror(number)})"
        case aiohttp.ClientConnectionError():
            return "the connection was closed without an answer"
        case aiohttp.ClientResponseError():
            return "the answer is not valid HTTP"
        case _:
            return f"the request failed ({type(error).__name__})"
