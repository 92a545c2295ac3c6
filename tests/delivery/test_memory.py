"""All windows of a replica share one budget, and nobody can keep it."""

import asyncio

import pytest

from bridge import byte_budget
from bridge.byte_budget import ByteBudget
from tests.harness import until

LENDABLE = 600_000


@pytest.fixture
def tight(monkeypatch):
    monkeypatch.setattr(byte_budget, "LENDABLE_BYTES", LENDABLE)
    monkeypatch.setattr(byte_budget, "RECALL_SECONDS", 0.05)
    monkeypatch.setattr("bridge.delivery.reading.REST_SECONDS", 0.3)
    monkeypatch.setattr("bridge.log.follower.recent.KEPT_BYTES", 0)
    monkeypatch.setattr("bridge.store.sqlite.log.CHUNK_BYTES", 100_000)


@pytest.mark.long
async def test_endpoints_that_send_nothing_give_their_windows_up_and_lose_nothing(
    rig, receivers, tight
):
    rig.sim.padding, rig.sim.page_size = 50_000, 2
    stalled, healthy = [receivers() for _ in range(14)], receivers()
    for each in stalled:
        each.answer = 503
    endpoints = {f"e{n}": each.endpoint(ordering="feed") for n, each in enumerate(stalled)}
    endpoints["healthy"] = healthy.endpoint(event_types=["note.created"])
    async with rig.running(endpoints=endpoints) as gateway:
        budget, sent, most = gateway.gateway.budget, rig.account.emit(20), 0

        def watch(_):
            nonlocal most
            most = max(most, budget.lent)
            return 200

        healthy.answer = watch
        for number in range(len(stalled)):
            await gateway.reads(20, "endpoint_backlog_events", endpoint=f"e{number}")
        sent += rig.account.emit(10, "note.created")
        await healthy.has(sent[20:])
        for each in stalled:
            each.answer = watch
        for each in stalled:
            await each.has(sent)
            assert each.delivered == sent
        await until(lambda: budget.lent < 400_000)
    assert most < LENDABLE + 400_000  # the follower keeps one stretch beside
    assert budget.lent == 0


async def test_reservations_take_turns_and_a_cancelled_one_holds_nothing():
    budget, order = ByteBudget(), []

    async def work(name, size, release):
        async with budget.reserve(size):
            order.append(name)
            await release.wait()

    release, whole = asyncio.Event(), byte_budget.TOTAL_BYTES
    sizes = {"first": whole - 1, "huge": 2 * whole, "cancelled": whole, "small": 1}
    tasks = {name: asyncio.create_task(work(name, size, release)) for name, size in sizes.items()}
    await until(lambda: order)
    tasks["cancelled"].cancel()
    assert order == ["first"]
    release.set()
    await asyncio.gather(*tasks.values(), return_exceptions=True)
    assert (order, budget.reserved) == (["first", "huge", "small"], 0)
