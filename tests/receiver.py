"""A webhook receiver whose answers a test decides. It verifies every signature."""

import asyncio
import inspect
from typing import NamedTuple

import pytest
from aiohttp import web
from standardwebhooks import Webhook

from tests.harness import until

SECRET = "whsec_" + "c2VjcmV0" * 5


class Arrival(NamedTuple):
    id: str
    subject: str | None
    type: str
    body: bytes
    headers: dict


class Receiver:
    """`answer` is a status, a response, or a function of the arrival that gives either."""

    def __init__(self):
        self.answer = 200
        self.url = None
        self.arrivals = []
        self.accepted = []

    def endpoint(self, **settings):
        return {"url": self.url, "secret": SECRET, "retry_schedule": [0.05] * 3} | settings

    @property
    def delivered(self):
        return [arrival.id for arrival in self.accepted]

    def tries(self, event_id):
        return sum(arrival.id == event_id for arrival in self.arrivals)

    async def has(self, event_ids):
        await until(lambda: set(event_ids) <= set(self.delivered))

    async def handle(self, request):
        body, headers = await request.read(), dict(request.headers)
        Webhook(SECRET).verify(body, headers)
        arrival = Arrival(
            headers["webhook-id"], headers.get("ce-subject"), headers["ce-type"], body, headers
        )
        self.arrivals.append(arrival)
        answer = self.answer(arrival) if callable(self.answer) else self.answer
        if inspect.isawaitable(answer):
            answer = await answer
        response = web.Response(status=answer, text="no") if isinstance(answer, int) else answer
        if response.status < 300:
            self.accepted.append(arrival)
        return response


async def hang(_):
    await asyncio.Future()


@pytest.fixture
async def receivers():
    """Makes receivers, each on a path of one server."""
    made = []
    app = web.Application(client_max_size=2**22)

    async def handle(request):
        return await made[int(request.match_info["number"])].handle(request)

    app.router.add_post("/{number}", handle)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()

    def make():
        made.append(receiver := Receiver())
        receiver.url = f"http://127.0.0.1:{runner.addresses[0][1]}/{len(made) - 1}"
        return receiver

    yield make
    await runner.cleanup()


@pytest.fixture
def receiver(receivers):
    return receivers()
