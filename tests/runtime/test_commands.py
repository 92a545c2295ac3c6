"""What each command does, on both stores."""

import asyncio
import time
from contextlib import aclosing

import pytest

from bridge import commands
from bridge.commands import TaskId
from bridge.runtime import committer, executor
from bridge.runtime.operations import Conflict, NotFound, Operations
from bridge.store.seam import Unavailable
from tests.harness import gaps, ids, until
from tests.kafka_admin import Admin

NOTES, HOOK = TaskId("feed", "notes"), TaskId("endpoint", "hook")


def operate(running, wait=30):
    return Operations(running.gateway, wait)


async def on_letters(running, verb, task, **options):
    """Replay or discard all of a task's dead letters."""
    letters = running.gateway.services.letters
    await letters.catch_up()
    act = getattr(operate(running), f"{verb}_letters")
    return (await act(task, letters.oldest(str(task), 100), **options)).outcome


async def do(running, task, action):
    return (await operate(running).command(task, action)).outcome


async def test_a_paused_feed_stays_paused_through_a_restart_and_an_edit(each_rig):
    rig = each_rig
    async with rig.running() as gateway:
        assert (await do(gateway, NOTES, commands.Pause())).ok
        await gateway.in_state("paused_by_operator")
    sent, calls = rig.account.emit(2), len(rig.sim.calls)
    async with rig.running({"notes": {"repeat_window": {"ids": 9}}}, wait=False) as gateway:
        await gateway.in_state("paused_by_operator")
        assert len(rig.sim.calls) == calls
        assert (await do(gateway, NOTES, commands.Resume())).ok
        assert ids(await rig.published(2)) == sent


async def test_resume_lifts_threadpages_pause_and_explains_the_owners(rig):
    async with rig.running() as gateway:
        rig.subscription.pause(by_owner=True)
        refusal = await do(gateway, NOTES, commands.Resume())
        assert not refusal.ok
        assert "Only the owner can resume" in refusal.message
        rig.subscription.pause()
        assert (await do(gateway, NOTES, commands.Resume())).ok
        await gateway.in_state("running")
    assert all(call.operation_id for call in rig.sim.calls.to("resume"))


async def test_a_command_whose_commit_fails_is_carried_out_once(rig, monkeypatch):
    failures, flush = [Unavailable("lost")], executor.Executor._remember

    def remember(self, command):
        if failures:
            raise failures.pop()
        return flush(self, command)

    monkeypatch.setattr(executor.Executor, "_remember", remember)
    async with rig.running() as gateway:
        assert (await do(gateway, NOTES, commands.Resume())).ok
    async with rig.running() as gateway:
        assert (await do(gateway, NOTES, commands.Retry())).ok
    first, again = rig.sim.calls.to("resume")
    assert first.operation_id == again.operation_id


async def test_a_command_says_that_it_is_queued_and_then_how_it_ended(rig):
    async with rig.running() as gateway:
        receipt = await operate(gateway, wait=0).command(NOTES, commands.Retry())
        assert receipt.outcome is None
        assert (await operate(gateway).receipt(receipt.id)).outcome.ok
        with pytest.raises(NotFound, match="did you mean notes"):
            await do(gateway, TaskId("feed", "note"), commands.Retry())


async def test_the_events_of_a_gone_or_paused_endpoint_go_out_when_it_is_resumed(
    each_rig, receiver
):
    receiver.answer = 410
    async with each_rig.running(endpoints={"hook": receiver.endpoint()}) as gateway:
        sent = each_rig.account.emit(3, note_id="n")
        await gateway.in_state("gone", endpoint="hook")
        await do(gateway, HOOK, commands.Pause())
        receiver.answer = 200
        await gateway.in_state("paused_by_operator", endpoint="hook")
        await gateway.reads(3, "endpoint_backlog_events", endpoint="hook")
        await do(gateway, HOOK, commands.Resume())
        await receiver.has(sent)
    assert receiver.delivered == sent


async def test_retry_sends_what_is_parked_at_once(rig, receiver):
    receiver.answer = 400
    async with rig.running(endpoints={"hook": receiver.endpoint(retry_schedule=["9h"])}) as gateway:
        sent = rig.account.emit(3, note_id="n")
        await gateway.reads(3, "endpoint_parked_events", endpoint="hook")
        assert "Retry or skip" in (await do(gateway, HOOK, commands.Replay(0))).message
        receiver.answer = 200
        await do(gateway, HOOK, commands.Retry())
        await receiver.has(sent)


