"""An endpoint that leaves the configuration with a backlog stays in sight, and loses nothing."""

from tests.harness import until
from tests.operating import TOKEN, Operator


async def leave_with_a_backlog(rig, receiver, count):
    receiver.answer = 503
    async with rig.running(endpoints={"old": receiver.endpoint()}) as gateway:
        sent = rig.account.emit(count, note_id="n")
        await gateway.reads(count, "endpoint_backlog_events", endpoint="old")
    return sent


async def test_its_backlog_is_shown_and_the_advised_move_delivers_it(each_rig, receivers):
    rig, old, new = each_rig, receivers(), receivers()
    owed = await leave_with_a_backlog(rig, old, 3)
    async with rig.running(admin_token=TOKEN, endpoints={"new": new.endpoint()}) as gateway:
        operator = Operator(gateway)
        await new.has(rig.account.emit(2))
        status = await operator("status")
        assert status.code == 1
        assert "endpoint old: removed" in status.out
        assert "at least 3 undelivered events" in status.out
        assert gateway.metric("needs_person", task="old", state="removed") == 1
        await operator.pastes(status.out, "move")
        await new.has(owed)
        await new.has(rig.account.emit())

        async def all_clear():
            return (await operator.get("/status"))["all_clear"]

        await until(all_clear)
    assert [each for each in new.delivered if each in owed] == owed


async def test_one_that_is_removed_by_an_edit_shows_until_it_is_forgotten(each_rig, receivers):
    rig, idle, paused = each_rig, receivers(), receivers()
    endpoints = {"idle": idle.endpoint(), "paused": paused.endpoint()}
    async with rig.running(admin_token=TOKEN, endpoints=endpoints) as gateway:
        operator = Operator(gateway)
        await operator.post("/endpoints/paused/pause")
        await idle.has(rig.account.emit(700))
        await gateway.reads(0, "endpoint_backlog_events", endpoint="idle")
        gateway.gateway.configure(rig.config(admin_token=TOKEN))
        removed = await operator.task(
            "paused",
            lambda task: (
                task["condition"]["state"] == "removed" and task["figures"]["backlog_events"] == 700
            ),
        )
        assert removed["needs"] == "operator"
    rig.account.emit(5)
    async with rig.running(admin_token=TOKEN) as gateway:
        operator = Operator(gateway)
        await rig.published(705)
        names = [each["name"] for each in (await operator.get("/status"))["tasks"]]
        assert names == ["notes", "paused"]
        await operator.post("/endpoints/paused/forget")
        assert [each["name"] for each in (await operator.get("/status"))["tasks"]] == ["notes"]


async def test_a_backlog_is_never_handed_to_a_customers_endpoint(rig, receiver):
    await leave_with_a_backlog(rig, receiver, 1)
    async with rig.running(admin_token=TOKEN) as gateway:
        status, answer = await Operator(gateway).ask(
            "POST", "/endpoints/old/move", json={"to": "zed:hooks"}
        )
    assert (status, "account zed's" in answer["error"]) == (409, True)


async def test_a_later_endpoint_of_the_same_name_has_its_own_attempts_and_counters(rig, receiver):
    settings = {"admin_token": TOKEN, "endpoints": {"hook": receiver.endpoint()}}
    async with rig.running(**settings) as gateway:
        await receiver.has(rig.account.emit(3))
        gateway.gateway.configure(rig.config(admin_token=TOKEN))
        await gateway.reads(None, "endpoint_state", endpoint="hook")
        gateway.gateway.configure(rig.config(**settings))
        await receiver.has(sent := rig.account.emit())
        await gateway.reads(1, "webhook_deliveries_total", endpoint="hook")
        await Operator(gateway).task(
            "hook", lambda task: [each["event_id"] for each in task["attempts"]] == sent
        )
