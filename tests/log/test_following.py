"""The histories that one follower for all endpoints and readers must get right."""

import asyncio

import pytest

from bridge.events import Event, source_of, to_records
from bridge.store import open_store
from bridge.store.kafka.log import KafkaLog
from bridge.store.seam import Partition
from bridge.store.sqlite.log import SqliteLog
from dev.proxy import open_proxy
from tests.delivery.test_delivery import gap_reasons
from tests.harness import until
from tests.kafka_admin import Admin
from tests.operating import cli
from tests.outlets.test_pull_feeds import READERS, get, read

HOOK = {"endpoint": "hook"}
CREATED = {"event_types": ["note.created"]}
UPDATED = {"event_types": ["note.updated"]}


def fleet(rig, receiver, count):
    """Accounts with an endpoint each. The first is the rig's own."""
    accounts = [rig.account, *(rig.sim.add_account() for _ in range(count - 1))]
    tokens = [rig.token, *(account.add_token() for account in accounts[1:])]
    settings = {
        "accounts": {f"a{n}": rig.account_settings({f"f{n}": {}}, t) for n, t in enumerate(tokens)},
        "endpoints": {
            f"e{n}": receiver.endpoint(feeds=[f"f{n}"], url=f"{receiver.url}?{n}")
            for n in range(count)
        },
    }
    return accounts, settings


@pytest.fixture
def fetches(monkeypatch):
    """The offset of each read of the event topic's past."""
    seen = []
    for log in KafkaLog, SqliteLog:

        async def fetch(self, partition, position, real=log.fetch):
            seen.extend([position] if partition.topic.endswith(".events") else [])
            return await real(self, partition, position)

        monkeypatch.setattr(log, "fetch", fetch)
    return seen


async def test_endpoints_without_traffic_write_nothing_and_still_keep_their_place(
    kafka_rig, receiver
):
    rig = kafka_rig
    accounts, settings = fleet(rig, receiver, 10)

    async def writes():
        keys = [each.id for each in await rig.records("state")]
        return [key for key in keys if key.startswith("endpoint/") and "/e0/" not in key]

    async def watermarks_pass(count):
        async def seen():
            return sum(each.id.endswith("/watermark") for each in await rig.records("state"))

        goal = await seen() + count
        while await seen() < goal:
            await receiver.has(accounts[0].emit())

    async with rig.running(**settings):
        await watermarks_pass(8)
        before = await writes()
        await watermarks_pass(8)
        assert sorted(await writes()) == sorted(before)
    Admin(rig).expire("events")
    async with rig.running(**settings):
        await receiver.has([each.emit()[0] for each in accounts])
    assert gap_reasons(receiver) == []


async def test_endpoints_that_restart_together_share_their_reads(each_rig, receiver, fetches):
    accounts, settings = fleet(each_rig, receiver, 30)
    async with each_rig.running(**settings):
        await receiver.has([each.emit()[0] for each in accounts])
    async with each_rig.running(accounts=settings["accounts"]):
        sent = [id_ for each in accounts for id_ in each.emit(5)]
        await each_rig.published(180)
    fetches.clear()
    async with each_rig.running(**settings):
        await receiver.has(sent)
    assert len(receiver.delivered) == 180
    assert len(fetches) < 15


async def test_one_endpoint_far_behind_costs_nothing_and_delays_nobody(
    rig, receivers, fetches, monkeypatch
):
    monkeypatch.setattr("bridge.log.follower.recent.KEPT_BYTES", 0)
    dead, healthy = receivers(), receivers()
    dead.answer = 503
    endpoints = {"hook": dead.endpoint(**UPDATED), "healthy": healthy.endpoint(**CREATED)}
    async with rig.running(endpoints=endpoints) as gateway:
        backlog = rig.account.emit(3_000)
        await gateway.reads(3_000, "endpoint_backlog_events", **HOOK)
        await gateway.in_state("down", **HOOK)
        fetches.clear()
        for _ in range(10):
            backlog += rig.account.emit(50)
            await healthy.has(rig.account.emit(1, "note.created"))
        await gateway.reads(3_500, "endpoint_backlog_events", **HOOK)
        assert fetches == []
        dead.answer = 200
        await dead.has(backlog)


@pytest.mark.parametrize("its_own_expired", [False, True])
async def test_retention_is_a_gap_only_if_it_took_events_of_the_endpoints_feeds(
    kafka_rig, receiver, its_own_expired
):
    rig, feeds = kafka_rig, {"notes": CREATED, "busy": UPDATED}
    kafka = {"bootstrap_servers": rig.bootstrap, "shards": 4, "partitions": 1}
    endpoints = {"hook": receiver.endpoint(feeds=["notes"])}
    async with rig.running(feeds, kafka=kafka):
        rig.account.emit(2, "note.created")
        await rig.published(2)
    async with rig.running(feeds, kafka=kafka, endpoints=endpoints):
        pass
    async with rig.running(feeds, kafka=kafka):
        rig.account.emit(its_own_expired, "note.created")
        rig.account.emit(5)
        await rig.published(7 + its_own_expired)
        Admin(rig).expire("events")
        sent = rig.account.emit(1, "note.created")
        await rig.published(1)
    async with rig.running(feeds, kafka=kafka, endpoints=endpoints):
        await receiver.has(sent)
        await until(lambda: len(receiver.accepted) == 1 + its_own_expired)
    assert gap_reasons(receiver) == ["retention"] * its_own_expired