async def test_skip_frees_a_feed_and_its_dead_letter_can_be_replayed(each_rig, receiver):
    async with each_rig.running(endpoints={"hook": receiver.endpoint(ordering="feed")}) as gateway:
        assert not (await do(gateway, HOOK, commands.Skip())).ok
        receiver.answer = lambda arrival: 503 if arrival.id == bad else 200
        bad, *rest = each_rig.account.emit(4)
        await gateway.in_state("down", endpoint="hook")
        assert bad in (await do(gateway, HOOK, commands.Skip())).message
        await receiver.has(rest)
        await gateway.reads(1, "endpoint_dead_letters", endpoint="hook")
        receiver.answer = 200
        assert (await on_letters(gateway, "replay", HOOK)).count == 1
        await receiver.has([bad])
        await gateway.reads(0, "endpoint_dead_letters", endpoint="hook")
    assert receiver.delivered == [*rest, bad]
    assert receiver.accepted[-1].body == each_rig.subscription.body(bad)
    assert "bridge-replay" in receiver.accepted[-1].headers
    assert await each_rig.latest("dead-letters") == {}


@pytest.mark.parametrize("new_ids", [False, True])
async def test_a_replay_takes_its_span_in_order_and_survives_a_restart(each_rig, receiver, new_ids):
    rig, endpoints, moments, batches = each_rig, {"hook": receiver.endpoint()}, [], []
    async with rig.running(endpoints=endpoints) as gateway:
        for count in 3, 700, 3:
            moments.append(time.time())
            batches.append(rig.account.emit(count, note_id="n"))
            await receiver.has(batches[-1])
            await asyncio.sleep(0.002)  # Kafka counts time in milliseconds
        receiver.answer = 503
        owed = rig.account.emit(2, note_id="n")
        await gateway.in_state("down", endpoint="hook")
        receiver.accepted.clear()
        assert (await do(gateway, HOOK, commands.Replay(*moments[1:], new_ids))).ok
        assert not (await do(gateway, HOOK, commands.Replay(0))).ok
        await gateway.reads(702, "endpoint_backlog_events", endpoint="hook")
    receiver.answer = 200
    async with rig.running(endpoints=endpoints) as gateway:
        await receiver.has(owed)
        await gateway.reads(0, "endpoint_replaying", endpoint="hook")
    assert [each.partition("~")[0] for each in receiver.delivered] == batches[1] + owed
    assert ["~" in each for each in receiver.delivered] == [new_ids] * 700 + [False] * 2
    marked = ["bridge-replay" in each.headers for each in receiver.accepted]
    assert marked == [True] * 700 + [False] * 2


async def test_a_feeds_dead_letter_is_published_once_it_fits_or_discarded(kafka_rig):
    rig, big = kafka_rig, b'{"id": "big", "text": "%b"}' % (b"x" * 1_500_000)
    async with rig.running() as gateway:
        rig.account.emit_raw(big)
        rig.account.emit_raw(b'{"no": "id"}')
        await gateway.reads(2, "feed_dead_letters", feed="notes")
        assert (await on_letters(gateway, "replay", NOTES)).count == 0
    await Admin(rig).set("events", "max.message.bytes", "2000000")
    async with rig.running() as gateway:
        assert (await on_letters(gateway, "replay", NOTES)).count == 1
        assert (await on_letters(gateway, "discard", NOTES)).count == 1
    assert [record.value for record in await rig.records()] == [big]
    assert await rig.latest("dead-letters") == {}


async def test_dead_letters_are_paged_from_the_newest(each_rig):
    async with each_rig.running() as gateway:
        for number in range(25):
            each_rig.account.emit_raw(b"[%d]" % number)
        await gateway.reads(25, "feed_dead_letters", feed="notes")
        letters, before, bodies = gateway.gateway.services.letters, float("inf"), []
        while page := letters.newest([str(NOTES)], before, 10):
            async with aclosing(letters.load(page, bodies=True)) as loaded:
                kept = [each async for each in loaded]
            before, bodies = kept[0].offset, [each.body for each in kept] + bodies
    assert bodies == [b"[%d]" % number for number in range(25)]


