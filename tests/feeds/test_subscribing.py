import pytest

from bridge.simulator import Hang, LoseAnswer, Refuse
from tests.harness import gaps, ids, until

CREATED = {"notes": {"event_types": ["note.created"]}}
BOTH = {"notes": {"event_types": ["note.created", "note.updated"]}}


async def test_a_lost_answer_creates_one_subscription(rig):
    rig.sim.faults.inject(LoseAnswer(), "create", times=2)
    async with rig.running():
        sent = rig.account.emit()
        assert ids(await rig.published(1)) == sent
    assert len({call.operation_id for call in rig.sim.calls.to("create")}) == 1
    assert len(rig.token.subscriptions) == 1


@pytest.mark.parametrize(("fault", "route"), [(LoseAnswer(), "create"), (Hang(), "events")])
async def test_a_crash_while_starting_makes_one_subscription_and_a_gap(each_rig, fault, route):
    rig = each_rig
    rig.sim.faults.inject(fault, route, probability=1)
    async with rig.running(wait=False, crash=True):
        await until(lambda: rig.token.subscriptions and rig.sim.calls.to(route))
    rig.sim.faults.clear()
    async with rig.running():
        sent = rig.account.emit()
        records = await rig.published(2)
    assert (gaps(records), ids(records[1:])) == (["start_interrupted"], sent)
    assert len(rig.token.subscriptions) == 1


async def test_the_first_cursor_is_stored_before_polling(each_rig):
    async with each_rig.running(crash=True):
        pass
    sent = each_rig.account.emit()
    async with each_rig.running():
        assert ids(await each_rig.published(1)) == sent


async def test_an_operation_id_that_was_used_for_something_else_is_replaced(rig):
    rig.sim.faults.inject(Refuse("operation_id_reused"), "create")
    async with rig.running():
        assert len({call.operation_id for call in rig.sim.calls.to("create")}) == 2


async def test_a_given_subscription_is_used_and_none_created(rig):
    given = rig.token.subscribe()
    async with rig.running({"notes": {"subscription_id": given.id}}):
        sent = rig.account.emit()
        assert ids(await rig.published(1)) == sent
    assert rig.sim.calls.to("create") == []


async def test_naming_the_created_subscription_changes_nothing(rig):
    async with rig.running():
        pass
    sent = rig.account.emit()
    async with rig.running({"notes": {"subscription_id": rig.subscription.id}}):
        assert ids(await rig.published(1)) == sent
    assert len([call for call in rig.sim.calls.to("events") if not call.query]) == 1


async def test_edited_types_drain_the_old_subscription_with_nothing_lost_or_doubled(
    each_rig, monkeypatch
):
    rig = each_rig
    async with rig.running(CREATED):
        old = rig.subscription
    sent = rig.account.emit(250, "note.created")
    monkeypatch.setattr("bridge.feeds.handover.OVERLAP_SECONDS", 1_000)
    async with rig.running(BOTH, crash=True):
        await rig.published(250)
        sent += rig.account.emit(5, "note.updated")  # only in the new one
        sent += rig.account.emit(5, "note.created")  # in both
        await until(lambda: old.waiting and _has_looked_ahead(rig))
    monkeypatch.setattr("bridge.feeds.handover.OVERLAP_SECONDS", 0)
    async with rig.running(BOTH):
        assert ids(await rig.published(including=sent[-1])) == sent
        await until(lambda: rig.subscription.waiting and not old.waiting)
    assert len(rig.token.subscriptions) == 2


async def test_an_edit_that_is_taken_back_midway_loses_nothing(each_rig, monkeypatch):
    rig = each_rig
    async with rig.running(CREATED):
        old = rig.subscription
    monkeypatch.setattr("bridge.feeds.handover.OVERLAP_SECONDS", 1_000)
    async with rig.running(BOTH):
        sent = rig.account.emit(5, "note.created")  # left to the new subscription
        await until(lambda: old.waiting and _has_looked_ahead(rig, times=1))
    async with rig.running(CREATED):
        sent += rig.account.emit(1, "note.created")
        assert ids(await rig.published(including=sent[-1])) == sent


def _has_looked_ahead(rig, times=2):
    calls = [call for call in rig.sim.calls if call.subscription_id == rig.subscription.id]
    return len({call.query.get("after") for call in calls}) > times


async def test_a_long_overlap_is_not_doubled_and_a_dropped_type_overtakes_nothing(rig, monkeypatch):
    window = {"repeat_window": {"ids": 20}}
    async with rig.running({"notes": BOTH["notes"] | window}):
        pass
    sent = rig.account.emit(3, "note.updated")
    narrowed = {"notes": CREATED["notes"] | window}
    with monkeypatch.context() as long:
        long.setattr("bridge.feeds.handover.OVERLAP_SECONDS", 1_000)
        async with rig.running(narrowed):
            await rig.published(3)
    sent += rig.account.emit(500, "note.created")
    rig.account.emit(1, "note.updated")
    sent += rig.account.emit(1, "note.created")
    async with rig.running(narrowed):
        assert ids(await rig.published(including=sent[-1])) == sent


async def test_an_old_subscription_that_cannot_be_drained_is_a_gap(rig):
    async with rig.running():
        pass
    rig.token.unsubscribe(rig.subscription)
    async with rig.running({"notes": {"subscription_id": rig.token.subscribe().id}}):
        sent = rig.account.emit()
        records = await rig.published(2)
    assert (gaps(records), ids(records[1:])) == (["subscription_changed"], sent)


async def test_types_that_threadpage_rejects_can_be_corrected(rig):
    rig.sim.faults.inject(Refuse("invalid_request"), "create", probability=1)
    async with rig.running({"notes": {"event_types": ["note.craeted"]}}, wait=False) as gateway:
        await gateway.in_state("rejected")
    rig.sim.faults.clear()
    async with rig.running(CREATED):
        assert list(rig.subscription.event_types) == ["note.created"]
