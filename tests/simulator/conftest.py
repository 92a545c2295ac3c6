import asyncio
import uuid
from typing import NamedTuple

import aiohttp
import orjson
import pytest

from bridge.simulator import Simulator


class Answer(NamedTuple):
    status: int
    headers: dict
    body: bytes

    def __getitem__(self, key):
        return orjson.loads(self.body)[key]

    @property
    def ids(self):
        return [event["id"] for event in self["events"]]

    @property
    def error(self):
        return self.status, self["code"]


class Reader:
    """A plain client of one subscription."""

    def __init__(self, http, sim, token, event_types=None):
        self.http, self.sim, self.token = http, sim, token
        self.subscription = token.subscribe(event_types)
        self.cursor = None

    async def call(self, method, path, headers=None, **options):
        headers = {"Authorization": f"Bearer {self.token.secret}", **(headers or {})}
        url = self.sim.api_url + path
        async with self.http.request(method, url, headers=headers, **options) as response:
            return Answer(response.status, response.headers, await response.read())

    async def create(self, operation_id=None, event_types=("note.updated",)):
        headers = {"Operation-Id": operation_id or str(uuid.uuid4())}
        body = {"kind": "pull", "event_types": event_types}
        return await self.call("POST", "/subscriptions", headers, json=body)

    async def resume(self):
        return await self.call("POST", f"/subscriptions/{self.subscription.id}/resume")

    async def get(self, **query):
        return await self.call("GET", f"/subscriptions/{self.subscription.id}/events", params=query)

    async def read(self, wait=0):
        answer = await (self.get(after=self.cursor, wait=wait) if self.cursor else self.get())
        if answer.status == 200:
            self.cursor = answer["cursor"]
        return answer

    async def start_poll(self):
        poll = asyncio.create_task(self.read(wait=25), name="poll")
        await self.sim.until(lambda: self.subscription.waiting)
        return poll


@pytest.fixture
async def sim():
    async with Simulator() as simulator:
        yield simulator


@pytest.fixture
async def http():
    # On a connection that it reuses, aiohttp would retry a dropped GET unseen.
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True)) as session:
        yield session


@pytest.fixture
def account(sim):
    return sim.add_account("acme")


@pytest.fixture
def new_reader(http, sim, account):
    async def new(token=None, event_types=None):
        reader = Reader(http, sim, token or account.add_token(), event_types)
        await reader.read()
        return reader

    return new


@pytest.fixture
async def reader(new_reader):
    return await new_reader()
