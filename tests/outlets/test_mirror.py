import asyncio
import json
import random
import signal

import pytest

from bridge import commands
from bridge.commands import TaskId
from bridge.runtime.operations import Operations
from bridge.simulator import Garbage, Refuse
from dev.audit import committed
from tests.cli.test_operating import TOKEN, Operator
from tests.harness import until
from tests.kafka_admin import Admin

MIRROR = {"notes": {"mirror_notes": True, "event_types": ["thread.created"]}}
LONG = [pytest.mark.long, pytest.mark.timeout(1_800)]
TASK = {"endpoint": "mirror:acme"}


def current(library):
    return {note.id: note.markdown for note in library.notes.values() if not note.in_trash}


async def mirrors(rig, wanted, timeout=40, pause=0):
    """`pause` leaves the CPU to the gateway between two readings of a large topic."""

    async def equal():
        await asyncio.sleep(pause)
        kept = await rig.latest(f"{rig.name}.notes")
        return {key: json.loads(record.value)["markdown"] for key, record in kept.items()} == wanted

    await until(equal, timeout)


async def order(running, task, action):
    assert (await Operations(running.gateway, 30).command(task, action)).outcome.ok


async def test_the_topic_follows_the_notes_from_a_first_load(each_rig):
    rig, library = each_rig, each_rig.account.library
    library.fill(30)
    async with rig.running():  # a feed that has run without a mirror
        pass
    async with rig.running(MIRROR):
        await mirrors(rig, current(library))
        first, second, *_ = library.notes.values()
        library.edit(first, "Edited é")
        library.trash(second)
        library.add_note(first.thread, "New")
        await mirrors(rig, current(library))


async def test_a_note_is_read_once_however_many_of_its_updates_wait(rig):
    library, task = rig.account.library, TaskId("endpoint", "mirror:acme")
    library.fill(2)
    async with rig.running(MIRROR) as gateway:
        await mirrors(rig, current(library))
        await order(gateway, task, commands.Pause())
        before = len(rig.sim.calls.to("note"))
        for number in range(700):
            for note in library.notes.values():
                library.edit(note, f"Edit {number}")
        await gateway.reads(1_400, "endpoint_backlog_events", **TASK)  # the feed was not delayed
        await order(gateway, task, commands.Resume())
        await gateway.reads(0, "endpoint_backlog_events", **TASK)
        await mirrors(rig, current(library))
    assert len(rig.sim.calls.to("note")) - before == 2


@pytest.mark.parametrize(
    "fault",
    [
        Refuse("token_expired"),
        Refuse("read_not_allowed"),
        Refuse("timed_out"),
        Refuse("unavailable", 503),
        Garbage(b"?", 404),
        Garbage(b"{}"),
    ],
    ids=repr,
)
async def test_no_failure_writes_a_tombstone(rig, fault):
    library = rig.account.library
    library.fill(1)
    async with rig.running(MIRROR) as gateway:
        await mirrors(rig, before := current(library))
        rig.sim.faults.inject(fault, "note", probability=1)
        library.edit(*library.notes.values(), "Edited")
        await until(lambda: rig.sim.faults.injected)
        await gateway.reads(1, "endpoint_backlog_events", **TASK)
        await mirrors(rig, before)
        rig.sim.faults.clear()
        await mirrors(rig, current(library))


async def test_a_note_that_a_snapshot_misses_goes_only_once_a_read_confirms_it(each_rig):
    rig, library = each_rig, each_rig.account.library
    library.fill(5)
    async with rig.running(MIRROR):
        await mirrors(rig, current(library))
        deleted, unlisted, *_ = library.notes.values()
        library.delete(deleted)
        unlisted.thread.note_ids.remove(unlisted.id)
        unlisted.markdown = "Still here"
        rig.subscription.expire_cursors()
        await mirrors(rig, current(library))


