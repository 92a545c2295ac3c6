"""Clients that connect and stall take neither the gateway's sockets nor its memory."""

import asyncio
import resource
import signal
import socket
from contextlib import ExitStack, suppress

import aiohttp
import psutil

from tests.harness import until
from tests.operating import TOKEN, Operator

READER_TOKEN = "a-reader-token-for-tests"
EVENTS = "/api/integrations/v1/subscriptions/app/events"


async def connect(stack, port, sending=b""):
    """A client that sends this, and then reads nothing."""
    client = stack.enter_context(socket.socket())
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4_096)
    client.setblocking(False)
    loop = asyncio.get_running_loop()
    with suppress(ConnectionError):
        await loop.sock_connect(client, ("127.0.0.1", port))
        await loop.sock_sendall(client, sending)
    return client


async def is_healthy(url):
    with suppress(aiohttp.ClientError, TimeoutError):
        async with asyncio.timeout(5), aiohttp.request("GET", f"{url}/healthz") as response:
            return response.status == 200
    return False


async def test_idle_clients_leave_sockets_for_health_and_webhooks(rig, receiver):
    path = rig.write_config(endpoints={"hook": receiver.endpoint(start="earliest")})
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with ExitStack() as clients:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        clients.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
        async with rig.process("-c", path) as gateway:
            await until(lambda: rig.token.subscriptions and rig.subscription.waiting)
            psutil.Process(gateway.process.pid).rlimit(resource.RLIMIT_NOFILE, (1_024, 1_024))
            for number in range(2_000):
                await connect(clients, rig.port, b"GET /healthz HTTP/1.1\r\nHo" * (number % 2))
            assert await is_healthy(gateway.url)
            await receiver.has(rig.account.emit(20))
            assert "open files" not in gateway.log


async def test_a_request_that_is_never_finished_loses_its_connection(rig, monkeypatch):
    monkeypatch.setattr("bridge.web.connections.HEADER_SECONDS", 0.2)
    monkeypatch.setattr("bridge.web.admin.app.BODY_SECONDS", 0.2)
    whole = b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"
    async with rig.running(admin_token=TOKEN) as gateway, asyncio.timeout(30):
        for before, sent in (b"", b""), (b"", whole[:-4]), (whole, whole[:-4]):
            reader, writer = await asyncio.open_connection("127.0.0.1", gateway.url.port)
            if before:
                writer.write(before)
                await reader.readuntil(b"ok\n")
            writer.write(sent)
            with suppress(ConnectionError):
                assert await reader.read() == b""
            writer.close()
        reader, writer = await asyncio.open_connection("127.0.0.1", gateway.url.port)
        writer.write(
            b"POST /admin/v1/feeds/notes/pause HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n"
            b"Authorization: Bearer %b\r\n\r\n{" % TOKEN.encode()
        )
        assert b" 408 " in await reader.readline()
        writer.close()


async def test_readers_that_never_read_hold_little_memory_and_others_are_served(rig):
    path = rig.write_config(readers={"app": {"token": READER_TOKEN}})
    headers = {"Authorization": f"Bearer {READER_TOKEN}"}
    async with rig.process("-c", path) as gateway, aiohttp.ClientSession(headers=headers) as http:

        async def poll(**query):
            async with http.get(gateway.url + EVENTS, params=query) as response:
                return await response.json()

        await until(lambda: rig.token.subscriptions and rig.subscription.waiting)
        cursor = (await poll())["cursor"]
        for number in range(4):
            event = b'{"id": "e%d", "type": "note.created", "x": "%b"}' % (number, b"x" * 900_000)
            rig.account.emit_raw(event)
        await rig.published(4)
        expected = await poll(after=cursor)
        process = psutil.Process(gateway.process.pid)
        before = process.memory_info().rss
        request = (
            f"GET {EVENTS}?after={cursor} HTTP/1.1\r\nHost: a\r\n"
            f"Authorization: Bearer {READER_TOKEN}\r\n\r\n"
        )
        with ExitStack() as clients:
            for _ in range(40):  # the kernel takes the first answers of each connection
                await connect(clients, rig.port, request.encode() * 10)
            assert await poll(after=cursor) == expected
            await until(lambda: len(process.net_connections()) < 20)
            assert process.memory_info().rss - before < 60 * 2**20


async def test_a_console_that_is_open_during_a_stop_gets_no_error_of_the_gateway(rig):
    path, statuses = rig.write_config(admin_token=TOKEN), set()
    async with rig.process("-c", path) as gateway:

        async def keep_asking(route):
            with suppress(aiohttp.ClientConnectionError):
                async with aiohttp.ClientSession() as http:
                    while True:
                        url = f"{gateway.url}/admin/v1/{route}"
                        async with http.get(url, headers={"Authorization": f"Bearer {TOKEN}"}) as r:
                            statuses.add(r.status)

        await until(lambda: rig.token.subscriptions and rig.subscription.waiting)
        rig.account.emit(50)
        await rig.published(50)
        await Operator(gateway).in_state("notes", "running")
        async with asyncio.TaskGroup() as group:
            for route in ["events", "dead-letters", "status"] * 5:
                group.create_task(keep_asking(route))
            await until(lambda: statuses)
            assert await gateway.end(signal.SIGTERM) == 0
    assert statuses <= {200, 503}
    assert "Traceback" not in gateway.log


async def test_a_malformed_request_leaves_no_token_in_the_log(rig, caplog):
    async with rig.running() as gateway:
        reader, writer = await asyncio.open_connection("127.0.0.1", gateway.url.port)
        writer.write(b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n")
        await reader.readuntil(b"ok\n")
        writer.write(b"GET / HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer pasted\x01badly\r\n\r\n")
        assert b" 400 " in await reader.readline()
        writer.close()
    assert "pasted" not in caplog.text
