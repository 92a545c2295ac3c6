"""Serves the routes. The default port gives way to a free one; a chosen one never does."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler
from yarl import URL

from bridge.config import Config, ConfigError
from bridge.runtime import Gateway
from bridge.web import admin, console, health, pull
from bridge.web.answers import LargeAnswers
from bridge.web.connections import Connections

_BACKLOG = 2_048  # every reader comes back at once after a restart
_ROUTES_WITH_TOKENS = (admin.PREFIX, "/api/")  # which refuse a request without one at once

# A malformed request is the client's error, and aiohttp's report of it may quote a token.
_log = logging.getLogger("bridge.web")
_log.addFilter(lambda r: not (r.exc_info and isinstance(r.exc_info[1], HttpProcessingError)))


def new_token() -> str:
    return secrets.token_urlsafe(32)


@asynccontextmanager
async def listening(
    gateway: Gateway, config: Config, made_token: str | None = None
) -> AsyncIterator[URL]:
    """With no admin token configured or made, the admin API is closed to everyone."""
    large_answers = LargeAnswers(gateway.budget)

    @web.middleware
    async def within_limits(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.transport is None:
            return web.Response()  # the client has gone
        protected = request.path.startswith(_ROUTES_WITH_TOKENS)
        with connections.serving(request.transport, protected=protected):
            return await (large_answers.answer(request, handler) if protected else handler(request))

    app = web.Application(middlewares=[within_limits])
    app.add_routes(health.routes(gateway))
    app.add_routes(pull.routes(gateway))
    app.add_routes(console.routes())
    app.add_subapp(admin.PREFIX, admin.application(gateway, made_token or new_token()))
    runner = web.AppRunner(app, access_log=None, logger=_log, shutdown_timeout=1.0)
    await runner.setup()
    assert runner.server is not None
    connections = Connections(runner.server)
    try:
        with closing(await _bind(connections, config)) as server:
            port = server.sockets[0].getsockname()[1]
            yield URL.build(scheme="http", host=config.listen.host, port=port)
    finally:
        await runner.cleanup()


async def _bind(connections: Connections, config: Config) -> asyncio.Server:
    host, port, loop = config.listen.host, config.listen.port, asyncio.get_running_loop()
    try:
        return await loop.create_server(connections.protocol, host, port, backlog=_BACKLOG)
    except OSError as error:
        if "listen" in config.model_fields_set:
            raise ConfigError(
                f"listen: cannot use {host}:{port}: {error.strerror}. Choose another address."
            ) from None
    return await loop.create_server(connections.protocol, host, 0, backlog=_BACKLOG)
