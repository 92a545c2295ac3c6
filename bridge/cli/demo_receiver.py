"""The demo's webhook receiver. It checks signatures with no help from the code that made them."""

import base64
import hmac
import secrets
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler
from yarl import URL

FAIL_EVERY = 5  # every fifth event is refused once
TOLERANCE_SECONDS = 300


class Receiver:
    def __init__(self) -> None:
        self._key = secrets.token_bytes(32)
        self.secret = f"whsec_{base64.b64encode(self._key).decode()}"
        self.accepted: set[str] = set()
        self.refused: set[str] = set()
        self.badly_signed = 0
        self._seen: set[str] = set()

    def listening(self) -> AbstractAsyncContextManager[str]:
        return serving(self._receive, "127.0.0.1", 0)

    async def _receive(self, request: web.Request) -> web.Response:
        if not is_signed(self._key, request.headers, await request.read()):
            self.badly_signed += 1
            return web.Response(status=401, text="bad signature")
        event_id = request.headers["webhook-id"]
        if event_id not in self._seen:
            self._seen.add(event_id)
            if len(self._seen) % FAIL_EVERY == 0:
                self.refused.add(event_id)
                return web.Response(status=500, text="failing on purpose")
        self.accepted.add(event_id)
        return web.Response(status=204)


@asynccontextmanager
async def serving(handler: Handler, host: str, port: int) -> AsyncIterator[str]:
    """Yields the URL at which `handler` takes webhooks."""
    app = web.Application()
    app.router.add_post("/hooks", handler)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1.0)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
        yield str(URL.build(scheme="http", host=host, port=runner.addresses[0][1], path="/hooks"))
    finally:
        await runner.cleanup()


def is_signed(key: bytes, headers: Mapping[str, str], body: bytes) -> bool:
    try:
        event_id, stamp = headers["webhook-id"], int(headers["webhook-timestamp"])
        digest = hmac.digest(key, f"{event_id}.{stamp}.".encode() + body, "sha256")
        signatures = headers["webhook-signature"].encode().split()
    except (KeyError, ValueError):
        return False
    expected = b"v1," + base64.b64encode(digest)
    fresh = time.time() - TOLERANCE_SECONDS < stamp < time.time() + TOLERANCE_SECONDS
    return fresh and any(hmac.compare_digest(expected, each) for each in signatures)
