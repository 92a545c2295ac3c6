"""The gateway's HTTP/1.1 client: llhttp on bare asyncio transports.

Polls and webhooks are most of the gateway's work, and aiohttp's client takes three times the CPU
for each. This one keeps no cookies, follows no redirects and decompresses nothing.
"""

from bridge.http.connection import HttpError, NotSent, Response
from bridge.http.pool import Pool, Pools, header_lines

__all__ = ["HttpError", "NotSent", "Pool", "Pools", "Response", "header_lines"]