@pytest.mark.parametrize("dies_at", [None, "MoveIn", "MoveEnd"])
async def test_a_feed_moves_with_its_cursor_and_window_even_through_a_crash(
    each_rig, receiver, monkeypatch, dies_at
):
    rig = each_rig
    receiver.answer = 503
    async with rig.running(endpoints={"hook": receiver.endpoint(feeds=["notes"])}):
        sent = rig.account.emit(3)
        await rig.published(3)
    rig.account.repeat(sent[0])
    sent += rig.account.emit(2)
    receiver.answer = 200
    renamed = {
        "accounts": {"globex": rig.account_settings({"new": {}})},
        "endpoints": {"hook": receiver.endpoint(feeds=["new"])},
    }
    reached, execute = [], executor.Executor.execute

    async def hang_at_the_step(self, command):
        reached.append(step := type(command.action).__name__)
        await (asyncio.Future() if step == dies_at else execute(self, command))

    with monkeypatch.context() as dying:
        dying.setattr(executor.Executor, "execute", hang_at_the_step)
        async with rig.running(wait=False, crash=True, **renamed) as gateway:
            await gateway.in_state("blocked", feed="new")
            receipt = await operate(gateway, wait=0).move(NOTES, "new")
            await until(lambda: (dies_at or "MoveEnd") in reached)
    async with rig.running(**renamed) as gateway:
        assert (await operate(gateway).receipt(receipt.id)).outcome.ok
        records = await rig.published(5)
        await receiver.has(sent)
    assert [(record.id, record.sequence - 1) for record in records] == [
        *zip(sent, range(5), strict=True)
    ]
    assert len(rig.token.subscriptions) == 1
    left = [key for key in await rig.latest("state") if key.startswith("feed/notes/")]
    assert left == ["feed/notes/forgotten"]


async def test_an_endpoint_moves_ahead_of_the_file_with_what_it_has_parked(each_rig, receiver):
    rig, endpoint = each_rig, receiver.endpoint(retry_schedule=["9h"])
    receiver.answer = 400
    async with rig.running(endpoints={"hook": endpoint}) as gateway:
        sent = rig.account.emit(2, note_id="n")
        await gateway.reads(2, "endpoint_parked_events", endpoint="hook")
        assert (await operate(gateway).move(HOOK, "other")).outcome.ok
        await gateway.in_state("blocked", endpoint="hook")
        sent += rig.account.emit(2, note_id="n")
        await rig.published(4)
    receiver.answer = 200
    async with rig.running(endpoints={"other": endpoint}) as gateway:
        await do(gateway, TaskId("endpoint", "other"), commands.Retry())
        await receiver.has(sent)
    assert receiver.delivered == sent


async def test_a_name_that_is_used_again_after_a_move_repeats_no_sequence_number(rig):
    async with rig.running() as gateway:
        rig.account.emit(2)
        await rig.published(2)
        assert (await operate(gateway).move(NOTES, "new")).outcome.ok
    async with rig.running({"new": {}, "notes": {}}):
        records = await rig.published(3)
    assert [record.sequence for record in records] == [1, 2, 3]


async def test_a_rename_just_after_a_start_is_noticed(rig, monkeypatch):
    monkeypatch.setattr("bridge.runtime.rename_guard.FRESH_SECONDS", 1_000)
    async with rig.running() as gateway:
        gateway.gateway.configure(rig.config({"new": {}}))
        await gateway.in_state("blocked", feed="new")


async def test_an_endpoint_gets_nothing_of_a_new_feed_under_a_name_that_it_once_listed(
    rig, receiver
):
    both = {"notes": {}, "other": {}}
    async with rig.running(both, endpoints={"hook": receiver.endpoint(feeds=[*both])}):
        pass
    narrowed = {"hook": receiver.endpoint(feeds=["notes"], ordering="feed", concurrency=1)}
    async with rig.running(endpoints=narrowed) as gateway:
        gateway.gateway.configure(rig.config(both, endpoints=narrowed))
        await gateway.in_state("running", feed="other")
        sent = rig.account.emit()
        await rig.published(2)
        sent += rig.account.emit()
        await receiver.has(sent)
    assert receiver.delivered == sent


async def test_a_move_never_overwrites_state(rig):
    async with rig.running({"notes": {}, "other": {}}) as gateway:
        with pytest.raises(Conflict, match="both are configured"):
            await operate(gateway).move(NOTES, "other")
    async with rig.running({"other": {}}) as gateway:
        assert not (await operate(gateway).move(NOTES, "other")).outcome.ok
    sent = rig.account.emit()
    async with rig.running():
        assert ids(await rig.published(1)) == sent


