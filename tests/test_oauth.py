"""The client-credentials token source, against a real HTTP server."""

import asyncio
from base64 import b64encode

import pytest
from aiohttp import web

from bridge.config import OAuth
from bridge.oauth import TokenRefused, TokenSource, TokenUnavailable

SECRET = "s3cret:&"


@pytest.fixture
def source_for(aiohttp_server):
    async def make(handler, **options):
        app = web.Application()
        app.router.add_post("/{path}", handler)
        url = str((await aiohttp_server(app)).make_url("/token"))
        config = OAuth(token_url=url, client_id="id", client_secret=SECRET, scope="a b")
        return TokenSource(config, **options)

    return make


async def test_a_token_is_shared_until_it_nears_expiry_or_is_invalidated(source_for):
    calls, now = [], 0

    async def grant(request):
        calls.append((request.headers["Authorization"], dict(await request.post())))
        return web.json_response({"access_token": f"t{len(calls)}", "expires_in": "100"})

    source = await source_for(grant, clock=lambda: now)

    assert await asyncio.gather(source.token(), source.token()) == ["t1", "t1"]
    now = 90
    assert await source.token() == "t2"
    source.invalidate()
    assert await source.token() == "t3"
    assert calls[0] == (
        "Basic " + b64encode(b"id:s3cret%3A%26").decode(),
        {"grant_type": "client_credentials", "scope": "a b"},
    )


@pytest.mark.parametrize(
    ("status", "body", "error"),
    [
        (401, SECRET, TokenRefused),
        (307, "", TokenRefused),
        (200, SECRET, TokenRefused),
        (200, '{"access_token": "a\\r\\nb"}', TokenRefused),
        pytest.param(200, f'{{"access_token": "{"a" * 100_000}"}}', TokenRefused, id="huge"),
        (429, SECRET, TokenUnavailable),
        (503, SECRET, TokenUnavailable),
    ],
)
async def test_a_bad_answer_is_an_error_without_the_secret(source_for, status, body, error):
    paths = []

    async def answer(request):
        paths.append(request.path)
        return web.Response(status=status, text=body, headers={"Location": "/elsewhere"})

    with pytest.raises(error) as raised:
        await (await source_for(answer)).token()

    assert SECRET not in str(raised.value)
    assert paths == ["/token"]


async def test_an_audience_and_a_secret_in_the_body_are_sent_as_auth0_wants(aiohttp_server):
    async def grant(request):
        wanted = {"audience": "https://api", "client_id": "id", "client_secret": SECRET}
        assert dict(await request.post()) == wanted | {"grant_type": "client_credentials"}
        assert "Authorization" not in request.headers
        return web.json_response({"access_token": "t"})

    app = web.Application()
    app.router.add_post("/", grant)
    config = OAuth(
        token_url=str((await aiohttp_server(app)).make_url("/")),
        client_id="id",
        client_secret=SECRET,
        audience="https://api",
        client_auth="body",
    )
    assert await TokenSource(config).token() == "t"


@pytest.mark.parametrize("status", [200, 403])
async def test_the_servers_error_is_shown_without_the_secret(source_for, status):
    async def refuse(request):
        echo = f"no audience\nfor {SECRET} in {request.headers['Authorization']}"
        error = {"error": "access_denied", "error_description": echo, "refresh_token": "other"}
        return web.json_response(error, status=status)

    with pytest.raises(TokenRefused) as raised:
        await (await source_for(refuse)).token()
    assert "(access_denied: no audience for [hidden] in Basic [hidden])" in str(raised.value)
    assert "other" not in str(raised.value)
