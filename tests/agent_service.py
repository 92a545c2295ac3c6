"""Application Requests as its document describes it, with faults on demand."""

import asyncio
import json
import random
import uuid
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import pytest
from aiohttp import web

KEY, AGENT = "agent-key-123", "5b1f0c52-7a3e-4c1d-9d55-0e6f6a1b2c3d"


@dataclass
class Request:
    body: str
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    revision: int = 1
    states: tuple = ("pending", "not_started", "none")
    replies: list = field(default_factory=list)
    purged: bool = False
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    def change(self, execution, response="none", replies=()):
        self.states, self.revision = ("queued", execution, response), self.revision + 1
        self.replies += [{"text": text} for text in replies]
        self.changed.set()
        self.changed = asyncio.Event()

    def detail(self):
        names = "publication_state", "execution_state", "response_state"
        states = dict(zip(names, self.states, strict=True))
        return {
            "request_id": self.id,
            "revision": self.revision,
            "content_purged": self.purged,
            **states,
        }


class AgentService:
    def __init__(self):
        self.url = None
        self.requests = {}
        self.key = KEY
        self.admitting = True
        self.outage = None  # a status for every call
        self.waits_refused = False
        self.hasty = None  # the `changed` with which every wait is answered at once
        self.restless = False  # each of those answers raises the revision
        self.refusal = None  # a response to every submission
        self.lose_answers = self.limit = 0.0  # chances
        self.on_accept = lambda request: None
        self.posts, self.waits, self.over_capacity = Counter(), Counter(), 0
        self._by_key, self._waiting, self._chance = {}, 0, random.Random(9)

    def endpoint(self, **settings):
        known = {"kind": "agent_request", "api_url": self.url, "agent_id": AGENT, "api_key": KEY}
        return known | {"body": "Triage {id}", "retry_schedule": [0.05] * 20} | settings

    def app(self):
        @web.middleware
        async def gate(request, handler):
            if request.headers.get("X-Api-Key") != self.key:
                return web.json_response({"detail": request.headers["X-Api-Key"]}, status=401)
            if self.outage:
                return web.Response(status=self.outage)
            if self._chance.random() < self.limit:
                return web.Response(status=429, headers={"Retry-After": "0.01"})
            return await handler(request)

        app, base = web.Application(middlewares=[gate]), f"/api/v1/agents/{AGENT}/requests/"
        app.router.add_post(base, self._submit)
        app.router.add_get(base, self._list)
        app.router.add_get(base + "{id}/", self._detail)
        app.router.add_get(base + "{id}/responses/", self._responses)
        app.router.add_post(base + "{id}/wait/", self._wait)
        return app

    async def _submit(self, http):
        key, raw = http.headers["Idempotency-Key"], await http.read()
        self.posts[key] += 1
        if self.refusal:
            return self.refusal()
        if key not in self._by_key:
            if not self.admitting:
                return web.json_response({"detail": "disabled"}, status=403)
            fields = json.loads(raw)
            assert fields.keys() <= {"body", "client_reference"}
            request = Request(fields["body"])
            self.requests[request.id], self._by_key[key] = request, (raw, request, request.detail())
            self.on_accept(request)
        first, request, acceptance = self._by_key[key]
        if raw != first:
            return web.Response(status=409)
        if self._chance.random() < self.lose_answers:
            http.transport.abort()
        return web.json_response(acceptance | {"cursor": "1"}, status=202)

    async def _list(self, http):
        return web.json_response({"results": [], "next_cursor": None})

    async def _detail(self, http):
        return web.json_response(self._find(http).detail())

    async def _responses(self, http):
        start, replies = int(http.query.get("cursor", 0)), self._find(http).replies
        end = start + int(http.query["limit"])
        following = str(end) if end < len(replies) else None
        return web.json_response({"results": replies[start:end], "next_cursor": following})

    async def _wait(self, http):
        request, asked = self._find(http), await http.json()
        assert 0 <= asked["timeout_seconds"] <= 30
        if self.waits_refused:
            return web.Response(status=400)
        if self.hasty is not None:
            self.waits[request.id] += 1
            request.revision += self.restless
            return web.json_response({"changed": self.hasty, "cursor": asked["cursor"]})
        if self._waiting >= 4:
            self.over_capacity += 1
            return web.Response(status=429, headers={"Retry-After": "1"})
        self.waits[request.id] += 1
        self._waiting += 1
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(asked["timeout_seconds"] / 10):  # its clock runs fast
                    if str(request.revision) == asked["cursor"]:
                        await request.changed.wait()
        finally:
            self._waiting -= 1
        cursor = str(request.revision)
        return web.json_response({"changed": cursor != asked["cursor"], "cursor": cursor})

    def _find(self, http):
        if http.match_info["id"] not in self.requests:
            raise web.HTTPNotFound
        return self.requests[http.match_info["id"]]


@pytest.fixture
async def agents(aiohttp_server, monkeypatch):
    monkeypatch.setattr("bridge.outlets.agent.following.EARLY_SHARE", 0.05)  # for its fast clock
    service = AgentService()
    service.url = str((await aiohttp_server(service.app())).make_url("/api/v1"))
    return service
