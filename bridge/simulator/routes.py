"""ThreadPage's routes as its documents or its known clients have them, and no others."""

from typing import Annotated, Literal

import msgspec
from aiohttp import web

from .accounts import Token
from .errors import MANAGE_URL, ApiError, json_response
from .gate import Gate
from .notes import LONGEST_PAGE
from .subscriptions import Subscription

PREFIX = "/api/integrations/v1"
_WAITS = {str(seconds): seconds for seconds in range(26)}


class _NewSubscription(msgspec.Struct, forbid_unknown_fields=True):
    kind: Literal["pull"]
    event_types: Annotated[list[str], msgspec.Meta(min_length=1)]


def api_routes(gate: Gate) -> list[web.RouteDef]:
    subscription = PREFIX + "/subscriptions/{subscription_id}"
    return [
        web.post(f"{PREFIX}/subscriptions", gate.guard("create", _create)),
        web.get(f"{subscription}/events", gate.guard("events", _events), allow_head=False),
        web.post(f"{subscription}/resume", gate.guard("resume", _resume)),
        web.get(f"{PREFIX}/threads", gate.guard("threads", _threads)),
        web.get(f"{PREFIX}/threads/{{id}}/notes", gate.guard("notes", _notes)),
        web.get(f"{PREFIX}/notes/{{id}}", gate.guard("note", _note)),
    ]


async def _create(request: web.Request, token: Token) -> web.Response:
    if not request.headers.get("Operation-Id"):
        raise ApiError("invalid_request", message="Send an Operation-Id header.")
    try:
        asked = msgspec.json.decode(await request.read(), type=_NewSubscription)
    except ValueError as error:
        raise ApiError("invalid_request", message=str(error)) from error
    return _describe(token.subscribe(asked.event_types), status=201)


async def _events(request: web.Request, token: Token) -> web.Response:
    subscription = token.subscription(request.match_info["subscription_id"])
    wait = _WAITS.get(request.query.get("wait", "0"))
    if wait is None:
        raise ApiError("invalid_request", message="wait must be a whole number from 0 to 25.")
    page = await subscription.read(request.query.get("after"), wait, token.authorize)
    return web.Response(body=page, content_type="application/json")


async def _resume(request: web.Request, token: Token) -> web.Response:
    subscription = token.subscription(request.match_info["subscription_id"])
    if subscription.paused == "paused_by_owner":
        raise ApiError("paused_by_owner", {"manage_url": MANAGE_URL})
    subscription.resume()
    return _describe(subscription, status=200)


async def _threads(request: web.Request, token: Token) -> web.Response:
    state = request.query.get("state", "active")
    if state not in ("active", "archived", "trash", "all"):
        raise ApiError("invalid_request", message="state is active, archived, trash or all.")
    return json_response(token.account.library.list_threads(state, *_paging(request)))


async def _notes(request: web.Request, token: Token) -> web.Response:
    library, thread_id = token.account.library, request.match_info["id"]
    return json_response(library.list_notes(thread_id, token.secret, *_paging(request)))


async def _note(request: web.Request, token: Token) -> web.Response:
    return json_response(token.account.library.read(request.match_info["id"], token.secret))


def _paging(request: web.Request) -> tuple[str | None, int]:
    limit = request.query.get("limit", str(LONGEST_PAGE))
    if not (limit.isdecimal() and 0 < int(limit) <= LONGEST_PAGE):
        raise ApiError("invalid_request", message=f"limit is from 1 to {LONGEST_PAGE}.")
    return request.query.get("cursor"), int(limit)


def _describe(subscription: Subscription, status: int) -> web.Response:
    # The ID is the only documented field, so a client cannot come to rely on another.
    return json_response({"subscription": {"id": subscription.id}}, status)
