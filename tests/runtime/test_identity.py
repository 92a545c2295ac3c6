"""Renames, rollouts and lost state: a feed never starts from now in silence."""

import pytest
import yaml
from structlog.testing import capture_logs

from bridge.runtime import state
from bridge.runtime.plans import shard_of
from bridge.task import TaskId
from tests.harness import gaps, ids, until
from tests.kafka_admin import Admin
from tests.operating import TOKEN, Operator


async def advice_when_blocked(rig, feed, feeds=None, **overrides):
    calls = len(rig.sim.calls)
    with capture_logs() as logs:
        async with rig.running(feeds, wait=False, **overrides) as gateway:
            await gateway.in_state("blocked", feed=feed)
    assert len(rig.sim.calls) == calls
    return next(line["advice"] for line in logs if line.get("state") == "blocked")


async def test_a_renamed_feed_is_stopped_and_told_of_move_and_forget(each_rig):
    async with each_rig.running():
        pass
    advice = await advice_when_blocked(each_rig, "renamed", {"renamed": {}})
    assert "feeds move notes renamed" in advice
    assert "feeds forget notes" in advice


async def test_a_renamed_feed_with_a_new_token_is_known_by_its_subscription(rig):
    async with rig.running():
        pass
    feed = {"subscription_id": rig.subscription.id, "token": rig.account.add_token().secret}
    assert "same subscription as notes" in await advice_when_blocked(rig, "new", {"new": feed})


async def test_a_feed_under_an_account_on_another_shard_is_stopped(kafka_rig):
    rig = kafka_rig
    async with rig.running():
        pass
    accounts = {"globex": rig.account_settings()}
    assert shard_of(TaskId("account", "acme"), 4) != shard_of(TaskId("account", "globex"), 4)
    assert "feeds move notes notes" in await advice_when_blocked(rig, "notes", accounts=accounts)


async def test_a_feed_under_a_renamed_account_on_its_shard_keeps_its_place(rig):
    async with rig.running():
        pass
    sent = rig.account.emit()
    async with rig.running(accounts={"globex": rig.account_settings()}):
        assert ids(await rig.published(1)) == sent


async def test_a_second_feed_may_not_take_a_created_subscription(rig):
    async with rig.running():
        pass
    feeds = {"notes": {}, "twin": {"subscription_id": rig.subscription.id}}
    async with rig.running(feeds, wait=False) as gateway:
        await gateway.in_state("blocked", feed="twin")
        await gateway.in_state("running")


async def test_state_outlives_a_file_that_omits_its_feed(each_rig):
    rig, both = each_rig, {"notes": {}, "extra": {"topic": f"{each_rig.name}.extra"}}
    async with rig.running(both):
        pass
    sent = rig.account.emit(2)
    async with rig.running():
        await rig.published(2)
    async with rig.running(both):
        assert ids(await rig.published(2, topic="extra")) == sent


async def test_state_of_a_newer_format_is_refused(each_rig, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(state, "FORMAT_VERSION", state.FORMAT_VERSION + 1)
        async with each_rig.running():
            pass
    async with each_rig.process("-c", each_rig.write_config()) as gateway:
        assert await gateway.process.wait() == 1
    assert f"has format {state.FORMAT_VERSION + 1}" in gateway.log
    assert "Traceback" not in gateway.log


async def test_records_without_state_are_announced_and_the_sequence_goes_on(kafka_rig):
    rig = kafka_rig
    async with rig.running():
        rig.account.emit(3)
        await rig.published(3)
    await Admin(rig).delete("state")
    async with rig.running():
        rig.account.emit()
        records = await rig.published(5)
    assert gaps(records) == ["state_lost"]
    assert [record.sequence for record in records] == [1, 2, 3, 4, 5]


async def test_added_partitions_move_neither_a_feed_nor_its_state(kafka_rig):
    rig = kafka_rig
    async with rig.running():
        sent = rig.account.emit()
        await rig.published(1)
    await Admin(rig).grow("events", 7)
    await Admin(rig).grow("state", 7)
    sent += rig.account.emit()
    async with rig.running():
        records = await rig.published(2)
    assert ids(records) == sent
    assert len({record.partition for record in records}) == 1


async def test_a_recreated_event_topic_is_announced(kafka_rig):
    rig = kafka_rig
    async with rig.running():
        rig.account.emit(3)
        await rig.published(3)
    await Admin(rig).delete("events")
    async with rig.running():
        [gap] = await rig.published(1)
    assert (gaps([gap]), gap.sequence) == (["topic_recreated"], 4)


@pytest.mark.parametrize("policy", ["compact", "compact,delete"])
async def test_a_compacted_event_topic_stops_only_its_feed_until_it_is_put_right(kafka_rig, policy):
    rig, admin = kafka_rig, Admin(kafka_rig)
    await admin.create("bad", settings={"cleanup.policy": policy})
    async with rig.running({"notes": {}, "bad": {"topic": f"{rig.name}.bad"}}, wait=False) as run:
        await run.in_state("blocked", feed="bad")
        await run.in_state("running")
        await admin.set("bad", "cleanup.policy", "delete")
        await until(lambda: run.metric("feed_state", feed="bad", state="running"))


async def test_a_customers_endpoint_is_compared_only_with_that_customers_own(rig, receiver):
    (folder := rig.folder / "accounts").mkdir()
    tokens = {name: rig.sim.add_account().add_token().secret for name in ("ann", "bob")}
    path = rig.write_config(
        admin_token=TOKEN,
        api_url=rig.sim.api_url,
        accounts_dir=str(folder),
        customer_destinations=["127.0.0.1/32"],
    )

    def put(customer, **endpoints):
        file = {"token": tokens[customer]} | ({"endpoints": endpoints} if endpoints else {})
        (folder / f"{customer}.yaml").write_text(yaml.safe_dump(file))

    put("ann", old=receiver.endpoint())
    async with rig.process("-c", path) as gateway:
        await until(lambda: "listening" in gateway.log)
        await Operator(gateway).in_state("ann:old", "running")
    put("ann", new=receiver.endpoint())
    put("bob", new=receiver.endpoint())
    async with rig.process("-c", path) as gateway:
        await until(lambda: "listening" in gateway.log)
        await Operator(gateway).in_state("bob:new", "running")
        blocked = await Operator(gateway).in_state("ann:new", "blocked")
    assert "endpoints move ann:old ann:new" in blocked["condition"]["advice"]
