"""The yardstick for webhooks: the same signed POSTs from memory, with no log, order or retry."""

import asyncio
import base64
import hmac
import time
from collections.abc import Callable, Iterable, Iterator

import aiohttp
import uvloop

from benchmarks.deliveries import http_headers
from bridge.events import Record
from dev.stage import SIGNING_KEY

BARE_LOOP = "bare aiohttp loop"

Request = tuple[dict[str, str], bytes]


def prepare(records: Iterable[Record], url: str, concurrency: int) -> Callable[[], None]:
    """The function to time: it signs and POSTs, and all else has been done beforehand."""
    requests = [(http_headers(record), record.value or b"") for record in records]
    return lambda: uvloop.run(_post_all(iter(requests), url, concurrency))


async def _post_all(requests: Iterator[Request], url: str, concurrency: int) -> None:
    async def post() -> None:
        for attributes, body in requests:
            event_id, stamp = attributes["ce-id"], str(int(time.time()))
            digest = hmac.digest(SIGNING_KEY, f"{event_id}.{stamp}.".encode() + body, "sha256")
            headers = attributes | {
                "webhook-id": event_id,
                "webhook-timestamp": stamp,
                "webhook-signature": f"v1,{base64.b64encode(digest).decode()}",
            }
            async with session.post(url, data=body, headers=headers) as response:
                await response.read()

    async with (
        aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session,
        asyncio.TaskGroup() as tasks,
    ):
        for number in range(concurrency):
            tasks.create_task(post(), name=f"post {number}")
