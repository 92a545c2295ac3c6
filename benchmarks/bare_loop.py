"""The yardstick for webhooks: the same signed POSTs from memory, with no log, order or retry."""

import asyncio
import base64
import hmac
import time
from collections.abc import Iterator
from typing import cast

import aiohttp
import uvloop
from confluent_kafka import Message

from dev.audit import committed
from dev.stage import SIGNING_KEY

Request = tuple[dict[str, str], bytes]


def post_topic(bootstrap: str, topic: str, url: str, concurrency: int) -> tuple[float, float]:
    """The seconds and the CPU-seconds of the POSTs alone. The topic is read beforehand."""
    requests = [_request(record) for record in committed(bootstrap, topic)]
    started, used = time.monotonic(), time.process_time()
    uvloop.run(_post_all(iter(requests), url, concurrency))
    return time.monotonic() - started, time.process_time() - used


def _request(record: Message) -> Request:
    headers = cast(list[tuple[str, bytes]], record.headers())
    return {
        name.replace("_", "-"): value.decode() for name, value in headers
    }, record.value() or b""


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
