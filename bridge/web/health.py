"""The open routes. Liveness depends on nothing outside the process."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass

from aiohttp import hdrs, web
from prometheus_client import Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from bridge.runtime import Gateway


@dataclass
class _Snapshot(Collector):
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def routes(gateway: Gateway) -> list[web.RouteDef]:
    scraping = asyncio.Lock()

    async def healthz(request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(request: web.Request) -> web.Response:
        if gateway.ready:
            return web.Response(text="ok\n")
        return web.Response(status=503, text="waiting for the store, or stopping\n")

    async def metrics(request: web.Request) -> web.Response:
        """Thousands of feeds take long to write out, and the lease must be renewed meanwhile."""
        registry, names = gateway.metrics.registry, request.query.getall("name[]", [])
        encode, content_type = choose_encoder(",".join(request.headers.getall(hdrs.ACCEPT, [])))
        async with scraping:
            snapshot = _Snapshot([])
            for family in (registry.restricted_registry(names) if names else registry).collect():
                snapshot.families.append(family)
                await asyncio.sleep(0)
            body = await asyncio.to_thread(encode, snapshot)
        response = web.Response(body=body, headers={hdrs.CONTENT_TYPE: content_type})
        response.enable_compression()
        return response

    return [
        web.get("/healthz", healthz),
        web.get("/readyz", readyz),
        web.get("/metrics", metrics),
    ]
