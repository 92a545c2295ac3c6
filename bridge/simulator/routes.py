"""ThreadPage's documented routes, and no others."""

from typing import Annotated, Literal

import msgspec
from aiohttp import web

from .accounts import Token
from .errors import MANAGE_URL, ApiError, json_response
from .gate import Gate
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


def _describe(subscription: Subscription, status: int) -> web.Response:
    # The ID is the only documented field, so a client cannot come to rely on another.
    return json_response({"subscription": {"id": subscription.id}}, status)
