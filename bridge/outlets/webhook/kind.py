"""One signed POST for each attempt. Whatever happens is an `Answer`, in time and with no secret."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import aclosing, asynccontextmanager, nullcontext

from yarl import URL

from bridge.delivery.kind import Answer, EndpointKind, Sender
from bridge.events import Message, fingerprint
from bridge.http import HttpError, Pool, Pools, Response, header_lines
from bridge.http.pool import RETRIED_DIAL_SECONDS
from bridge.oauth import TokenError, TokenSource
from bridge.outlets.webhook.answers import answer_of, outage_of, pool_for
from bridge.outlets.webhook.bearer import Bearer
from bridge.outlets.webhook.gaps import GapNotingSender, UnsentGaps
from bridge.outlets.webhook.headers import Headers
from bridge.outlets.webhook.settings import WebhookSettings
from bridge.task import Condition, Context

_BODY_SECONDS = 1.0  # the status has decided the outcome, so the body is not worth a long wait
_BODY_BYTES = 65_536  # most of it is read only so that the connection can be used again
_DELIVERED = {status: Answer("delivered", status) for status in range(200, 300)}
_TOKEN_REFUSED = (401, 403)


class WebhookKind(EndpointKind):
    def __init__(self, context: Context, endpoint: WebhookSettings) -> None:
        self._pools = context.pools
        self._endpoint = endpoint
        self._gaps = UnsentGaps(context)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Sender]:
        async with open_webhook(self._endpoint, self._pools) as webhook:
            yield GapNotingSender(webhook, self._gaps) if self._endpoint.body else webhook

    def claims(self) -> list[str]:
        return [f"URL {fingerprint(self._endpoint.url.get_secret_value())}"]

    def changes(self, dead: Sequence[Message]) -> dict[str, bytes | None]:
        return self._gaps.take_changes()

    def condition(self) -> Condition | None:
        return self._gaps.condition()

    def acknowledge(self) -> None:
        self._gaps.acknowledge()


@asynccontextmanager
async def open_webhook(
    endpoint: WebhookSettings, shared: Pools | None = None
) -> AsyncIterator["Webhook"]:
    """Raises `Blocked` if the endpoint's TLS files cannot be used."""
    # As written: to normalise its escapes would break a signed query.
    url = URL(endpoint.url.get_secret_value(), encoded=True)
    async with nullcontext(shared) if shared else aclosing(Pools()) as pools:
        yield Webhook(endpoint, await pool_for(pools, url, endpoint), url.raw_path_qs)


class Webhook:
    def __init__(self, endpoint: WebhookSettings, pool: Pool, target: str) -> None:
        self.quotes_successes = False
        self._endpoint = endpoint
        self._template = endpoint.body
        self._pool = pool
        self._late_dials = pool.late_dials
        self._target = target
        self._now = asyncio.get_running_loop().time
        self._timeout = endpoint.timeout
        self._headers = Headers(endpoint)
        self._bearer = None
        if oauth := endpoint.oauth:
            oauth = oauth.inheriting(proxy=endpoint.proxy)
            self._bearer = Bearer(TokenSource(oauth, destinations=endpoint.destinations))

    async def send(self, message: Message) -> Answer:
        body = message.body
        if self._template:
            try:
                body = self._template.render(body)
            except ValueError as error:
                return Answer("hopeless", text=str(error))
        deadline, headers = self._now() + self._timeout, self._headers.lines(message, body)
        tokens: list[str] = []
        try:
            if self._bearer:
                response = await self._post_with_token(
                    self._bearer, body, headers, deadline, tokens
                )
            else:
                response = await self._post(body, headers, deadline)
        except TimeoutError:
            late = "OAuth token" if self._bearer and not tokens else "answer"
            return Answer("unavailable", text=f"no {late} within {self._timeout:g} s")
        except TokenError as error:
            return Answer("unavailable", text=f"no OAuth token: {error}", advice=error.advice)
        except HttpError as error:
            return outage_of(error)
        if (delivered := _DELIVERED.get(response.status)) and not self.quotes_successes:
            if self._late_dials == self._pool.late_dials:
                return delivered
            if self._now() - (deadline - self._timeout) < RETRIED_DIAL_SECONDS:
                return delivered  # the late one is another request's
            self._late_dials = self._pool.late_dials
            return Answer("delivered", response.status, overflowed=True)
        secrets, url = self._endpoint.secrets(), self._endpoint.url.get_secret_value()
        return answer_of(response, (*secrets, *tokens), url, self._pool)

    async def _post_with_token(
        self, bearer: Bearer, body: bytes, headers: str, deadline: float, tokens: list[str]
    ) -> Response:
        """Notes in `tokens` each one that the receiver is shown."""

        async def token(refused: str | None) -> str:
            async with asyncio.timeout_at(deadline):
                tokens.append(await bearer.token(refused))
            return headers + header_lines({"Authorization": f"Bearer {tokens[-1]}"})

        response = await self._post(body, await token(None), deadline)
        if response.status not in _TOKEN_REFUSED:
            return response
        renewed = await token(tokens[0])
        return response if tokens[1] == tokens[0] else await self._post(body, renewed, deadline)

    def _post(self, body: bytes, headers: str, deadline: float) -> Awaitable[Response]:
        return self._pool.request(
            self._target,
            headers,
            body,
            deadline=deadline,
            limit=_BODY_BYTES,
            body_seconds=_BODY_SECONDS,
        )
