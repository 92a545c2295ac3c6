"""What no event announces reaches the mirror too, and text that must go is removed."""

from bridge.backoff import Backoff
from bridge.commands import TaskId
from bridge.simulator import Delay, Hang, Refuse
from tests.harness import until
from tests.outlets.test_mirror import MIRROR, TASK, current, mirrors

OFTEN = {"notes": {"mirror_notes": True, "mirror_refresh": 0.2}}
MIRROR_TASK = TaskId("endpoint", "mirror:acme")


async def ends(rig, *topics):
    return [len(records := await rig.records(topic)) and records[-1] for topic in topics]


async def refreshes(rig, times=2):
    listed = len(rig.sim.calls.to("threads"))
    await until(lambda: len(rig.sim.calls.to("threads")) > listed + times)


async def test_a_refresh_brings_what_other_people_did_and_writes_nothing_else(each_rig):
    rig, library = each_rig, each_rig.account.library
    library.fill(6, per_thread=2)
    edited, withdrawn, in_trashed_thread, _, kept, _ = library.notes.values()
    async with rig.running(OFTEN):
        await mirrors(rig, current(library))
        await refreshes(rig, 1)
        before = await ends(rig, "events", "notes", "content")
        await refreshes(rig)
        assert await ends(rig, "events", "notes", "content") == before

        edited.markdown = "A collaborator's edit"
        library.add_note(kept.thread, "A collaborator's note", announce=False)
        in_trashed_thread.thread.trashed = True
        withdrawn.hidden_from = {rig.token.secret}
        wanted = current(library)
        del wanted[withdrawn.id]
        await mirrors(rig, wanted)
    assert len(wanted) == 4
    assert await ends(rig, "events") == before[:1]


async def test_a_refresh_resumes_after_a_crash_without_reading_all_notes_again(rig):
    library = rig.account.library
    library.fill(60)
    async with rig.running(MIRROR):
        await mirrors(rig, current(library))
    for note in library.notes.values():
        note.markdown = "Changed"
    rig.sim.faults.inject(Delay(0), "note", times=40)
    rig.sim.faults.inject(Hang(), "note", probability=1)
    async with rig.running(OFTEN, crash=True):

        async def forty_have_changed():
            notes = (await rig.latest("notes")).values()
            return sum(b"Changed" in each.value for each in notes) == 40

        await until(forty_have_changed)
    rig.sim.faults.clear()
    before = len(rig.sim.calls.to("note"))
    async with rig.running(MIRROR):
        await mirrors(rig, current(library))
    assert len(rig.sim.calls.to("note")) - before == 20


async def test_a_note_that_answers_unavailable_is_removed(each_rig):
    rig, library = each_rig, each_rig.account.library
    library.fill(1)
    async with rig.running(MIRROR):
        await mirrors(rig, current(library))
        rig.sim.faults.inject(Refuse("unavailable", 404), "note", probability=1)
        library.edit(*library.notes.values(), "Withdrawn")
        await mirrors(rig, {})


async def test_a_thread_that_answers_unavailable_does_not_stop_a_snapshot(rig):
    rig.account.library.fill(6, per_thread=3)
    rig.sim.faults.inject(Refuse("unavailable", 404), "notes", times=3)
    async with rig.running({"notes": {"snapshot": "initial"}}):
        assert (await rig.published(2))[-1].type == "bridge.snapshot.completed"


async def test_a_refresh_removes_the_text_of_a_token_that_may_no_longer_read(rig, monkeypatch):
    monkeypatch.setattr("bridge.outlets.mirror.refresh.RETRY", Backoff(0.05, 0.05))
    library = rig.account.library
    library.fill(3)
    async with rig.running(OFTEN) as gateway:
        await mirrors(rig, current(library))
        rig.token.block("read_not_allowed")
        await mirrors(rig, {})
        await gateway.in_state("refresh_failing", **TASK)
        rig.token.unblock()
        await mirrors(rig, current(library))
        await gateway.in_state("running", **TASK)


async def test_a_refresh_through_an_expired_token_removes_nothing(rig):
    library = rig.account.library
    library.fill(3)
    async with rig.running(OFTEN):
        await mirrors(rig, before := current(library))
        rig.token.block("token_expired")
        await until(lambda: rig.sim.calls.by_status[401] > 20)
        await mirrors(rig, before)


async def test_a_note_that_grows_too_large_unannounced_loses_its_older_text(rig):
    library = rig.account.library
    library.fill(2)
    large, small = library.notes.values()
    async with rig.running(OFTEN) as gateway:
        await mirrors(rig, current(library))
        large.markdown = "x" * 1_100_000
        await mirrors(rig, {small.id: small.markdown})
        await gateway.reads(1, "endpoint_dead_letters", **TASK)


async def test_a_snapshot_whose_list_keeps_failing_needs_a_person(rig, monkeypatch):
    monkeypatch.setattr("bridge.feeds.snapshot.LASTING_SECONDS", 0.1)
    rig.account.library.fill(1)
    rig.sim.faults.inject(Refuse("timed_out"), "notes", probability=1)
    async with rig.running({"notes": {"snapshot": "initial"}}, wait=False) as gateway:
        await gateway.in_state("snapshot_stopped")
        rig.sim.faults.clear()
        await gateway.in_state("running")


async def test_a_note_that_is_gone_costs_no_call_of_accounts_that_never_had_it(rig):
    accounts = {"acme": rig.account_settings(MIRROR)}
    for number in range(5):
        token = rig.sim.add_account().add_token()
        accounts[f"a{number}"] = rig.account_settings({f"f{number}": {"mirror_notes": True}}, token)
    library = rig.account.library
    library.fill(1)
    async with rig.running(accounts=accounts):
        await mirrors(rig, current(library))
        [note] = library.notes.values()
        note.hidden_from = {rig.token.secret}
        library.edit(note, "Withdrawn")
        await mirrors(rig, {})
    assert len(rig.sim.calls.to("note")) == 2
