"""One attempt, against a real HTTP server and independent verifiers."""

import asyncio
import gzip
import re
import socket
import time
from contextlib import AsyncExitStack, closing
from email.utils import formatdate
from pathlib import Path
from ssl import CERT_REQUIRED, Purpose, create_default_context

import pytest
import trustme
from aiohttp import web
from cloudevents.core.bindings.http import HTTPMessage, from_http_event
from msgspec.structs import replace
from standardwebhooks import Webhook

from bridge.delivery.kind import Answer
from bridge.events import Message
from bridge.http import Culprit
from bridge.http.excerpts import EXCERPT_BYTES, Scrubber
from bridge.outlets.webhook.kind import open_webhook
from bridge.outlets.webhook.settings import WebhookSettings

OLD, NEW = "whsec_" + "A" * 32, "whsec_" + "Bw" * 21 + "A="
BODY = '{"id": "e1",  "n": 1.50, "text": "é"}'.encode()
EVENT = Message(
    "e1", "note.created", "/feeds/notes", "n1", "0" * 19 + "7", 0.0, BODY, account="acme"
)


@pytest.fixture
async def connect():
    async with AsyncExitStack() as stack:

        async def connect(url, **settings):
            endpoint = WebhookSettings(**{"url": str(url), "secret": OLD} | settings)
            return await stack.enter_async_context(open_webhook(endpoint))

        yield connect


@pytest.fixture
def seen():
    return []


@pytest.fixture
def serve(aiohttp_server, seen):
    async def serve(handler=None, *, ssl=None, **response):
        async def receive(request):
            await request.read()
            seen.append(request)
            return await handler(request) if handler else web.Response(**response)

        app = web.Application()
        app.router.add_route("*", "/{path:.*}", receive)
        return str((await aiohttp_server(app, ssl=ssl)).make_url("/"))

    return serve


@pytest.fixture
def grants():
    return []


@pytest.fixture
def oauth(aiohttp_server, grants):
    async def oauth(status=200, lifetime=3600):
        async def grant(request):
            grants.append(f"token-{len(grants)}")
            answer = {"access_token": grants[-1], "expires_in": lifetime}
            return web.json_response(answer, status=status)

        app = web.Application()
        app.router.add_post("/", grant)
        url = str((await aiohttp_server(app)).make_url("/"))
        return {"token_url": url, "client_id": "bridge", "client_secret": "client-secret"}

    return oauth


@pytest.mark.parametrize("text", ["e1", ' a "b" 100%25 é 🎉 '])
async def test_every_secret_signs_a_valid_cloud_event(serve, connect, seen, text):
    url = await serve(status=204) + "a%2Fb?sig=%7e%2f"
    sender = await connect(url, secret=[NEW, OLD], headers={"X-Key": "k"})
    assert await sender.send(replace(EVENT, id=text, subject=text)) == Answer("delivered", 204)
    (request,) = seen
    headers, body = dict(request.headers), await request.read()
    assert (body, request.raw_path, headers["X-Key"]) == (BODY, "/a%2Fb?sig=%7e%2f", "k")
    assert headers["User-Agent"].startswith("threadpage-bridge/")
    for secret in (NEW, OLD):
        assert Webhook(secret).verify(body, headers)["text"] == "é"
    assert from_http_event(HTTPMessage(headers, body)).get_attributes().items() >= {
        ("id", text),
        ("subject", text),
        ("type", EVENT.type),
        ("source", EVENT.source),
        ("sequence", EVENT.sequence),
        ("account", "acme"),
        ("datacontenttype", "application/json"),
    }


