"""A log that cannot be read is never an all-clear."""

import asyncio

import pytest
from structlog.testing import capture_logs

from bridge.store.seam import Partition
from tests.harness import until
from tests.operating import TOKEN, Operator
from tests.store.conftest import site  # noqa: F401
from tests.store.test_kafka_guards import open_transaction


@pytest.fixture(autouse=True)
def watchful(monkeypatch):
    monkeypatch.setattr("bridge.log.follower.follower.LOOK_SECONDS", 0.2)
    monkeypatch.setattr("bridge.log.follower.topic.HELD_BACK_SECONDS", 1.0)


async def status_with(operator, text):
    async def shown():
        return text in str(await operator.get("/status"))

    await until(shown)
    return await operator("status")


@pytest.mark.parametrize("opened", ["while it runs", "before it starts"])
async def test_another_producers_open_transaction_is_named_until_it_ends(
    kafka_rig, kafka, receiver, opened
):
    rig, settings = kafka_rig, {"endpoints": {"hook": receiver.endpoint()}, "admin_token": TOKEN}
    async with rig.running(**settings):
        await receiver.has(rig.account.emit())
    partition = Partition(f"{rig.name}.events", (await rig.records())[0].partition)

    def leave_open():
        return asyncio.to_thread(open_transaction, kafka, f"{rig.name}.stranger", partition)

    stranger = await leave_open() if opened == "before it starts" else None
    async with rig.running(wait=False, **settings) as gateway:
        await gateway.in_state("running")
        stranger = stranger or await leave_open()
        sent = rig.account.emit(3)
        status = await status_with(Operator(gateway), "transaction open")
        assert status.code == 1
        assert f"partition {partition.number}, at offset 2" in " ".join(status.out.split())
        assert gateway.metric("log_fault", state="held_back") == 1
        await asyncio.to_thread(stranger.abort_transaction, 30)
        await receiver.has(sent)
        await gateway.reads(None, "log_fault", state="held_back")


@pytest.mark.xdist_group("secure_kafka")
async def test_a_topic_that_may_not_be_read_is_logged_and_shown_and_stops_no_other(
    site,  # noqa: F811
    rig,
    receiver,
):
    config, refused = site.config("PLAIN"), f"{site.name}.commands"
    await site.grant_planned_rights(config, but=(refused, "Read"))
    rig.bootstrap = site.broker.bootstrap
    settings = {"kafka": config, "admin_token": TOKEN, "endpoints": {"hook": receiver.endpoint()}}
    with capture_logs() as logs:
        async with rig.running(**settings) as gateway:
            await receiver.has(rig.account.emit(3))
            status = await status_with(Operator(gateway), "read_refused")
    assert status.code == 1
    assert refused in status.out
    assert [each["topic"] for each in logs if each["event"] == "the log cannot be read"] == [
        refused
    ]
