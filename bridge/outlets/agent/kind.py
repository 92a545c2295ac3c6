"""Makes one request of each event, however often an answer is lost or the gateway dies.

The body and its key are durable before the post. The acceptance is committed with the position that
passes the event, so until then a restart posts the same again, and gets the same request.
"""

import asyncio
import time
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import msgspec
import orjson
from yarl import URL

from bridge.delivery.kind import Answer, EndpointKind, Sender
from bridge.events import GAP, Message, fingerprint
from bridge.outlets.agent.api import AgentApi, CallFailed
from bridge.outlets.agent.following import Following, Waits
from bridge.outlets.agent.outbox import open_outbox
from bridge.outlets.agent.settings import AgentSettings
from bridge.outlets.agent.state import REQUESTS, Request, Submission, submission_key
from bridge.outlets.webhook.answers import pool_for
from bridge.task import Commit, Condition, Context

KEY_SECONDS = 23.5 * 3_600  # a key lasts 24 hours by the service's clock
MOST_FOLLOWED = 10_000

_KEY_REFUSED = Condition(
    "key_refused",
    "operator",
    "The service refuses the key for this agent. Check api_key, agent_id and api_url. Events wait.",
)
_NOT_ADMITTED = Condition(
    "not_admitted",
    "operator",
    "The key may read, but new requests are refused: admission is disabled, the agent is inactive, "
    "or the key lacks agents:operate. Events wait.",
)
_NOT_FOLLOWING = Condition("not_following", advice="Nothing yet: open requests cannot be read.")


class AgentKind(EndpointKind):
    def __init__(self, context: Context, endpoint: AgentSettings) -> None:
        self._context = context
        self._endpoint = endpoint
        self._principal = fingerprint(self.claims(), endpoint.api_key.get_secret_value())
        self._topic = context.topics.events
        slots = endpoint.waits_at_once
        principal = endpoint.api_url, endpoint.api_key, slots
        self._waits = context.common.get(principal, lambda: Waits(slots))
        self._staged: dict[str, bytes | None] = {}
        self._refusal: Condition | None = None
        self._following: Following | None = None

    @asynccontextmanager
    async def open(self) -> AsyncIterator[Sender]:
        context, endpoint = self._context, self._endpoint
        outbox = await open_outbox(context, self._topic)
        pool = await pool_for(context.pools, URL(endpoint.api_url), endpoint)
        self._api = AgentApi(endpoint, pool)
        self._following = Following(context, endpoint, self._api, outbox, self._waits)
        async with asyncio.TaskGroup() as group:
            running = group.create_task(self._following.run(), name=f"{context.id} replies")
            yield self
            running.cancel()

    def claims(self) -> list[str]:
        return [f"agent {fingerprint(self._endpoint.api_url, self._endpoint.agent_id)}"]

    def changes(self, dead: Sequence[Message]) -> dict[str, bytes | None]:
        staged, self._staged = self._staged, {}
        if staged and self._following:
            self._following.more.set()
        return staged | dict.fromkeys(map(submission_key, dead))

    def condition(self) -> Condition | None:
        failure = self._following.failure if self._following and self._following.count else None
        if self._refusal or not failure:
            return self._refusal
        known = _KEY_REFUSED if failure.status in (401, 403) else _NOT_FOLLOWING
        return msgspec.structs.replace(known, error=failure.text)

    def figures(self) -> dict[str, float]:
        return {"followed_requests": self._following.count if self._following else 0}

    async def send(self, message: Message) -> Answer:
        if message.type == GAP:  # its own gap, which no filter sees
            return Answer("delivered", was_sent=False)
        if self._following and self._following.count >= MOST_FOLLOWED:
            return Answer("unavailable", 429, f"{MOST_FOLLOWED:,} requests are still open", 10)
        key = submission_key(message)
        try:
            submission = self._submission(key, message)
        except ValueError as error:
            return Answer("hopeless", text=str(error))
        doubt = submission.in_doubt_since
        if doubt and time.time() - doubt > KEY_SECONDS:
            return Answer("hopeless", text="it may have been accepted, and its key has expired")
        if doubt and submission.principal != self._principal:
            return Answer("hopeless", text="it may have been accepted under another key or agent")
        submission.in_doubt_since, submission.principal = doubt or time.time(), self._principal
        await self._context.commit(Commit(state={key: msgspec.json.encode(submission)}))
        try:
            accepted = await self._api.submit(submission.key, submission.body)
        except CallFailed as failure:
            if not failure.sent or 400 <= (failure.answer.status or 0) < 500:
                submission.in_doubt_since = doubt  # this try, at least, made no request
                self._context.queue(Commit(state={key: msgspec.json.encode(submission)}))
            return await self._explained(failure.answer)
        request = Request(
            accepted.request_id, message.id, message.feed, time.time(), accepted.cursor
        )
        request.account = message.account
        self._staged |= {key: None, REQUESTS + request.id: msgspec.json.encode(request)}
        self._refusal = None
        return Answer("delivered", 202)

    def _submission(self, key: str, message: Message) -> Submission:
        if stored := self._context.state.get(key):
            return msgspec.json.decode(stored, type=Submission)
        fields = {
            "body": self._endpoint.render(message.body),
            "client_reference": message.id[:255],
        }
        return Submission(str(uuid.uuid4()), orjson.dumps(fields).decode(), None)

    async def _explained(self, answer: Answer) -> Answer:
        self._refusal = None
        if answer.status == 409:
            return Answer("hopeless", 409, f"its key was used for another request: {answer.text}")
        if answer.status == 404 and "original_response_not_retained" in answer.text:
            return Answer("hopeless", 404, "it was accepted earlier, and has been purged since")
        if answer.status not in (401, 403, 404, 503):
            return answer
        # The error's shape is unknown, but reads go on while admission is disabled.
        if answer.status != 401 and not answer.retry_after and await self._api.may_read():
            self._refusal = msgspec.structs.replace(_NOT_ADMITTED, error=answer.text)
        elif answer.status != 503:
            self._refusal = msgspec.structs.replace(_KEY_REFUSED, error=answer.text)
        return msgspec.structs.replace(answer, outcome="unavailable")