@pytest.mark.parametrize("same_account", [True, False])
async def test_a_note_stays_while_any_mirroring_feed_can_read_it(each_rig, same_account):
    rig, library = each_rig, each_rig.account.library
    other = rig.account.add_token()
    feed = {"mirror_notes": True, "subscription_id": other.subscribe(["none"]).id}
    if same_account:
        accounts = {
            "acme": rig.account_settings(MIRROR | {"other": feed | {"token": other.secret}})
        }
    else:
        accounts = {
            "acme": rig.account_settings(MIRROR),
            "globex": rig.account_settings({"other": feed}, other),
        }
    library.fill(1)
    [note] = library.notes.values()
    async with rig.running(accounts=accounts):
        await mirrors(rig, current(library))
        note.hidden_from = {rig.token.secret}
        library.edit(note, "Only the other can read this")
        await mirrors(rig, current(library))
        assert all(record.value for record in await rig.records(f"{rig.name}.notes"))
        note.hidden_from |= {other.secret}
        library.edit(note, "Nobody can")
        await mirrors(rig, {})


async def test_a_note_that_is_too_large_is_a_dead_letter_and_holds_up_nothing(rig):
    library = rig.account.library
    library.fill(1)
    async with rig.running(MIRROR, admin_token=TOKEN) as gateway:
        await mirrors(rig, current(library))
        library.edit(*library.notes.values(), "x" * 1_500_000)
        await gateway.reads(1, "endpoint_dead_letters", **TASK)
        listed = await Operator(gateway).does("dead-letters", "list", "--endpoint", "mirror:acme")
        assert "mirror:acme" in listed.out
        library.trash(*library.notes.values())
        await mirrors(rig, {})


async def test_a_deleted_notes_topic_is_filled_again(kafka_rig):
    kafka_rig.account.library.fill(3)
    for _ in range(2):
        async with kafka_rig.running(MIRROR):
            await mirrors(kafka_rig, current(kafka_rig.account.library))
        await Admin(kafka_rig).delete("notes")


async def test_a_mirror_that_retention_has_passed_reads_all_notes_again(kafka_rig):
    rig, library, task = kafka_rig, kafka_rig.account.library, TaskId("endpoint", "mirror:acme")
    library.fill(2)
    async with rig.running(MIRROR) as gateway:
        await mirrors(rig, current(library))
        await order(gateway, task, commands.Pause())
        library.edit(next(iter(library.notes.values())), "Edited")
        await gateway.reads(1, "endpoint_backlog_events", **TASK)
    Admin(rig).expire("events")
    async with rig.running(MIRROR) as gateway:
        await order(gateway, task, commands.Resume())
        await mirrors(rig, current(library))


@pytest.mark.parametrize(("size", "kills"), [(400, 2), pytest.param(5_000, 8, marks=LONG)])
async def test_notes_end_equal_through_an_expiry_and_kills(kafka_rig, size, kills):
    rig, library, chance = kafka_rig, kafka_rig.account.library, random.Random(8)
    library.fill(size)
    notes, path = list(library.notes.values()), rig.write_config(MIRROR)

    def change(count):
        for note in chance.sample(notes, count):
            library.trash(note) if chance.random() < 0.2 else library.edit(
                note, f"{chance.random()}"
            )

    async def has_gap():
        return "bridge.gap" in {record.type for record in await rig.records()}

    for kill in range(kills):
        reads = rig.sim.calls.by_route["note"]
        async with rig.process("-c", path) as gateway:
            change(20)  # so that it has notes to read, however far the last run came
            await until(lambda n=reads: rig.sim.calls.by_route["note"] >= n + 10, 120)
            for _ in range(chance.randint(1, 10)):
                change(20)
                await asyncio.sleep(0.05)
            assert await gateway.end(signal.SIGKILL) == -signal.SIGKILL
        if kill == kills // 2 - 1:
            change(size // 16)
            for note in notes[-10:]:
                library.delete(notes.pop(notes.index(note)))
            rig.subscription.expire_cursors()
    async with rig.process("-c", path):
        await mirrors(rig, current(library), timeout=120 + size / 10, pause=size / 2_000)
        await until(has_gap, 120)

    kept = {
        each.key().decode(): each.value() for each in committed(rig.bootstrap, f"{rig.name}.notes")
    }
    assert {key: json.loads(value)["markdown"] for key, value in kept.items() if value} == current(
        library
    )
    records = await rig.records()
    assert len({record.id for record in records}) == len(records)
