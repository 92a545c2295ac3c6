"""What the mirror writes to the content topic."""

import json

import orjson

from bridge import commands
from bridge.commands import TaskId
from bridge.events import Record
from bridge.runtime.plans import shard_of
from bridge.store import open_store
from bridge.store.seam import Partition
from tests.harness import until
from tests.kafka_admin import Admin
from tests.outlets.test_mirror import MIRROR, TASK, current, mirrors, order
from tests.outlets.test_mirror_refresh import MIRROR_TASK


async def contents(rig, wanted, account="acme"):
    """Each note's `data`, once the topic has these texts."""

    async def equal():
        found = {key: record.data for key, record in (await rig.latest("content")).items()}
        texts = {key: data["note"]["markdown"] for key, data in found.items()}
        return texts == {f"{account}/{id_}": text for id_, text in wanted.items()} and [found]

    return {data["note_id"]: data for data in (await until(equal))[0].values()}


async def commit_as_format_1(rig, notes_by_account_and_feed):
    """As mirrors of that format leave their notes: in the notes topic alone."""
    async with open_store(rig.config(MIRROR)) as store:
        await store.prepare()
        for (account, feed), notes in notes_by_account_and_feed.items():
            source = [("ce_source", f"/feeds/{feed}".encode())]
            records = [
                Record(
                    id_.encode(),
                    text and orjson.dumps({"markdown": text, "trashed": False}),
                    source,
                )
                for id_, text in notes
            ]
            key = f"endpoint/mirror:{account}/mirror".encode()
            number = shard_of(TaskId("account", account), store.shard_count)
            state = Record(key, orjson.dumps([len(records), [feed]]))
            notes_topic, state_topic = f"{rig.name}.notes", f"{rig.name}.state"
            async with store.open_shard(number) as shard:
                await shard.commit(
                    {Partition(notes_topic, 0): records, Partition(state_topic, number): [state]}
                )


async def store_as_format_1(rig, notes):
    async with rig.running(MIRROR) as gateway:
        await rig.published(2)
        await gateway.reads(0, "endpoint_backlog_events", **TASK)
    await commit_as_format_1(rig, {("acme", "notes"): notes})


async def test_a_creation_stays_one_when_edits_are_merged_with_it(each_rig):
    rig, library = each_rig, each_rig.account.library
    library.fill(1)
    [old] = library.notes.values()
    async with rig.running(MIRROR) as gateway:
        assert (await contents(rig, current(library)))[old.id]["reason"] == "snapshot"
        await order(gateway, MIRROR_TASK, commands.Pause())
        library.edit(new := library.add_note(old.thread, "Draft"), "Final")
        library.edit(old, "Edited")
        await rig.published(6)
        await order(gateway, MIRROR_TASK, commands.Resume())
        found = await contents(rig, current(library))
    assert found[old.id]["reason"] == "updated"
    assert found[new.id] == {
        "account": "acme",
        "note_id": new.id,
        "thread": {"id": old.thread.id},
        "reason": "created",
        "note": library.read(new.id, rig.token.secret),
    }
    assert len(rig.sim.calls.to("note")) == 3
    assert not any(b"Final" in record.value for record in await rig.records())


async def test_a_note_is_announced_as_new_once_and_keeps_its_thread(rig):
    library = rig.account.library
    library.fill(1)
    [note] = library.notes.values()
    async with rig.running(MIRROR):
        await contents(rig, current(library))  # listed before its event has settled
        for text, reason in ("First", "created"), ("Second", "updated"):
            note.markdown = text
            event = {"id": text, "type": "note.created", "data": {"note": {"id": note.id}}}
            rig.account.emit_raw(json.dumps(event).encode())
            data = (await contents(rig, current(library)))[note.id]
            assert (data["reason"], data["thread"]) == (reason, {"id": note.thread.id})


async def test_a_note_created_before_the_mirror_began_is_not_announced_as_new(rig):
    library = rig.account.library
    async with rig.running():
        note = library.add_note(library.add_thread(), "Last week's")
        await rig.published(1)
    async with rig.running(MIRROR):
        assert (await contents(rig, current(library)))[note.id]["reason"] == "snapshot"


async def test_notes_of_format_1_get_content_events_with_no_read(each_rig):
    rig = each_rig
    await store_as_format_1(rig, [("a", "Older"), ("b", "Withdrawn"), ("a", "Newer"), ("b", None)])
    async with rig.running(MIRROR):
        await contents(rig, {"a": "Newer"})
    assert len(await rig.records("content")) == 1
    assert not rig.sim.calls.to("note")


async def test_a_deleted_content_topic_is_filled_again(kafka_rig):
    rig, library = kafka_rig, kafka_rig.account.library
    library.fill(3)
    async with rig.running(MIRROR):
        await contents(rig, current(library))
    await Admin(rig).delete("content")
    library.delete(next(iter(library.notes.values())))
    async with rig.running(MIRROR):
        await contents(rig, current(library))
        await mirrors(rig, current(library))
