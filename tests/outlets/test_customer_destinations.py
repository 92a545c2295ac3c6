"""Where a customer's webhook can be sent. Every name here leads to a server of the test's own."""

import asyncio
import socket
from contextlib import closing

import pytest

from bridge.contract.samples import sample_message
from bridge.http import Culprit
from bridge.outlets.webhook.kind import open_webhook
from tests.config.test_customers import Site
from tests.receiver import SECRET

EVENT = sample_message("note.created", "hooks")
ALLOWED, OTHER = "127.0.0.1", "127.0.0.2"


@pytest.fixture
async def servers(monkeypatch):
    """One port on two addresses. The name `hooks.test` leads to the address in `dns`."""

    async def serve(reader, writer):
        servers.reached.append(writer.get_extra_info("sockname")[0])
        with closing(writer):
            await reader.readuntil(b"}}}")
            writer.write(b"HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")

    async def resolve(host, port, **options):
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (servers.dns, port))]

    with closing(servers := await asyncio.start_server(serve, ALLOWED, 0)):
        servers.port, servers.reached, servers.dns = (
            servers.sockets[0].getsockname()[1],
            [],
            ALLOWED,
        )
        with closing(await asyncio.start_server(serve, OTHER, servers.port)):
            monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", resolve)
            monkeypatch.setattr("bridge.http.dialer.DNS_CACHE_SECONDS", 0)
            yield servers


def customers_webhook(tmp_path, url, main=None, **settings):
    site = Site(tmp_path, **main or {})
    site.put("ann", endpoints={"hooks": {"url": url, "secret": SECRET} | settings})
    return open_webhook(site.start().endpoints["ann:hooks"])


@pytest.mark.parametrize("host", ["hooks.test", ALLOWED, f"[::ffff:{ALLOWED}]"])
async def test_a_private_address_is_not_dialled_nor_the_environments_proxy(
    servers, tmp_path, monkeypatch, host
):
    monkeypatch.setenv("HTTPS_PROXY", f"http://{OTHER}:{servers.port}")
    async with customers_webhook(tmp_path, f"https://{host}:{servers.port}") as webhook:
        answer = await webhook.send(EVENT)
    assert (answer.outcome, answer.advice) == ("unavailable", Culprit.DESTINATION.value)
    assert servers.reached == []


async def test_each_new_connection_is_checked_so_a_name_cannot_move_inside(servers, tmp_path):
    main = {"customer_destinations": [f"{ALLOWED}/32"]}
    async with customers_webhook(tmp_path, f"http://hooks.test:{servers.port}", main) as webhook:
        assert (await webhook.send(EVENT)).outcome == "delivered"
        servers.dns = OTHER
        assert "only public addresses" in (await webhook.send(EVENT)).text
    assert servers.reached == [ALLOWED]


async def test_token_url_is_held_to_the_same_rule(servers, tmp_path):
    main, servers.dns = {"customer_destinations": [f"{ALLOWED}/32"]}, OTHER
    oauth = {"client_id": "a", "client_secret": "b"}
    oauth["token_url"] = f"https://hooks.test:{servers.port}"
    url = f"http://{ALLOWED}:{servers.port}"
    async with customers_webhook(tmp_path, url, main, oauth=oauth) as webhook:
        assert "only public addresses" in (await webhook.send(EVENT)).text
    assert servers.reached == []


@pytest.mark.parametrize(("host", "reached"), [(ALLOWED, [OTHER]), (OTHER, [])])
async def test_the_main_files_proxy_is_used_but_not_for_a_plainly_private_host(
    servers, tmp_path, host, reached
):
    main = {"proxy": f"http://{OTHER}:{servers.port}", "customer_destinations": [f"{ALLOWED}/32"]}
    async with customers_webhook(tmp_path, f"http://{host}:{servers.port}", main) as webhook:
        await webhook.send(EVENT)
    assert servers.reached == reached
