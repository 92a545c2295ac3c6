"""The routes of Application Requests, and only the fields that its document confirms."""

import asyncio
from typing import Annotated, TypeVar
from urllib.parse import quote

import msgspec
import orjson
from yarl import URL

from bridge.delivery.kind import Answer, AttemptOutcome
from bridge.http import HttpError, NotSent, Pool, Response, header_lines
from bridge.outlets.agent.settings import AgentSettings
from bridge.outlets.webhook.answers import answer_of, outage_of
from bridge.threadpage.notes import Id

T = TypeVar("T")

MAX_ANSWER_BYTES = 16 * 2**20


class Acceptance(msgspec.Struct):
    request_id: Id
    cursor: str


class Detail(msgspec.Struct):
    revision: int
    publication_state: Annotated[str, msgspec.Meta(max_length=100)]
    execution_state: Annotated[str, msgspec.Meta(max_length=100)]
    response_state: Annotated[str, msgspec.Meta(max_length=100)]
    content_purged: bool = False


class Waited(msgspec.Struct):
    changed: bool
    cursor: str


class Replies(msgspec.Struct):
    results: list[msgspec.Raw]
    next_cursor: str | None


class CallFailed(Exception):
    def __init__(self, answer: Answer, *, sent: bool = True) -> None:
        self.answer = answer
        self.sent = sent


class AgentApi:
    """Each call raises `CallFailed`, whose text holds no secret."""

    def __init__(self, endpoint: AgentSettings, pool: Pool) -> None:
        key = endpoint.api_key.get_secret_value()
        self._pool = pool
        self._requests = (
            f"{URL(endpoint.api_url).raw_path.rstrip('/')}/agents/{endpoint.agent_id}/requests/"
        )
        self._headers = header_lines({"X-Api-Key": key, "Content-Type": "application/json"})
        self._timeout = endpoint.timeout
        self._key, self._url = key, endpoint.api_url

    async def submit(self, key: str, body: str) -> Acceptance:
        headers = header_lines({"Idempotency-Key": key})
        return await self._call("", Acceptance, body.encode(), headers)

    async def may_read(self) -> bool:
        try:
            await self._call("?limit=1", msgspec.Raw)
        except CallFailed:
            return False
        return True

    async def detail(self, request_id: str) -> Detail:
        return await self._call(f"{quote(request_id, safe='')}/", Detail)

    async def wait(self, request_id: str, cursor: str, seconds: int) -> Waited:
        body = orjson.dumps({"cursor": cursor, "timeout_seconds": seconds})
        return await self._call(f"{quote(request_id, safe='')}/wait/", Waited, body, wait=seconds)

    async def replies(self, request_id: str, cursor: str | None) -> Replies:
        query = "limit=100" + (f"&cursor={quote(cursor, safe='')}" if cursor else "")
        return await self._call(f"{quote(request_id, safe='')}/responses/?{query}", Replies)

    async def _call(
        self,
        route: str,
        shape: type[T],
        body: bytes | None = None,
        headers: str = "",
        wait: int = 0,
    ) -> T:
        response = await self._request(route, body, headers, wait + self._timeout)
        if not 200 <= response.status < 300:
            raise CallFailed(answer_of(response, [self._key], self._url, self._pool))
        try:
            return msgspec.json.decode(response.body, type=shape)
        except (ValueError, RecursionError) as error:
            outcome: AttemptOutcome = "rejected" if response.whole else "unavailable"
            raise CallFailed(
                Answer(outcome, None, f"the answer is not understood: {error}")
            ) from None

    async def _request(
        self, route: str, body: bytes | None, headers: str, seconds: float
    ) -> Response:
        deadline = asyncio.get_running_loop().time() + seconds
        try:
            return await self._pool.request(
                self._requests + route,
                self._headers + headers,
                body,
                deadline=deadline,
                limit=MAX_ANSWER_BYTES,
            )
        except TimeoutError:
            raise CallFailed(
                Answer("unavailable", text=f"no answer within {seconds:g} s")
            ) from None
        except HttpError as error:
            raise CallFailed(outage_of(error), sent=not isinstance(error, NotSent)) from None
