"""What a feed says when it is stuck, and what it holds while the store or ThreadPage misbehaves."""

import gc
import json
import resource
import tracemalloc
import uuid

import pytest
from structlog.testing import capture_logs

from bridge import commands
from bridge.simulator import Delay, Garbage
from bridge.store.seam import Unavailable
from tests.harness import gaps, ids, until
from tests.kafka_admin import Admin
from tests.runtime.test_commands import NOTES, do, on_letters


@pytest.mark.parametrize("answer", [Garbage(b"Bad gateway", 502), Garbage(b"<html>")], ids=repr)
async def test_a_failure_that_lasts_needs_a_person_until_it_passes(rig, answer, monkeypatch):
    monkeypatch.setattr("bridge.feeds.poller.LASTING_SECONDS", 0.3, raising=False)
    with capture_logs() as logs:
        async with rig.running() as gateway:
            rig.sim.faults.inject(answer, times=10**6)
            rig.account.emit()
            await until(lambda: any(line.get("who") for line in logs), 10)
            rig.sim.faults.clear()
            await gateway.in_state("running")
    first, lasting = [line for line in logs if line.get("error") and line.get("state")]
    assert ("who" in first, lasting["who"]) == (False, "operator")
    assert "api_url" in lasting["advice"]


@pytest.mark.parametrize("where", ["gateway", "ThreadPage"])
async def test_retrying_a_paused_feed_says_that_it_is_paused(rig, where):
    async with rig.running() as gateway:
        if where == "gateway":
            await do(gateway, NOTES, commands.Pause())
        else:
            rig.subscription.pause()
            await gateway.in_state("paused")
        outcome = await do(gateway, NOTES, commands.Retry())
    assert not outcome.ok
    assert outcome.message == "notes is paused. Run `threadpage-bridge feeds resume notes`."


async def test_a_raised_size_limit_applies_to_replays_and_new_events_at_once(kafka_rig):
    rig, admin = kafka_rig, Admin(kafka_rig)

    def emit_large(event_id, size):
        rig.account.emit_raw(b'{"id": "%b", "text": "%b"}' % (event_id, b"x" * size))

    async with rig.running() as gateway:
        sent = rig.account.emit()
        emit_large(b"replayed", 1_500_000)
        await gateway.reads(1, "events_unpublishable_total", feed="notes")
        await admin.set("events", "max.message.bytes", "2000000")
        assert (await on_letters(gateway, "replay", NOTES)).message == "Published 1."
        await gateway.in_state("running")
        await admin.set("events", "max.message.bytes", "3000000")
        emit_large(b"new", 2_500_000)
        assert ids(await rig.published(3)) == [*sent, "replayed", "new"]


async def test_a_replaced_token_is_told_what_that_means_and_is_stored_once_it_works(rig):
    async def stored_token():
        return json.loads((await rig.latest("state"))["feed/notes/claims"].value)[-1]

    def with_token(token):
        return {"acme": rig.account_settings(token=token)}

    async with rig.running():
        first = await stored_token()
    with capture_logs() as logs:
        stranger = rig.sim.add_account().add_token()
        async with rig.running(accounts=with_token(stranger), wait=False) as gateway:
            await gateway.in_state("not_found")
    assert "put the old token back" in next(line["advice"] for line in logs if "advice" in line)
    assert await stored_token() == first
    successor = rig.account.add_token()
    successor.subscription = rig.token.subscription
    async with rig.running(accounts=with_token(successor)):
        pass
    assert await stored_token() != first


async def test_a_full_disk_repeats_about_one_checkpoint_of_webhooks(rig, receiver):
    config = rig.write_config(endpoints={"hook": receiver.endpoint()})
    async with rig.process("-c", config) as gateway:
        await until(lambda: "endpoint running" in gateway.log and "feed running" in gateway.log)
        receiver.answer = 503
        sent = rig.account.emit(300)
        await rig.published(300)
    receiver.answer = 200
    async with rig.process("-c", config) as gateway:
        await until(lambda: receiver.delivered)
        _, most = resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (20_000, most))
        await until(lambda: gateway.log.count("shard closed") >= 5)
        assert len(receiver.delivered) <= 300
        resource.prlimit(gateway.process.pid, resource.RLIMIT_FSIZE, (most, most))
        sent += rig.account.emit()
        await receiver.has(sent)
    assert len(receiver.delivered) <= 601


async def test_restarts_of_a_task_or_its_shard_free_its_repeat_window_at_once(rig, monkeypatch):
    def held():
        """Bytes of IDs and of their index, wherever they were allocated."""
        traces = tracemalloc.take_snapshot().statistics("filename")
        files = "feeds/repeats.py", "feeds/chunks.py", "sqlite/schema.py"
        return sum(each.size for each in traces if each.traceback[0].filename.endswith(files))

    async def fail_once(*_):
        monkeypatch.undo()
        raise Unavailable("the disk hiccuped")

    async with rig.running() as gateway:
        for event_id in (str(uuid.uuid4()) * 10 for _ in range(2_000)):
            rig.account.emit_raw(json.dumps({"id": event_id}).encode())
        await gateway.reads(2_000, "events_published_total", feed="notes")
    gc.collect()
    gc.disable()
    tracemalloc.start()
    try:
        async with rig.running() as gateway:
            for count in range(1, 4):
                gateway.gateway.configure(
                    rig.config({"notes": {"repeat_window": {"ids": 9**9 + count}}})
                )
                monkeypatch.setattr("bridge.store.sqlite.store.SqliteShard.commit", fail_once)
                rig.account.emit()
                await gateway.reads(count, "shard_failures_total", cause="unavailable")
                await gateway.reads(count, "events_published_total", feed="notes")
            assert 0.5 * 720_000 < held() < 1.5 * 720_000
    finally:
        tracemalloc.stop()
        gc.enable()


async def test_an_orderly_stop_lets_a_new_feed_take_its_first_cursor(rig):
    rig.sim.faults.inject(Delay(0.3), "create")
    async with rig.running(wait=False):
        await until(lambda: rig.sim.faults.injected)
    sent = rig.account.emit()
    async with rig.running():
        records = await rig.published(1)
    assert (gaps(records), ids(records)) == ([], sent)
