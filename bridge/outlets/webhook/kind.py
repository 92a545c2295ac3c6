"""One signed POST for each attempt. Whatever happens is an `Answer`, in time and with no secret."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, closing
from functools import lru_cache
from urllib.parse import quote

from yarl import URL

from bridge.delivery.kind import Answer, EndpointKind, Sender, failure_of, tls_context
from bridge.events import Message, fingerprint
from bridge.http import HttpError, Pool, Response, header_lines
from bridge.oauth import TokenUnavailable
from bridge.outlets.webhook.bearer import Bearer
from bridge.outlets.webhook.excerpts import Scrubber, secrets_of
from bridge.outlets.webhook.settings import WebhookSettings
from bridge.outlets.webhook.signing import Signer
from bridge.task import Context

_BODY_SECONDS = 1.0  # the status has decided the outcome, so the body is not worth a long wait
_BODY_BYTES = 65_536  # most of it is read only so that the connection can be used again
_DELIVERED = {status: Answer("delivered", status) for status in range(200, 300)}
_TOKEN_REFUSED = (401, 403)
# What the CloudEvents HTTP binding has percent-encoded: all but visible ASCII, and " and %.
_UNSAFE = re.compile(r"[^!#$&-~]+")


class WebhookKind(EndpointKind):
    def __init__(self, context: Context, endpoint: WebhookSettings) -> None:
        self._endpoint = endpoint

    def open(self) -> AbstractAsyncContextManager[Sender]:
        return open_webhook(self._endpoint)

    def claims(self) -> list[str]:
        return [f"URL {fingerprint(self._endpoint.url.get_secret_value())}"]


@asynccontextmanager
async def open_webhook(endpoint: WebhookSettings) -> AsyncIterator[Sender]:
    """Raises `Blocked` if the endpoint's TLS files cannot be used."""
    tls = await tls_context(endpoint.tls)
    # As written: to normalise its escapes would break a signed query.
    url = URL(endpoint.url.get_secret_value(), encoded=True)
    with closing(Pool(url, tls)) as pool:
        yield _Webhook(endpoint, pool, url.raw_path_qs)


class _Webhook:
    def __init__(self, endpoint: WebhookSettings, pool: Pool, target: str) -> None:
        self._pool = pool
        self._target = target
        self._now = asyncio.get_running_loop().time
        self._timeout = endpoint.timeout
        self._signer = Signer(endpoint.secret)
        self._bearer = Bearer(endpoint.oauth) if endpoint.oauth else None
        self._secrets = secrets_of(endpoint)
        self._scrubber = Scrubber(self._secrets)
        self._fixed_headers = header_lines(
            {"Content-Type": "application/json", "ce-specversion": "1.0"}
            | {name: value.get_secret_value() for name, value in endpoint.headers.items()}
        )

    async def send(self, message: Message) -> Answer:
        deadline, headers = self._now() + self._timeout, self._headers(message)
        tokens: list[str] = []
        try:
            if self._bearer:
                response = await self._post_with_token(
                    self._bearer, message, headers, deadline, tokens
                )
            else:
                response = await self._post(message, headers, deadline)
        except TimeoutError:
            late = "OAuth token" if self._bearer and not tokens else "answer"
            return Answer("unavailable", text=f"no {late} within {self._timeout:g} s")
        except TokenUnavailable as error:
            return Answer("unavailable", text=f"no OAuth token: {error}")
        except HttpError as error:
            return Answer("unavailable", text=str(error))
        if delivered := _DELIVERED.get(response.status):
            return delivered
        scrubber = Scrubber([*self._secrets, *tokens]) if tokens else self._scrubber
        return failure_of(response, scrubber.excerpt(response.body, whole=response.whole))

    async def _post_with_token(
        self, bearer: Bearer, message: Message, headers: str, deadline: float, tokens: list[str]
    ) -> Response:
        """Notes in `tokens` each one that the receiver is shown."""

        async def token(refused: str | None) -> str:
            async with asyncio.timeout_at(deadline):
                tokens.append(await bearer.token(refused))
            return headers + header_lines({"Authorization": f"Bearer {tokens[-1]}"})

        response = await self._post(message, await token(None), deadline)
        if response.status not in _TOKEN_REFUSED:
            return response
        renewed = await token(tokens[0])
        return response if tokens[1] == tokens[0] else await self._post(message, renewed, deadline)

    def _post(self, message: Message, headers: str, deadline: float) -> Awaitable[Response]:
        return self._pool.request(
            self._target,
            headers,
            message.body,
            deadline=deadline,
            limit=_BODY_BYTES,
            body_seconds=_BODY_SECONDS,
        )

    def _headers(self, message: Message) -> str:
        """Text from an event goes in only through `_encoded`, which leaves no line break."""
        event_id, timestamp = _encoded(message.id), str(int(time.time()))
        headers = (
            f"{self._fixed_headers}"
            f"webhook-id: {event_id}\r\n"
            f"webhook-timestamp: {timestamp}\r\n"
            f"webhook-signature: {self._signer.sign(event_id, timestamp, message.body)}\r\n"
            f"ce-id: {event_id}\r\n"
            f"{_kind_headers(message.type, message.source)}"
        )
        if message.subject:
            headers += f"ce-subject: {_encoded(message.subject)}\r\n"
        if message.sequence:
            headers += f"ce-sequence: {_encoded(message.sequence)}\r\n"
        if message.replay:
            headers += f"bridge-replay: {_encoded(message.replay)}\r\n"
        return headers


@lru_cache(1_024)
def _kind_headers(type_: str, source: str) -> str:
    return f"ce-type: {_encoded(type_)}\r\nce-source: {_encoded(source)}\r\n"


def _encoded(text: str) -> str:
    return _UNSAFE.sub(_percent_escapes, text)


def _percent_escapes(match: re.Match[str]) -> str:
    return quote(match[0], errors="surrogatepass")
