"""The open routes. Liveness depends on nothing outside the process."""

import asyncio

from aiohttp import hdrs, web

from bridge.metrics import CONTENT_TYPE
from bridge.runtime import Gateway
from bridge.web.answers import Turns, write_in_time

SCRAPES_AT_ONCE = 2


def routes(gateway: Gateway) -> list[web.RouteDef]:
    scrapes = Turns(SCRAPES_AT_ONCE)

    async def healthz(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(request: web.Request) -> web.Response:
        if gateway.ready:
            return web.Response(text="ok\n")
        return web.Response(status=503, text="cannot use the store, or stopping\n")

    async def metrics(request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={hdrs.CONTENT_TYPE: CONTENT_TYPE})
        response.enable_compression()
        async with scrapes.take():
            await write_in_time(request, scrape(request, response), scrapes)
        return response

    async def scrape(request: web.Request, response: web.StreamResponse) -> None:
        """Thousands of feeds take long to write out, and the lease must be renewed meanwhile."""
        await response.prepare(request)
        for chunk in gateway.metrics.scrape(request.query.getall("name[]", [])):
            await response.write(chunk)
            await asyncio.sleep(0)
        await response.write_eof()

    return [
        web.get("/healthz", healthz),
        web.get("/readyz", readyz),
        web.get("/metrics", metrics, allow_head=False),
    ]
