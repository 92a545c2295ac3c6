"""The one way that the gateway calls out: polls, webhooks, agent requests and OAuth.

aiohttp's connector makes the connections and aiohttp's parser reads the answers. Requests are
written as prebuilt bytes, because a `ClientSession` takes four times the CPU for each. No cookie is
kept, no redirect is followed and nothing is decompressed.
"""

from bridge.http.errors import Culprit, HttpError, NotSent
from bridge.http.pool import Access, Pool, Pools, header_lines
from bridge.http.proxies import describe_route, proxy_for
from bridge.http.response import Response

__all__ = [
    "Access",
    "Culprit",
    "HttpError",
    "NotSent",
    "Pool",
    "Pools",
    "Response",
    "describe_route",
    "header_lines",
    "proxy_for",
]
