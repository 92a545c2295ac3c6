"""The HTTP client against servers that answer in every way that the protocol allows, and worse."""

import asyncio
import errno
import mmap
import socket
import ssl
import sys
from contextlib import aclosing, closing

import pytest
import trustme
import uvloop
from aiohttp import web
from yarl import URL

from bridge.config import Tls
from bridge.http import Access, Culprit, HttpError, NotSent, Pools, header_lines
from bridge.http.tls_buffer import release_read_buffer
from bridge.tls import shared_context
from tests.harness import until

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
CLOSE, HANG = object(), object()


@pytest.fixture
async def script():
    """Each request gets the next answer: bytes and whatever follows them."""
    answers, connections = [], []

    async def serve(reader, writer):
        connections.append(writer)
        with closing(writer):
            while await reader.read(65_536):
                for step in answers.pop(0):
                    if step is CLOSE:
                        return
                    await reader.read() if step is HANG else writer.write(step)

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    pools = Pools()
    pool = pools.of(URL(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"))

    async def ask(*scripted, seconds=30, limit=100):
        answers.extend(scripted)
        deadline = asyncio.get_running_loop().time() + seconds
        response = await pool.request("/", "", None, deadline=deadline, limit=limit)
        return response.status, response.body, response.whole

    ask.connections, ask.unanswered, ask.pools = connections, answers, pools
    with closing(server):
        async with aclosing(pools):
            yield ask


@pytest.mark.parametrize(
    ("answer", "reused"),
    [
        ([OK], True),
        ([b"HTTP/1.1 103 Early Hints\r\nLink: </>\r\n\r\n", OK], True),
        (
            [b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n"],
            True,
        ),
        ([b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok"], False),
        ([b"HTTP/1.0 200 OK\r\n\r\nok", CLOSE], False),
        ([OK + b"HTTP/1.1 500 Unasked\r\nContent-Length: 0\r\n\r\n"], False),
        ([b"HTTP/1.1 200 OK\nContent-Length: 2\n\nok"], True),
        ([b"HTTP/1.1 200 OK\r\nX: " + b"x" * 20_000 + b"\r\n" + OK[17:]], True),
    ],
)
async def test_a_whole_answer_is_read_and_only_a_clean_connection_reused(script, answer, reused):
    assert await script(answer) == (200, b"ok", True)
    assert await script([OK]) == (200, b"ok", True)
    assert len(script.connections) == (1 if reused else 2)


async def test_a_connection_that_the_server_dropped_while_idle_is_replaced_once(script):
    await script([OK])
    assert await script([CLOSE], [OK]) == (200, b"ok", True)
    with pytest.raises(HttpError, match="closed without an answer"):
        await script([CLOSE], [CLOSE])


async def test_a_body_that_is_cut_off_or_too_long_is_not_whole(script):
    assert await script([OK[:-1], CLOSE]) == (200, b"o", False)
    assert await script([OK], limit=1) == (200, b"o", False)
    assert await script([OK], limit=2) == (200, b"ok", True)


async def test_endless_headers_are_refused(script):
    with pytest.raises(HttpError, match="too long"):
        await script([b"HTTP/1.1 100 Continue\r\n\r\n" * 10_000, HANG])
    assert await script([b"HTTP/1.1 200 OK\r\nX: " + b"x" * 200_000, HANG]) == (200, b"", False)


async def test_endless_trailers_end_the_body(script):
    head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nX: "
    assert await script([head + b"x" * 200_000, HANG], seconds=600) == (200, b"", False)


async def test_each_request_has_its_own_deadline_and_a_late_answer_reaches_no_other(script):
    await script([OK], seconds=600)
    with pytest.raises(TimeoutError):
        await script([HANG], seconds=0.05)
    cancelled = asyncio.create_task(script([HANG]))
    while len(script.connections) < 2 or script.unanswered:
        await asyncio.sleep(0.01)
    cancelled.cancel()
    assert await script([OK]) == (200, b"ok", True)
    assert len(script.connections) == 3


def test_a_header_cannot_hold_a_line_break():
    with pytest.raises(ValueError, match="line break"):
        header_lines({"A": "b\r\nC: d"})


@pytest.mark.parametrize(
    "answer",
    [
        [OK + b"junk"],
        [b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nContent-Length: 3\r\n\r\nok"],
        [b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nno colon\r\n\r\n"],
        [b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n"],
        [b"HTTP/1.1 200 OK\r\nContent-", CLOSE],
    ],
)
async def test_a_status_line_stands_whatever_follows(script, answer):
    assert await script(answer) == (200, b"", False)
    assert await script([OK]) == (200, b"ok", True)


async def test_an_old_connection_is_retired_and_an_idle_one_closed(script, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("bridge.http.pool.LONGEST_LIFE_SECONDS", -1.0)
        await script([OK])
    monkeypatch.setattr("bridge.http.pool.IDLE_SECONDS", 0.01)
    await script([OK])
    assert len(script.connections) == 2
    await until(lambda: all(each.is_closing() for each in script.connections))


async def test_idle_connections_are_bounded(script):
    script.pools.further_idle.most = 2
    await asyncio.gather(*(script([OK]) for _ in range(10)))
    await until(lambda: sum(not each.is_closing() for each in script.connections) == 3)


async def test_this_machine_is_blamed_when_it_has_no_descriptor_left(script, monkeypatch):
    def exhausted(*arguments):
        raise OSError(errno.EMFILE, "Too many open files")

    with monkeypatch.context() as patch, pytest.raises(NotSent, match="this machine") as raised:  # noqa: PT012
        patch.setattr(socket, "socket", exhausted)
        await script()
    assert raised.value.culprit is Culprit.MACHINE


async def test_dns_is_blamed_when_it_does_not_answer(monkeypatch):
    loop = asyncio.get_running_loop()
    monkeypatch.setattr(loop, "getaddrinfo", lambda *_, **__: asyncio.Future())
    monkeypatch.setattr("bridge.http.dialer.DNS_SECONDS", 0.01)
    async with aclosing(Pools()) as pools:
        with pytest.raises(NotSent, match="DNS did not answer"):
            await pools.of(URL("http://localhost")).request(
                "/", "", None, deadline=loop.time() + 60, limit=1
            )


@pytest.fixture
def authority(tmp_path):
    """A server's context, and the settings that trust it."""
    made, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    made.issue_cert("127.0.0.1").configure_cert(context)
    made.cert_pem.write_to_path(tmp_path / "ca.pem")
    return context, Tls(ca_file=tmp_path / "ca.pem")


async def test_equal_tls_settings_share_a_context_until_a_file_changes(authority):
    path = authority[1].ca_file
    first, second = await asyncio.gather(*(shared_context(Tls(ca_file=path)) for _ in range(2)))
    trustme.CA().cert_pem.write_to_path(path)
    assert first is second is not await shared_context(Tls(ca_file=path))


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run])
@pytest.mark.parametrize("framed", [True, False])
def test_a_body_that_waits_for_memory_survives_the_servers_close(authority, run, framed):
    context, tls = authority

    async def download(size):
        async def serve(reader, writer):
            await reader.read(65_536)
            length = b"Content-Length: %d\r\n" % size if framed else b""
            writer.write(b"HTTP/1.1 200 OK\r\n%b\r\n" % length + b"x" * 20_000)
            await waiting.wait()
            writer.write(b"x" * (size - 20_000))
            await asyncio.sleep(0)
            writer.transport.abort()  # with no TLS goodbye, as many servers end

        async def admit(length):
            assert length == (size if framed else None)
            waiting.set()
            for _ in range(100):  # turns of the loop in which the rest and the close arrive
                await asyncio.sleep(0)
            return size

        waiting = asyncio.Event()
        with closing(await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context)) as server:
            url = URL(f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}")
            async with aclosing(Pools()) as pools:
                deadline = asyncio.get_running_loop().time() + 30
                return await pools.of(url, Access(tls=tls)).request(
                    "/", "", None, deadline=deadline, limit=1_000, admit=admit
                )

    response = run(download(50_000))
    assert (len(response.body), response.whole) == (50_000, True)


async def test_tls_connections_with_grown_buffers_are_bounded(authority, monkeypatch):
    monkeypatch.setattr("bridge.http.pool.MOST_BUFFER_BYTES", 250_000)
    context, tls = authority

    async def serve(reader, writer):
        with closing(writer):
            while await reader.read(65_536):
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 100000\r\n\r\n" + bytes(100_000))

    with closing(await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context)) as server:
        url = URL(f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        async with aclosing(Pools()) as pools:
            pool, deadline = pools.of(url, Access(tls=tls)), asyncio.get_running_loop().time() + 30
            answers = await asyncio.gather(
                *(pool.request("/", "", None, deadline=deadline, limit=2**20) for _ in range(6))
            )
            assert all(answer.whole for answer in answers)
            assert len(pools.first_idle) + len(pools.further_idle) == 2


async def test_repeated_and_changing_answers_on_one_connection_are_told_apart(script):
    for body in (b"ok", b"ok", b"no", b"ok", b"ok", b"ok"):
        assert await script([OK[:-2] + body]) == (200, body, True)
    assert await script([OK], limit=1) == (200, b"o", False)
    assert len(script.connections) == 1


async def test_a_burst_to_one_server_leaves_a_quiet_one_its_connection(script, aiohttp_server):
    async def answer(request):
        return web.Response(text=str(request.transport.get_extra_info("peername")))

    app = web.Application()
    app.router.add_get("/", answer)
    quiet = script.pools.of((await aiohttp_server(app)).make_url("/"))
    script.pools.first_idle.most = script.pools.further_idle.most = 2
    limits = {"deadline": asyncio.get_running_loop().time() + 60, "limit": 100}
    before = await quiet.request("/", "", None, **limits)
    await asyncio.gather(*(script([OK]) for _ in range(10)))
    assert (await quiet.request("/", "", None, **limits)).body == before.body


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux frees pages this way")
def test_a_used_read_buffer_is_given_back_and_the_connection_still_works(authority):
    context, tls = authority

    async def main():
        async def echo(reader, writer):
            with closing(writer):
                writer.write(await reader.readline())

        with closing(await asyncio.start_server(echo, "127.0.0.1", 0, ssl=context)) as server:
            address, trust = server.sockets[0].getsockname(), await shared_context(tls)
            reader, writer = await asyncio.open_connection(*address, ssl=trust)
            with closing(writer):
                buffer = writer.get_extra_info("uvloop.sslproto").get_buffer(0)
                buffer[:] = b"x" * len(buffer)
                release_read_buffer(writer.transport)
                assert bytes(buffer).count(b"x") <= 2 * mmap.PAGESIZE
                writer.write(b"hello\n")
                assert await reader.readline() == b"hello\n"

    uvloop.run(main())
