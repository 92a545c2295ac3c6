"""What any replica can say of one event at each endpoint."""

import pytest
from aiohttp import web

from bridge import commands
from bridge.commands import TaskId
from bridge.delivery.fate import LoggedEvent
from bridge.events import to_message
from bridge.runtime.fates import fates_of
from bridge.runtime.operations import Operations
from bridge.store.scan import scan
from bridge.store.seam import Refused
from bridge.store.sqlite.store import SqliteStore
from tests.harness import until


async def fates(running, event_id):
    gateway = running.gateway
    log = gateway.services.store.log
    [event] = [
        LoggedEvent(to_message(e.key, e.value, e.headers, e.time), chunk.partition, e.offset)
        async for chunk in scan(log, await log.extents(gateway.config.own_topics.events))
        for e in chunk.entries
        if e.key.decode() == event_id
    ]
    plans = {task: plan for task, plan in gateway.plans.items() if task.kind == "endpoint"}
    return {each.endpoint: each for each in await fates_of(gateway.services, plans, event)}


async def test_each_fate_is_told_and_survives_a_restart(each_rig, receivers):
    rig, good, bad = each_rig, receivers(), receivers()
    bad.answer = lambda _: web.Response(status=400, text="no such field")
    endpoints = {
        "good": good.endpoint(),
        "picky": receivers().endpoint(event_types=["note.trashed"]),
        "failing": bad.endpoint(retry_schedule=[0.01, "1h"]),
        "dead": bad.endpoint(retry_schedule=[], url=f"{bad.url}?dead"),
        "paused": receivers().endpoint(),
    }
    async with rig.running(endpoints=endpoints) as gateway:
        await Operations(gateway.gateway, 30).command(
            TaskId("endpoint", "paused"), commands.Pause()
        )
        first, second = rig.account.emit(2, note_id="n")
        await good.has([first, second])
        await gateway.in_state("retrying", endpoint="failing")
        await gateway.reads(2, "endpoint_dead_letters", endpoint="dead")
    async with rig.running(endpoints=endpoints | {"late": receivers().endpoint()}) as gateway:
        found, behind = await fates(gateway, first), await fates(gateway, second)
    assert {name: fate.state for name, fate in found.items()} == {
        "good": "delivered",
        "picky": "filtered",
        "failing": "failing",
        "dead": "dead",
        "paused": "waiting",
        "late": "filtered",
    }
    [success] = found["good"].attempts
    assert (success.status, success.delivered) == (200, True)
    failures = found["failing"].attempts
    assert [(each.status, each.answer) for each in failures] == [(400, "no such field")] * 2
    assert all(each.seconds > 0 for each in failures)
    assert found["failing"].next_try > failures[-1].time + 2_000
    assert found["dead"].dead_letter
    assert "event_types" in found["picky"].reason
    assert "start" in found["late"].reason
    assert "paused" in found["paused"].reason
    assert (behind["failing"].state, first in behind["failing"].reason) == ("waiting", True)


async def test_successes_are_stored_as_ranges_and_an_outages_failures_one_by_one(rig, receiver):
    receiver.answer = 503
    async with rig.running(endpoints={"hook": receiver.endpoint()}) as gateway:
        [first] = rig.account.emit()
        await until(lambda: receiver.tries(first) >= 3)
        receiver.answer = 200
        await receiver.has([first, *rig.account.emit(2_000)])
    async with rig.running(endpoints={"hook": receiver.endpoint()}) as gateway:
        attempts = (await fates(gateway, first))["hook"].attempts
    assert [each.status for each in attempts] == [503] * (receiver.tries(first) - 1) + [200]
    assert sum(len(each.value) for each in await rig.records("history")) < 20 * 2_000


@pytest.mark.parametrize("why", ["off", "refused", "expired"])
async def test_without_history_it_delivers_and_still_knows_what_it_has_passed(
    rig, receiver, monkeypatch, why
):
    describe = SqliteStore.topic

    async def refuse_history(store, name):
        if why == "refused" and name.endswith(".history"):
            raise Refused("create the topic")
        return await describe(store, name)

    monkeypatch.setattr(SqliteStore, "topic", refuse_history)
    history = {"off": "off", "refused": "3d", "expired": "1ms"}[why]
    settings = {"endpoints": {"hook": receiver.endpoint()}, "history": history}
    async with rig.running(**settings):
        await receiver.has(sent := rig.account.emit())
    async with rig.running(**settings) as gateway:
        fate = (await fates(gateway, sent[0]))["hook"]
        refusal = gateway.gateway.services.history.refusal
    assert (fate.state, fate.attempts) == ("delivered", [])
    assert refusal == ("create the topic" if why == "refused" else None)
