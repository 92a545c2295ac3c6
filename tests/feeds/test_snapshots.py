import json

import pytest

from bridge import commands
from bridge.commands import TaskId
from bridge.config import Config
from bridge.runtime.operations import Operations
from bridge.simulator import Delay, Garbage, Hang, Refuse
from tests.harness import ids, until

INITIAL, AFTER_GAP = {"notes": {"snapshot": "initial"}}, {"notes": {"snapshot": "after_gap"}}
STARTED, NOTE, COMPLETED = (
    "bridge.snapshot.started",
    "bridge.note.snapshot",
    "bridge.snapshot.completed",
)


async def completed(rig, times=1):
    async def records():
        found = await rig.records()
        return [record.type for record in found].count(COMPLETED) >= times and found

    return await until(records)


def noted(records):
    return sorted(record.data["note"]["id"] for record in records if record.type == NOTE)


async def test_a_first_snapshot_has_every_note_once_with_flags_and_no_content(each_rig):
    library = each_rig.account.library
    library.fill(180, per_thread=3)
    library.fill(120, per_thread=120)
    library.trash(trashed := library.add_note(library.add_thread(trashed=True), "Simulated"))
    async with each_rig.running(INITIAL):
        records = await completed(each_rig)
    assert [record.type for record in records] == [STARTED, *[NOTE] * 301, COMPLETED]
    assert [record.sequence for record in records] == list(range(1, 304))
    assert noted(records) == sorted(library.notes)
    assert (records[-1].data["notes"], records[-1].data["threads"]) == (301, 62)
    assert not any(b"Simulated" in record.value for record in records)
    [data] = [
        each.data for each in records if each.headers.get("ce_subject") == trashed.id.encode()
    ]
    assert (data["note"]["trashed"], data["thread"]["trashed"]) == (True, True)
    routes = [call.route for call in each_rig.sim.calls]
    assert routes.index("events") < routes.index("threads")  # the cursor comes first
    async with each_rig.running(INITIAL):
        sent = each_rig.account.emit()
        assert ids((await each_rig.published(304))[303:]) == sent


async def test_by_default_a_gap_brings_a_snapshot_even_through_a_crash(each_rig):
    rig = each_rig
    plain = Config.model_validate({"accounts": {"a": {"token": "tp_x"}}})
    assert plain.feeds["a"].snapshot == "after_gap"
    rig.account.library.fill(5)
    rig.sim.faults.inject(Hang(), "threads", probability=1)
    async with rig.running(AFTER_GAP, crash=True):
        rig.subscription.expire_cursors()
        await rig.published(1)
    rig.sim.faults.clear()
    async with rig.running(AFTER_GAP):
        records = await completed(rig)
    assert [record.type for record in records] == ["bridge.gap", STARTED, *[NOTE] * 5, COMPLETED]


async def test_a_walk_resumes_midway_while_events_flow_and_shows_its_progress(each_rig):
    rig, library = each_rig, each_rig.account.library
    library.fill(1_200, per_thread=120)
    rig.sim.faults.inject(Delay(0), "notes", times=14)
    rig.sim.faults.inject(Hang(), "notes", probability=1)
    async with rig.running(INITIAL, crash=True) as gateway:
        await gateway.reads(580, "feed_snapshot_notes", feed="notes")
        assert gateway.metric("feed_snapshot_threads_left", feed="notes") == 6
        assert gateway.metric("feed_snapshot_left_seconds", feed="notes") > 0
        await rig.published(including=rig.account.emit()[0])
    rig.sim.faults.clear()
    library.change_context()
    before = len(rig.sim.calls.to("notes"))
    async with rig.running(INITIAL):
        assert noted(await completed(rig)) == sorted(library.notes)
    # One refusal of the old cursor, then that thread's list from its start, then five more.
    assert len(rig.sim.calls.to("notes")) - before == 1 + 3 + 5 * 3
    assert len(rig.sim.calls.to("threads")) == 1
    assert not [key for key in await rig.latest("state") if "/snapshot/" in key]


async def test_an_outage_or_a_deleted_thread_does_not_end_a_walk(rig):
    rig.account.library.fill(6, per_thread=3)
    rig.sim.faults.inject(Refuse("token_expired"), "threads", times=5)
    rig.sim.faults.inject(Refuse("timed_out"), "notes", times=5)
    rig.sim.faults.inject(Refuse("not_found"), "notes")
    async with rig.running(INITIAL):
        assert len(noted(await completed(rig))) == 3


@pytest.mark.parametrize(
    ("route", "fault"),
    [
        ("threads", Garbage(json.dumps({"threads": [], "next": None}).encode())),
        ("threads", Refuse("not_found")),
        ("threads", Garbage(b'{"items": [], "next_cursor": "the same"}')),
        ("notes", Garbage(b'{"items": [{"uuid": "n"}], "next_cursor": null}')),
        ("notes", Refuse("invalid_request")),
    ],
)
async def test_an_unknown_shape_stops_the_snapshot_and_not_the_feed(rig, route, fault):
    rig.account.library.fill(3)
    rig.sim.faults.inject(fault, route, probability=1)
    async with rig.running(INITIAL, wait=False) as gateway:
        await gateway.in_state("snapshot_stopped")
        records = await rig.published(including=rig.account.emit()[0])
        assert [record.type for record in records] == [STARTED, "note.updated"]
        rig.sim.faults.clear()
        await Operations(gateway.gateway, 30).command(TaskId("feed", "notes"), commands.Snapshot())
        assert len(noted(await completed(rig))) == 3
        await gateway.in_state("running")


async def test_a_filter_that_takes_updates_takes_the_snapshot(rig, receivers):
    updates, creations = receivers(), receivers()
    rig.account.library.fill(2)
    endpoints = {
        "updates": updates.endpoint(event_types=["note.updated"]),
        "creations": creations.endpoint(event_types=["note.created"]),
    }
    async with rig.running(INITIAL, endpoints=endpoints):
        await updates.has(ids(await completed(rig)))
        await creations.has(sent := rig.account.emit(1, "note.created"))
    assert creations.delivered == sent