async def test_a_feed_stays_in_order_when_its_topic_is_edited_during_a_backlog(each_rig, receiver):
    rig, receiver.answer = each_rig, 503
    settings = {"endpoints": {"hook": receiver.endpoint(ordering="feed")}, "readers": READERS}
    async with rig.running(**settings) as gateway:
        cursor = (await get(gateway))["cursor"]
        sent = rig.account.emit(1_500)
        await rig.published(1_500)
    feeds = {"notes": {"topic": f"{rig.name}.a"}, "stays": {"event_types": ["note.trashed"]}}
    async with rig.running(feeds, **settings):
        sent += rig.account.emit(3)
        await rig.published(3, topic="a")
    receiver.answer = 200
    async with rig.running(feeds, **settings) as gateway:
        await receiver.has(sent)
        assert (await read(gateway, cursor, len(sent)))[0] == sent
    assert receiver.delivered == sent
    printed = await cli("tail", "-c", rig.write_config(feeds), "--no-follow")
    assert [line.split('"')[3] for line in printed.out.splitlines()] == sent


@pytest.mark.parametrize("topic", ["events", "apart"])
@pytest.mark.parametrize("listed", [["notes", "more"], None])
async def test_a_feed_that_is_added_to_an_endpoint_counts_from_the_edit(
    each_rig, receiver, topic, listed
):
    rig, receiver.answer = each_rig, 503
    feeds = {"notes": UPDATED, "more": CREATED | {"topic": f"{rig.name}.{topic}"}}
    edited = {"hook": receiver.endpoint(**{"feeds": listed} if listed else {})}
    async with rig.running(
        feeds, endpoints={"hook": receiver.endpoint(feeds=["notes"])}
    ) as gateway:
        sent = rig.account.emit(600)
        await gateway.reads(600, "endpoint_backlog_events", **HOOK)
        await rig.published(including=rig.account.emit(3, "note.created")[-1], topic=topic)
        await asyncio.sleep(0.005)  # Kafka counts time in milliseconds
        gateway.gateway.configure(rig.config(feeds, endpoints=edited))
        sent += rig.account.emit(2, "note.created")
        await gateway.reads(602, "endpoint_backlog_events", **HOOK)
    receiver.answer = 200
    async with rig.running(feeds, endpoints=edited) as gateway:
        await receiver.has(sent)
        await gateway.reads(0, "endpoint_backlog_events", **HOOK)
    assert sorted(receiver.delivered) == sorted(sent)


async def test_a_topic_recreated_under_endpoints_and_readers_is_noticed_when_it_happens(
    kafka_rig, receiver
):
    rig, admin = kafka_rig, Admin(kafka_rig)
    settings = {"endpoints": {"hook": receiver.endpoint(ordering="feed")}, "readers": READERS}
    async with rig.running(**settings) as gateway:
        cursor = (await get(gateway))["cursor"]
        await receiver.has(before := rig.account.emit(3))
        _, cursor = await read(gateway, cursor, 3)
        await admin.delete("events")
        await until(lambda: f"{rig.name}.events" in admin.topics())
        await receiver.has(sent := rig.account.emit(50))
        assert await until(lambda: gap_reasons(receiver)) == ["topic_recreated"]
        expired = await get(gateway, after=cursor)
        assert expired["status"] == 410
        assert (await read(gateway, expired["details"]["resync_cursor"], 51))[0][1:] == sent
    assert [each for each in receiver.delivered if not each.startswith("bridge_")] == before + sent


async def test_a_sequence_that_starts_again_hides_no_event(kafka_rig, receiver):
    rig, endpoints = kafka_rig, {"hook": receiver.endpoint(feeds=["notes"])}
    async with rig.running(endpoints=endpoints):
        await receiver.has(rig.account.emit(5))
    events = [Event(id_, b"note.updated", None, b"{}") for id_ in (b"again-1", b"again-2")]
    partition = Partition(f"{rig.name}.events", (await rig.records())[0].partition)
    async with open_store(rig.config()) as store, store.open_shard(0) as shard:
        await shard.commit({partition: to_records(events, source_of("notes"), 1)})
    async with rig.running(endpoints=endpoints):
        await receiver.has(["again-1", "again-2"])


async def test_a_catch_up_goes_on_after_its_broker_was_away(kafka_rig, receiver, monkeypatch):
    monkeypatch.setattr("bridge.log.follower.recent.KEPT_BYTES", 0)
    rig, direct = kafka_rig, kafka_rig.bootstrap
    rig.sim.padding = 4_000
    async with rig.running():
        sent = rig.account.emit(1_500, note_id="n")
        await rig.published(1_500)
    async with open_proxy(direct) as proxy:
        receiver.answer = lambda arrival: proxy.cut() or 200 if arrival.id == sent[10] else 200
        rig.bootstrap = proxy.bootstrap
        endpoints = {"hook": receiver.endpoint(start="earliest")}
        async with rig.running(endpoints=endpoints, wait=False) as gateway:
            await receiver.has(sent[:11])
            await gateway.reads(0, "store_up")
            assert len(receiver.accepted) < len(sent)
            receiver.answer = 200
            proxy.heal()
            await receiver.has(sent)
    assert list(dict.fromkeys(receiver.delivered)) == sent
    assert gap_reasons(receiver) == []


async def test_what_the_filters_leave_out_is_counted(rig, receiver):
    endpoints = {"hook": receiver.endpoint(filter="data.note.id == 'wanted'")}
    async with rig.running(endpoints=endpoints) as gateway:
        rig.account.emit(7)
        await receiver.has(rig.account.emit(note_id="wanted"))
        await gateway.reads(7, "endpoint_filtered_events", **HOOK)
