import asyncio

import aiohttp
import pytest

from bridge.simulator import Delay, Garbage, Hang, LoseAnswer, Refuse, Reset, Truncate


async def test_queued_faults_meet_their_route_and_token_in_order(sim, reader, new_reader):
    other = await new_reader()
    sim.faults.inject(Refuse("timed_out", retry_after=7), "events", token=reader.token.secret)
    sim.faults.inject(Garbage(b"<h1>", 502), "events", token=reader.token.secret, times=2)
    assert ((await reader.create()).status, (await other.read()).status) == (201, 200)
    answers = [await reader.read() for _ in range(4)]
    assert [answer.status for answer in answers] == [503, 502, 502, 200]
    assert (answers[0].headers["Retry-After"], answers[1].body) == ("7", b"<h1>")


@pytest.mark.parametrize(
    ("fault", "error", "created"),
    [
        (Reset(), aiohttp.ClientConnectionError, 0),
        (Hang(0.01), aiohttp.ClientConnectionError, 0),
        (LoseAnswer(), aiohttp.ClientConnectionError, 1),
        (Truncate(), aiohttp.ClientPayloadError, 1),
    ],
)
async def test_a_broken_write_takes_effect_once_after_a_retry(sim, reader, fault, error, created):
    sim.faults.inject(fault)
    with pytest.raises(error):
        await reader.create("op")
    assert len(reader.token.subscriptions) == 1 + created
    await reader.create("op")
    assert len(reader.token.subscriptions) == 2
    calls = sim.calls.to("create")
    assert [(call.operation_id, call.status) for call in calls] == [("op", 0), ("op", 201)]


@pytest.mark.parametrize("fault", [Hang(), Delay(3_600)])
async def test_a_stalled_call_stays_open_until_the_client_leaves(sim, reader, fault):
    sim.faults.inject(fault)
    stalled = asyncio.create_task(reader.read(), name="stalled")
    await sim.until(lambda: sim.calls.running)
    await reader.read()
    stalled.cancel()
    await sim.until(lambda: not sim.calls.running)
    assert (sim.calls.by_status, sim.calls.peak_at_once) == ({200: 2, 0: 1}, 2)


async def test_a_delayed_call_is_answered(sim, account, reader):
    sim.faults.inject(Delay(0.01))
    ids = account.emit()
    assert (await reader.read()).ids == ids


async def test_chance_faults_follow_the_seed_until_cleared(sim, reader):
    async def statuses():
        sim.random.seed(5)
        return [(await reader.read()).status for _ in range(12)]

    sim.faults.inject(Refuse("oops"), probability=0.5)
    first = await statuses()
    assert set(first) == {200, 500}
    assert await statuses() == first
    sim.faults.clear()
    assert set(await statuses()) == {200}