async def test_a_forgotten_feed_starts_anew_with_a_gap_and_unblocks_its_successor(each_rig):
    rig = each_rig
    async with rig.running() as gateway:
        rig.account.emit(2)
        await rig.published(2)
        assert (await operate(gateway).forget(NOTES)).outcome.ok
        records = await rig.published(3)
    assert (gaps(records), records[-1].sequence) == (["forgotten"], 3)
    async with rig.running({"new": {}}, wait=False) as gateway:
        await gateway.in_state("blocked", feed="new")
        await operate(gateway).forget(NOTES)
        await gateway.in_state("running", feed="new")


async def test_a_command_that_meets_a_fault_is_refused_and_ends_no_replica(rig, monkeypatch):
    monkeypatch.setattr("bridge.feeds.FeedTask.apply_command", lambda *_: 1 / 0)
    async with rig.running() as gateway:
        assert "fault of the gateway" in (await do(gateway, NOTES, commands.Retry())).message
        sent = rig.account.emit()
        assert ids(await rig.published(1)) == sent


async def test_a_command_whose_effect_raises_changes_nothing_and_ends_no_replica(
    each_rig, monkeypatch
):
    monkeypatch.setattr("bridge.runtime.executor.done", lambda message: lambda: 1 / 0)
    async with each_rig.running() as gateway:
        assert "fault of the gateway" in (await do(gateway, NOTES, commands.Pause())).message
        assert "feed/notes/paused" not in await each_rig.latest("state")
        sent = each_rig.account.emit()
        assert ids(await each_rig.published(1)) == sent


async def test_a_command_that_hangs_is_refused_and_holds_up_no_other(rig, monkeypatch):
    monkeypatch.setattr("bridge.feeds.FeedTask.apply_command", lambda *_: asyncio.Future())
    async with rig.running() as gateway:
        with monkeypatch.context() as hurried:
            hurried.setattr(executor, "PREPARE_SECONDS", 0.5)
            assert "did not end" in (await do(gateway, NOTES, commands.Retry())).message
        assert (await do(gateway, NOTES, commands.Pause())).ok


async def test_a_command_that_the_store_never_takes_is_given_up(rig, monkeypatch):
    commit = committer.Committer._commit

    async def refuse_a_pause(self, taken):
        if any("paused" in each.commit.state for each in taken):
            raise Unavailable("no room")
        await commit(self, taken)

    monkeypatch.setattr(committer.Committer, "_commit", refuse_a_pause)
    async with rig.running() as gateway:
        assert "did not take" in (await do(gateway, NOTES, commands.Pause())).message
        sent = rig.account.emit()
        assert ids(await rig.published(1)) == sent


async def test_a_task_is_moved_to_one_valid_name_at_a_time(rig):
    async with rig.running() as gateway:
        with pytest.raises(Conflict, match="letters, digits"):
            await operate(gateway).move(NOTES, "team/notes")
        receipts = await asyncio.gather(*(operate(gateway).move(NOTES, name) for name in "bc"))
    assert sorted(receipt.outcome.ok for receipt in receipts) == [False, True]
    assert len([key for key in await rig.latest("state") if key.endswith("/feed")]) == 1


async def test_a_forgotten_endpoint_starts_from_that_moment(rig, receiver):
    async with rig.running(endpoints={"hook": receiver.endpoint()}) as gateway:
        await receiver.has(sent := rig.account.emit(3, note_id="n"))
        await operate(gateway).forget(HOOK)
        await receiver.has(later := rig.account.emit(note_id="n"))
    assert receiver.delivered == sent + later


async def test_the_dead_letters_of_a_renamed_endpoint_still_show_and_can_be_replayed(rig, receiver):
    receiver.answer, endpoint = 400, receiver.endpoint(retry_schedule=[])
    async with rig.running(endpoints={"hook": endpoint}) as gateway:
        sent = rig.account.emit()
        await gateway.reads(1, "endpoint_dead_letters", endpoint="hook")
        await operate(gateway).move(HOOK, "other")
    receiver.answer = 200
    async with rig.running(endpoints={"other": endpoint}) as gateway:
        await gateway.reads(1, "needs_person", task="hook", state="removed")
        assert (await on_letters(gateway, "replay", HOOK, to="other")).count == 1
        await receiver.has(sent)
