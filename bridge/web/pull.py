"""ThreadPage's route for reading a pull feed, with its answers and its flat error bodies."""

import uuid

import orjson
from aiohttp import web

from bridge.outlets.pull import Busy, Expired, PullFeed, ReaderPage
from bridge.runtime import Gateway
from bridge.store.seam import StoreError

ROUTE = "/api/integrations/v1/subscriptions/{reader}/events"

_WAITS = {str(seconds): seconds for seconds in range(26)}
_ERRORS = {
    "invalid_token": (401, "This is no reader's token."),
    "not_found": (404, "This token has no such subscription: use the reader's name as its ID."),
    "cursor_expired": (410, "This cursor is too old, or from another feed."),
    "invalid_request": (422, "wait must be a whole number from 0 to 25."),
    "rate_limited": (429, "This reader has too many polls under way."),
    "unavailable": (503, "The gateway cannot reach its store."),
}


def routes(gateway: Gateway) -> list[web.RouteDef]:
    async def events(request: web.Request) -> web.Response:
        if gateway.pull_feeds is None:
            return _error("unavailable", retry_after=1)
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        feed = gateway.pull_feeds.of_token(token) if token.isascii() else None
        if feed is None or scheme.lower() != "bearer":
            return _error("invalid_token")
        try:
            outcome, response = await _answer(feed, request)
        except StoreError:
            outcome, response = "unavailable", _error("unavailable", retry_after=1)
        gateway.metrics.reader_polls.labels(feed.name, outcome).inc()
        return response

    return [web.get(ROUTE, events, allow_head=False)]


async def _answer(feed: PullFeed, request: web.Request) -> tuple[str, web.Response]:
    after, wait = request.query.get("after") or None, _WAITS.get(request.query.get("wait", "0"))
    if request.match_info["reader"] not in (feed.name, feed.name.rpartition(":")[2]):
        return "refused", _error("not_found")
    if wait is None:
        return "refused", _error("invalid_request")
    try:
        page = (
            ReaderPage(cursor=await feed.first_cursor())
            if after is None
            else await feed.poll(after, wait)
        )
    except Expired as expired:
        return "expired", _error("cursor_expired", resync_cursor=expired.resync_cursor)
    except Busy:
        return "busy", _error("rate_limited", retry_after=1, reason="busy", scope="connection")
    parts = b",".join(page.bodies), page.cursor.encode(), orjson.dumps(page.has_more)
    return "ok", _json(200, b'{"events":[%b],"cursor":"%b","has_more":%b}' % parts)


def _error(code: str, **details: object) -> web.Response:
    status, message = _ERRORS[code]
    error = {
        "code": code,
        "message": message,
        "retryable": "retry_after" in details,
        "diagnostic_id": uuid.uuid4(),
        "details": details,
    }
    response = _json(status, orjson.dumps(error))
    if "retry_after" in details:
        response.headers["Retry-After"] = str(details["retry_after"])
    return response


def _json(status: int, body: bytes) -> web.Response:
    headers = {"Content-Type": "application/json", "Cache-Control": "no-store"}
    return web.Response(status=status, body=body, headers=headers)
