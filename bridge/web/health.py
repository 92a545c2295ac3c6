"""The open routes. Liveness depends on nothing outside the process."""

from aiohttp import web
from prometheus_client.aiohttp import make_aiohttp_handler

from bridge.runtime import Gateway


def routes(gateway: Gateway) -> list[web.RouteDef]:
    async def healthz(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(request: web.Request) -> web.Response:
        if gateway.ready:
            return web.Response(text="ok\n")
        return web.Response(status=503, text="waiting for the store, or stopping\n")

    return [
        web.get("/healthz", healthz),
        web.get("/readyz", readyz),
        web.get("/metrics", make_aiohttp_handler(gateway.metrics.registry)),
    ]