@pytest.mark.parametrize(
    ("outcome", "statuses"),
    [
        ("delivered", [200, 202, 299]),
        ("rejected", [301, 307, 400, 401, 404, 500]),
        ("unavailable", [429, 502, 503, 504]),
        ("gone", [410]),
    ],
)
async def test_the_status_decides_with_no_redirect_or_cookie(
    serve, connect, seen, outcome, statuses
):
    async def answer(request):
        headers = {"Location": "/elsewhere", "Set-Cookie": "a=b"}
        return web.Response(status=statuses[len(seen) - 1], headers=headers, text="hello")

    # aiohttp's usual jar would ignore the cookies of an IP address.
    sender = await connect((await serve(answer)).replace("127.0.0.1", "localhost"))
    for status in statuses:
        result = await sender.send(EVENT)
        assert (result.outcome, result.status) == (outcome, status)
    assert not any(request.cookies for request in seen)
    connections = len({request.protocol for request in seen})
    assert connections == (1 if outcome == "delivered" else len(statuses))


async def test_retry_after_is_read_in_both_forms_and_capped(serve, connect):
    async def wait_for(value):
        sender = await connect(await serve(status=429, headers={"Retry-After": value}))
        return (await sender.send(EVENT)).retry_after

    assert await wait_for("7") == 7
    assert await wait_for("9" * 400) == 3600
    assert 600 < await wait_for(formatdate(time.time() + 900, usegmt=True)) <= 900
    for useless in ("-1", "nan", "soon", "", formatdate(0, usegmt=True)):
        assert await wait_for(useless) is None


@pytest.mark.parametrize("body", ["hangs", "endless", "broken"])
@pytest.mark.parametrize(("status", "outcome"), [(200, "delivered"), (500, "rejected")])
async def test_the_status_stands_whatever_the_body_does(serve, connect, body, status, outcome):
    async def answer(request):
        response = web.StreamResponse(status=status)
        await response.prepare(request)
        await response.write(b"x")
        while body == "endless":
            await response.write(b"x" * 65_536)
        if body == "broken":
            request.transport.close()
        await asyncio.Event().wait()

    result = await (await connect(await serve(answer))).send(EVENT)
    assert (result.outcome, result.status) == (outcome, status)
    assert len(result.text) <= EXCERPT_BYTES


async def test_an_answer_is_not_decompressed(serve, connect):
    body, headers = gzip.compress(b"boom" * 1000), {"Content-Encoding": "gzip"}
    sender = await connect(await serve(status=500, body=body, headers=headers))
    result = await sender.send(EVENT)
    assert result.status == 500
    assert "boomboom" not in result.text


async def test_an_echoed_secret_is_hidden(serve, connect, oauth):
    async def echo(request):
        given = [request.raw_path, request.query["key"], request.headers["X-Key"].split()[1]]
        given += [request.headers["Authorization"], OLD, "client-secret"]
        return web.Response(status=400, text="no\x1b: " + " ".join(given))

    url = await serve(echo) + "in/path-secret?key=query%2Bsecret"
    sender = await connect(url, headers={"X-Key": "Key header-secret"}, oauth=await oauth())
    assert (await sender.send(EVENT)).text == (
        "no : /[hidden]?[hidden] [hidden] [hidden] Bearer [hidden] [hidden] [hidden]"
    )


def test_no_cut_leaves_a_part_of_a_secret():
    scrubber = Scrubber(["Z" * 40])
    for padding in range(0, EXCERPT_BYTES + 40, 7):
        body = (b"Z" * 40 + b" ") * 3 + b"." * padding + b"Z" * 40
        assert "Z" not in scrubber.excerpt(body, whole=True)
        assert "Z" not in scrubber.excerpt(body[:-5], whole=False)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [(None, "no answer within"), (b"", "closed without"), (b"path-secret\r\n\r\n", "not valid")],
)
async def test_no_proper_answer_is_an_outage(serve, connect, reply, cause):
    async def answer(request):
        if reply is not None:
            request.transport.write(reply)
            request.transport.close()
        await asyncio.Event().wait()

    sender = await connect(await serve(answer), timeout=0.1 if reply is None else 15)
    result = await sender.send(EVENT)
    assert (result.outcome, result.status) == ("unavailable", None)
    assert cause in result.text


