"""Large pages wait for the byte budget, against a real TLS server with a private authority."""

import asyncio
import ssl
from contextlib import AsyncExitStack, aclosing

import pytest
import trustme
from aiohttp import web
from pydantic import SecretStr

from bridge.byte_budget import TOTAL_BYTES, ByteBudget
from bridge.config import Limits, Tls
from bridge.http import Pools
from bridge.metrics import Metrics
from bridge.threadpage import Client, Scheduler
from bridge.threadpage.download import ASSUMED_BYTES
from dev.stage import UNLIMITED
from tests.harness import until


@pytest.fixture
def budget():
    return ByteBudget()


@pytest.fixture
async def client(aiohttp_server, tmp_path, budget):
    """A subscription's ID is the size of its page, and with `after` the page is chunked."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    calls = []

    async def page(request):
        calls.append(request)
        body = b'{"events": [], "has_more": false, "cursor": "end"}'
        response = web.Response(body=body.rjust(int(request.match_info["size"])))
        if "after" in request.query:
            response.enable_chunked_encoding()
        return response

    app = web.Application()
    app.router.add_get("/subscriptions/{size}/events", page)
    url = str((await aiohttp_server(app, ssl=context)).make_url(""))
    async with aclosing(Pools()) as pools:
        scheduler, tls = Scheduler(Limits(**UNLIMITED)), Tls(ca_file=tmp_path / "ca.pem")
        made = Client(pools, scheduler, Metrics(), "a", url, SecretStr("t"), tls=tls, budget=budget)
        made.calls = calls
        yield made


@pytest.mark.parametrize("after", [None, "chunked"])
async def test_a_large_page_waits_for_memory_and_a_small_one_does_not(client, budget, after):
    async with AsyncExitStack() as held:
        async with budget.reserve(TOTAL_BYTES):
            large = asyncio.create_task(client.read("3000000", after, held=held))
            await until(lambda: client.calls)
            for _ in range(20):
                assert (await client.read("1000", after)).page.cursor == "end"
            assert not large.done()
        assert (await large).page.cursor == "end"
        assert budget.reserved >= 3_000_000
    assert budget.reserved == 0


async def test_a_page_that_outgrows_its_assumed_length_is_read_again(client, budget):
    assert (await client.read(str(ASSUMED_BYTES + 1), "chunked")).page.cursor == "end"
    assert (len(client.calls), budget.reserved) == (2, 0)


@pytest.mark.parametrize("after", [None, "chunked"])
async def test_a_page_past_the_limit_is_refused(client, budget, monkeypatch, after):
    monkeypatch.setattr("bridge.threadpage.client.MAX_PAGE_BYTES", 5 * 2**20)
    assert (await client.read(str(6 * 2**20), after)).message == "the answer is larger than 5 MiB"
    assert budget.reserved == 0
