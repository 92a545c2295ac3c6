"""A running gateway on an awkward network: behind a proxy, and among untidy servers."""

import asyncio
import socket
import ssl
import time
from contextlib import closing
from email.utils import formatdate

import pytest
import trustme
from aiohttp import web
from structlog.testing import capture_logs

from tests.forward_proxy import ENCODED_PASSWORD, PASSWORD, forward_proxy
from tests.harness import free_port, until
from tests.receiver import SECRET, Receiver

VARIABLES = ("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY")


@pytest.fixture(scope="module")
def shared_proxy(tmp_path_factory):
    with forward_proxy(tmp_path_factory.mktemp("proxy"), free_port()) as running:
        yield running


@pytest.fixture
def proxy(shared_proxy):
    shared_proxy.log.write_text("")
    return shared_proxy


@pytest.fixture(autouse=True)
async def closed_network(monkeypatch):
    """No proxy is set, and DNS knows only `direct.test`, which is loopback."""
    for name in VARIABLES:
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.lower(), raising=False)

    async def resolve(host, port, **options):
        if host.rstrip(".") not in ("direct.test", "localhost", "127.0.0.1"):
            raise socket.gaierror(socket.EAI_NONAME, "unknown")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]

    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", resolve)


@pytest.fixture
async def secure(aiohttp_server, tmp_path):
    """A receiver and a token server under a private authority."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("hooks.test", "login.test", "direct.test").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    async def grant(request):
        return web.json_response({"access_token": "granted"})

    receiver, app = Receiver(), web.Application()
    app.router.add_post("/", receiver.handle)
    app.router.add_post("/token", grant)
    receiver.port = (await aiohttp_server(app, ssl=context)).port
    receiver.tls = {"ca_file": str(tmp_path / "ca.pem")}
    receiver.at = lambda host, **settings: receiver.endpoint(
        **{"url": f"https://{host}:{receiver.port}/", "tls": receiver.tls} | settings
    )
    return receiver


def named(url, host):
    return url.replace("127.0.0.1", host)


async def reported(logs, event):
    """What the gateway logs when a task gets into this state."""
    return await until(lambda: next((each for each in logs if each["event"] == event), None))


@pytest.mark.parametrize("case", [str.upper, str.lower])
async def test_polls_webhooks_and_agents_go_through_the_environments_proxy(
    rig, proxy, secure, receiver, agents, monkeypatch, case
):
    for name, value in zip(
        VARIABLES, (proxy.url, proxy.url, "a.example, .direct.test"), strict=True
    ):
        monkeypatch.setenv(case(name), value)
    account = rig.account_settings() | {"api_url": named(rig.sim.api_url, "api.test")}
    endpoints = {
        "tunnelled": secure.at("hooks.test"),
        "excepted": secure.at("direct.test"),
        "loopback": receiver.endpoint(),
        "agent": agents.endpoint(api_url=named(agents.url, "agents.test")),
    }
    async with rig.running(accounts={"acme": account}, endpoints=endpoints):
        await receiver.has(rig.account.emit())
        await until(lambda: len(secure.accepted) == 2 and agents.requests)
    hosts = {call.split()[1] for call in proxy.calls()}
    assert hosts == {"api.test", "hooks.test", "agents.test"}
    assert "CONNECT hooks.test" in proxy.calls()
    assert not any("Proxy-Authorization" in each.headers for each in secure.arrivals)


async def test_the_proxy_setting_covers_oauth_and_loopback_and_can_be_overridden(
    rig, proxy, secure, monkeypatch
):
    monkeypatch.setenv("NO_PROXY", "*")
    oauth = {"client_id": "id", "client_secret": "secret", "tls": secure.tls}
    oauth["token_url"] = f"https://login.test:{secure.port}/token"
    endpoints = {
        "tunnelled": secure.at("hooks.test.", oauth=oauth),
        "direct": secure.at("direct.test", proxy="direct"),
    }
    async with rig.running(proxy=proxy.url, endpoints=endpoints):
        rig.account.emit()
        await until(lambda: len(secure.accepted) == 2)
    assert {call.split()[1] for call in proxy.calls()} == {"127.0.0.1", "login.test", "hooks.test."}
    assert {each.headers.get("Authorization") for each in secure.accepted} == {
        "Bearer granted",
        None,
    }


async def test_each_failure_names_its_culprit_and_no_password(rig, proxy, secure, receiver):
    wrong, nobody = f"http://user:wrong-{ENCODED_PASSWORD}@{proxy.address}", free_port()
    through = f"the proxy {proxy.address}"
    cases = {
        "password": (secure.at("hooks.test", proxy=wrong), f"{through} refused the cred", "proxy"),
        "plain": (receiver.endpoint(proxy=f"http://{proxy.address}"), "asks for cred", "proxy"),
        "policy": (secure.at("forbidden.test", proxy=proxy.url), "does not allow", "proxy"),
        "beyond": (
            secure.at("hooks.test", url=f"https://hooks.test:{nobody}", proxy=proxy.url),
            f"{through} could not connect to the server (502)",
            "proxy",
        ),
        "absent": (
            secure.at("hooks.test", proxy=f"http://127.0.0.1:{nobody}"),
            f"the proxy 127.0.0.1:{nobody} failed: the connection failed",
            "proxy",
        ),
        "unknown": (secure.at("hooks.test", proxy="http://lost.test:1"), "1 failed: DNS", "proxy"),
        "certificate": (secure.at("other.test", proxy=proxy.url), "TLS failed", "certificate"),
        "name": (secure.at("hooks.test"), "DNS does not know", "DNS"),
        "server": (receiver.endpoint(url=f"http://127.0.0.1:{nobody}"), "refused", "receiver"),
    }
    with capture_logs() as logs:

        def down():
            found = {each["endpoint"]: each for each in logs if each["event"] == "endpoint down"}
            return len(found) == len(cases) and found

        async with rig.running(endpoints={name: case[0] for name, case in cases.items()}):
            rig.account.emit(10)
            shown = await until(down)
    for name, (_, error, advice) in cases.items():
        assert error in shown[name]["error"]
        assert advice in shown[name]["advice"]
    assert PASSWORD not in str(logs)
    assert ENCODED_PASSWORD not in str(logs)


async def test_a_host_name_may_end_in_a_dot(rig, secure):
    async with rig.running(endpoints={"hooks": secure.at("direct.test.")}):
        await secure.has(rig.account.emit())


@pytest.mark.parametrize(
    "answer",
    [
        b"HTTP/1.1 200 OK\nContent-Length: 0\n\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    ],
)
async def test_an_untidy_success_is_a_delivery(rig, receiver, answer):
    async def serve(reader, writer):
        with closing(writer):
            await reader.readuntil(b"}}")
            writer.write(answer)

    with closing(await asyncio.start_server(serve, "127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with rig.running(endpoints={"hooks": receiver.endpoint(url=url)}) as gateway:
            rig.account.emit()
            await gateway.reads(1, "webhook_deliveries_total", endpoint="hooks")


async def test_a_redirect_is_shown_with_its_target_and_no_secret(rig, aiohttp_server):
    async def moved(request):
        raise web.HTTPPermanentRedirect("https://me:pw@new.example/v2/path-secret/?key=unknown")

    app = web.Application()
    app.router.add_post("/path-secret", moved)
    url = str((await aiohttp_server(app)).make_url("/path-secret"))
    with capture_logs() as logs:
        async with rig.running(endpoints={"hooks": {"url": url, "secret": SECRET}}):
            rig.account.emit(50)
            shown = await reported(logs, "endpoint down")
    assert shown["error"] == "308: redirects to https://new.example/v2/[hidden]/"
    assert "redirects are never followed" in shown["advice"]


async def test_a_failure_retires_the_connection_to_a_broken_backend(rig, aiohttp_server, receiver):
    connections = []

    async def balance(request):
        connections.append(request.transport)
        broken = request.transport is connections[0]
        return web.Response(status=503) if broken else await receiver.handle(request)

    app = web.Application()
    app.router.add_post("/", balance)
    url = str((await aiohttp_server(app)).make_url("/"))
    async with rig.running(endpoints={"hooks": receiver.endpoint(url=url)}):
        await receiver.has(rig.account.emit())


async def test_threadpages_retry_after_may_be_a_date(rig, aiohttp_server):
    async def limit(request):
        headers = {"Retry-After": formatdate(time.time() + 3_000, usegmt=True)}
        return web.json_response({"code": "rate_limited"}, status=429, headers=headers)

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", limit)
    account = rig.account_settings() | {"api_url": str((await aiohttp_server(app)).make_url("/"))}
    async with rig.running(accounts={"acme": account}, wait=False):
        await until(lambda: has_stored_a_long_wait(rig))


async def has_stored_a_long_wait(rig):
    return any(key.endswith("holds") for key in await rig.latest("state"))