async def test_a_refused_connection_is_an_outage(connect):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        sender = await connect(f"http://127.0.0.1:{deaf.getsockname()[1]}")
        result = await sender.send(EVENT)
    assert result == Answer("unavailable", text="the connection failed (Connection refused)")


async def test_a_dns_failure_is_an_outage(connect, monkeypatch):
    async def resolve(*arguments, **options):
        raise socket.gaierror(socket.EAI_NONAME, "unknown")

    monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", resolve)
    result = await (await connect("http://receiver.invalid", proxy="direct")).send(EVENT)
    assert result == Answer(
        "unavailable", text="DNS does not know the host name", advice=Culprit.DNS.value
    )


async def test_a_private_authority_and_a_client_certificate(serve, connect, tmp_path):
    authority, context = trustme.CA(), create_default_context(Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = CERT_REQUIRED
    ca, cert = tmp_path / "ca.pem", tmp_path / "client.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("bridge.test").private_key_and_cert_chain_pem.write_to_path(cert)
    url = await serve(ssl=context)

    async def send(url, **tls):
        return await (await connect(url, tls=tls or None)).send(EVENT)

    assert "not trusted" in (await send(url)).text
    assert (await send(url, ca_file=ca)).outcome == "unavailable"
    assert (await send(url, ca_file=ca, cert_file=cert)).outcome == "delivered"
    assert "TLS failed" in (await send((await serve()).replace("http:", "https:"))).text


@pytest.mark.parametrize("status", [401, 403])
async def test_a_refused_token_is_replaced_once_for_all(serve, connect, oauth, grants, status):
    async def answer(request):
        revoked = request.headers["Authorization"] == "Bearer token-0"
        return web.Response(status=status if revoked else 200)

    sender = await connect(await serve(answer), oauth=await oauth())
    results = await asyncio.gather(*(sender.send(EVENT) for _ in range(20)))
    assert {result.outcome for result in results} == {"delivered"}
    assert len(grants) == 2


async def test_a_second_refusal_stands(serve, connect, oauth, seen):
    sender = await connect(await serve(status=401), oauth=await oauth())
    assert await sender.send(EVENT) == Answer("rejected", 401)
    assert len(seen) == 2


async def test_an_expired_token_is_not_sent(serve, connect, oauth, seen):
    sender = await connect(await serve(), oauth=await oauth(lifetime=1e-6))
    await sender.send(EVENT)
    await sender.send(EVENT)
    assert [each.headers["Authorization"] for each in seen] == ["Bearer token-0", "Bearer token-1"]


@pytest.mark.parametrize("status", [400, 503])
async def test_a_failing_token_url_is_an_outage(serve, connect, oauth, grants, seen, status):
    sender = await connect(await serve(), oauth=await oauth(status))
    results = await asyncio.gather(*(sender.send(EVENT) for _ in range(20)))
    assert {result.outcome for result in results} == {"unavailable"}
    assert f"token_url answered {status}" in results[-1].text
    assert (len(grants), seen) == (1, [])


async def test_the_guides_receiver_verifies_and_drops_repeats(
    aiohttp_server, connect, monkeypatch, tmp_path
):
    guide = (Path(__file__).parents[2] / "docs/receivers.md").read_text()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WEBHOOK_SECRET", OLD)
    example = {"__name__": "example"}
    exec(re.search(r"```python\n(.*?)```", guide, re.DOTALL)[1], example)
    with closing(example["inbox"]) as inbox:
        url = (await aiohttp_server(example["app"])).make_url("/hooks")
        rotating, stranger = await connect(url, secret=[NEW, OLD]), await connect(url, secret=NEW)
        statuses = [(await each.send(EVENT)).status for each in (stranger, rotating, rotating)]
        assert statuses == [401, 204, 204]
        assert inbox.execute("SELECT * FROM events").fetchall() == [("e1", BODY)]
