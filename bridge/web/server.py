"""Serves the routes. The default port gives way to a free one; a chosen one never does."""

import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from yarl import URL

from bridge.config import Config, ConfigError
from bridge.runtime import Gateway
from bridge.web import admin, console, health, pull

_BACKLOG = 2_048  # every reader comes back at once after a restart


def new_token() -> str:
    return secrets.token_urlsafe(32)


@asynccontextmanager
async def listening(
    gateway: Gateway, config: Config, made_token: str | None = None
) -> AsyncIterator[URL]:
    """With no admin token configured or made, the admin API is closed to everyone."""
    app = web.Application()
    app.add_routes(health.routes(gateway))
    app.add_routes(pull.routes(gateway))
    app.add_routes(console.routes())
    app.add_subapp(admin.PREFIX, admin.application(gateway, made_token or new_token()))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1.0)
    await runner.setup()
    try:
        host, port = config.listen.host, config.listen.port
        try:
            await web.TCPSite(runner, host, port, backlog=_BACKLOG).start()
        except OSError as error:
            if "listen" in config.model_fields_set:
                raise ConfigError(
                    f"listen: cannot use {host}:{port}: {error.strerror}. Choose another address."
                ) from None
            await web.TCPSite(runner, host, 0, backlog=_BACKLOG).start()
        yield URL.build(scheme="http", host=host, port=runner.addresses[0][1])
    finally:
        await runner.cleanup()
