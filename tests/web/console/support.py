"""What the console's tests share."""

import pytest
from aiohttp import web

from tests.harness import until

TOKEN = "console+token/of=the-tests-0123456789"
MARKUP = "<img src=x onerror=alert(1)><b>no</b>"
REJECTED_TYPE = "note.created"

shared_loop = pytest.mark.asyncio(loop_scope="module")
kafka_in_the_long_run = pytest.mark.parametrize(
    "each_rig", ["sqlite", pytest.param("kafka", marks=pytest.mark.long)], indirect=True
)


class Console:
    """A page, whose parts are found as a screen reader would find them."""

    def __init__(self, page):
        self.page = page
        self.dialog = page.get_by_role("dialog")
        self.search = page.get_by_role("searchbox")
        self.title = page.get_by_role("heading", level=1)
        self.notice = page.locator("#notice")

    async def open(self, gateway, address="", token=TOKEN):
        await self.page.goto(f"{gateway.url}/#token={token}")
        await self.page.wait_for_url(f"{gateway.url}/")
        await self.go(address)

    async def go(self, address):
        await self.page.evaluate("address => location.hash = address", address)

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def rows(self, region):
        return self.region(region).locator("tbody tr")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)


def running(rig, endpoints, feeds=None, **settings):
    """`endpoints` maps names to receivers."""
    configured = {name: each.endpoint(retry_schedule=[0.01]) for name, each in endpoints.items()}
    return rig.running(feeds, admin_token=TOKEN, endpoints=configured, **settings)


def reject_creations(receiver, answer="no"):
    receiver.answer = lambda arrival: (
        web.Response(status=422, text=answer) if arrival.type == REJECTED_TYPE else 200
    )


async def until_dead(rig, gateway, receiver, endpoint, count):
    """Sends events that the receiver takes, so that it does not count as down."""

    async def has_them():
        await receiver.has(rig.account.emit(note_id=f"healthy-{rig.account.emitted}"))
        return gateway.metric("endpoint_dead_letters", endpoint=endpoint) == count

    await until(has_them, 90)


async def dead_letters(rig, gateway, receiver, endpoint, count, answer="no"):
    """The IDs of that many events which the receiver has rejected. From now on it takes all."""
    reject_creations(receiver, answer)
    rejected = rig.account.emit(count, REJECTED_TYPE)
    await until_dead(rig, gateway, receiver, endpoint, count)
    receiver.answer = 200
    return rejected
