"""Clients that poll and never read their answers."""

import asyncio
import socket
import tracemalloc
from contextlib import ExitStack

from tests.outlets.test_pull_feeds import TOKENS, get, read, serving


def poll_without_reading(gateway, cursor):
    client = socket.socket()
    client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4_096)
    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1_400)  # as across a network
    client.connect((gateway.url.host, gateway.url.port))
    client.sendall(
        f"GET /api/integrations/v1/subscriptions/all/events?after={cursor} HTTP/1.1\r\n"
        f"Host: gateway\r\nAuthorization: Bearer {TOKENS['all']}\r\n\r\n".encode()
    )
    client.setblocking(False)
    return client


async def test_unread_answers_take_little_memory_and_hold_up_no_other_reader(rig):
    rig.sim.padding = 100_000
    async with serving(rig) as gateway:
        cursors = {reader: (await get(gateway, reader))["cursor"] for reader in TOKENS}
        sent = rig.account.emit(12, "note.trashed")
        await rig.published(12)
        with ExitStack() as clients:
            tracemalloc.start()
            clients.callback(tracemalloc.stop)
            for _ in range(60):
                clients.enter_context(poll_without_reading(gateway, cursors["all"]))
            assert (await read(gateway, cursors["trash"], 12, "trash"))[0] == sent
            await gateway.reads(0, "reader_waiting_polls", reader="all")
            assert tracemalloc.get_traced_memory()[0] < 25 * 2**20


async def test_a_client_that_does_not_read_is_cut_off_and_its_turn_goes_on(rig, monkeypatch):
    monkeypatch.setattr("bridge.web.pull_answers.WRITE_SECONDS", 0.2)
    monkeypatch.setattr("bridge.web.pull_answers.LARGE_AT_ONCE_OF_A_READER", 1)
    rig.sim.padding = 100_000
    async with serving(rig) as gateway:
        cursor = (await get(gateway))["cursor"]
        sent = rig.account.emit(10)
        await rig.published(10)
        with poll_without_reading(gateway, cursor) as client:
            await gateway.reads(2, "reader_polls_total", reader="all", outcome="ok")
            received = 0
            while part := await asyncio.get_running_loop().sock_recv(client, 2**16):
                received += len(part)
        assert 0 < received < 1_000_000
        monkeypatch.setattr("bridge.web.pull_answers.WRITE_SECONDS", 30)
        assert (await read(gateway, cursor, 10))[0] == sent
