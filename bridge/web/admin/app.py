"""From HTTP to the routes and back: the token first, then validation. Every error is JSON."""

import asyncio
from collections.abc import Awaitable
from http import HTTPStatus

import msgspec
from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from bridge.concurrency import race
from bridge.contract import asyncapi
from bridge.runtime import Gateway
from bridge.runtime.operations import Conflict, NotFound, Receipt
from bridge.store.seam import StoreError, Unavailable
from bridge.web.admin import accounts, audit, events, letters, openapi, status, tasks, webhooks
from bridge.web.admin.callers import Caller, caller_of
from bridge.web.admin.route import AdminRequest, Ask, Problem, Route

PREFIX = "/admin/v1"
MAX_BODY_BYTES = 64 * 2**10
BODY_SECONDS = 10.0

_CALLER = web.RequestKey("caller", Caller)
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


async def _describe(call: AdminRequest, ask: Ask) -> openapi.Json:
    return openapi.document(PREFIX, ROUTES)


async def _describe_events(call: AdminRequest, ask: Ask) -> openapi.Json:
    return asyncapi.document(call.gateway.config.name)


ROUTES = [
    *status.ROUTES,
    *tasks.ROUTES,
    *letters.ROUTES,
    *events.ROUTES,
    *webhooks.ROUTES,
    *accounts.ROUTES,
    *audit.ROUTES,
    Route("GET", "/openapi.json", "This document", _describe),
    Route("GET", "/asyncapi.json", "The topics and events, as AsyncAPI", _describe_events),
]


def application(gateway: Gateway, made_token: str) -> web.Application:
    """`made_token` holds for as long as the configuration in force has no token of its own."""

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        authorization = request.headers.get(hdrs.AUTHORIZATION, "")
        caller = caller_of(authorization, gateway.config, made_token)
        if caller is None:
            problem = Problem("the admin token is missing or wrong: send it as a Bearer token")
            refusal = _json(HTTPStatus.UNAUTHORIZED, problem)
            refusal.headers["WWW-Authenticate"] = "Bearer"
            return refusal
        if caller.role == "viewer" and request.method != hdrs.METH_GET:
            problem = Problem(f"{caller.name} is a viewer, and can change nothing")
            return _json(HTTPStatus.FORBIDDEN, problem)
        request[_CALLER] = caller
        try:
            return await _while_store_is_open(gateway, handler(request))
        except web.HTTPClientError as error:
            return _json(error.status, Problem(error.text or error.reason))
        except NotFound as error:
            return _json(HTTPStatus.NOT_FOUND, Problem(str(error)))
        except Conflict as error:
            return _json(HTTPStatus.CONFLICT, Problem(str(error)))
        except StoreError as error:
            return _json(HTTPStatus.SERVICE_UNAVAILABLE, Problem(str(error)))

    app = web.Application(middlewares=[guard])
    for route in ROUTES:
        app.router.add_route(route.method, route.path, _handler(gateway, route))
    return app


async def _while_store_is_open(
    gateway: Gateway, handling: Awaitable[web.StreamResponse]
) -> web.StreamResponse:
    """A request that is still using the store when it closes would fail in any number of ways."""
    if gateway.services is None:
        return await handling
    closing, answers = gateway.services.closing, []

    async def handle() -> None:
        answers.append(await handling)

    try:
        await race(handle(), closing.wait())
    except Exception:
        if not closing.is_set():
            raise
    if not answers:
        raise Unavailable("this replica is stopping, or opening its store again: try once more")
    return answers[0]


def _handler(gateway: Gateway, route: Route) -> Handler:
    takes = route.takes

    async def handle(request: web.Request) -> web.Response:
        answer = await route.handler(
            AdminRequest(gateway, request.match_info, request[_CALLER]), await _ask(request, takes)
        )
        queued = isinstance(answer, Receipt) and answer.outcome is None
        return _json(HTTPStatus.ACCEPTED if queued else HTTPStatus.OK, answer)

    return handle


async def _ask(request: web.Request, type_: type[Ask]) -> Ask:
    try:
        if request.method == "GET":
            return msgspec.convert(dict(request.query), type_, strict=False)
        if request.query:  # to ignore ?dry_run=true would start a real replay
            raise web.HTTPBadRequest(text="a POST takes a JSON body, and no query")
        async with asyncio.timeout(BODY_SECONDS):
            body = await request.clone(client_max_size=MAX_BODY_BYTES).read()
        return msgspec.json.decode(body or b"{}", type=type_)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise web.HTTPBadRequest(text=str(error)) from None
    except (TimeoutError, ConnectionError):
        raise web.HTTPRequestTimeout(text="the request's body did not arrive in time") from None


def _json(status_code: int, value: object) -> web.Response:
    body = msgspec.json.encode(value)
    return web.Response(
        status=status_code, body=body, content_type="application/json", headers=_HEADERS
    )
