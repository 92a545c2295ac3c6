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

EVENTS = "/api/integrations/v1/subscriptions/{}/events"


async def connect(stack, port, sending=b""):
    """A client that sends this, and then reads nothing."""
    client = stack.enter_context(socket.socket())
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4_096)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1_400)  # as across a network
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
    readers = {name: {"token": f"a-reader-token-for-{name}"} for name in ("stalling", "other")}
    async with rig.process("-c", rig.write_config(readers=readers)) as gateway:

        async def poll(reader, **query):
            url = gateway.url + EVENTS.format(reader)
            headers = {"Authorization": f"Bearer {readers[reader]['token']}"}
            async with aiohttp.request("GET", url, params=query, headers=headers) as response:
                return await response.json()

        await until(lambda: rig.token.subscriptions and rig.subscription.waiting)
        cursors = {name: (await poll(name))["cursor"] for name in readers}
        rig.account.emit_raw(b'{"id": "big", "type": "note.created", "x": "%b"}' % (b"x" * 900_000))
        await rig.published(1)
        (expected,) = (await poll("other", after=cursors["other"], wait=25))["events"]
        process = psutil.Process(gateway.process.pid)
        before = process.memory_info().rss
        request = (
            f"GET {EVENTS.format('stalling')}?after={cursors['stalling']} HTTP/1.1\r\nHost: a\r\n"
            f"Authorization: Bearer {readers['stalling']['token']}\r\n\r\n"
        )
        with ExitStack() as clients:
            for count in range(300):
                await connect(clients, rig.port, request.encode())
                if count % 10 == 0:
                    assert (await poll("other", after=cursors["other"]))["events"] == [expected]
            assert process.memory_info().rss - before < 80 * 2**20
            connections = len(process.net_connections())
            await until(lambda: len(process.net_connections()) < connections - 4)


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
