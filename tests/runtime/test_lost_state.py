"""A store that loses state or events under a gateway, and a store that is a copy of another."""

import asyncio
import json
import shutil
from contextlib import aclosing

import pytest
from confluent_kafka.admin import NewTopic

from bridge.events import Record
from bridge.store import open_log, open_store
from bridge.store.scan import scan
from dev.kafka import Cluster, free_ports
from tests.harness import Rig, gaps, ids, until
from tests.kafka_admin import Admin

OWN_TOPICS = "state", "status", "commands", "dead-letters", "events"


@pytest.fixture(autouse=True)
def watchful(monkeypatch):
    monkeypatch.setattr("bridge.runtime.shard.WATCH_SECONDS", 0.1, raising=False)


def sequences(records):
    return [record.sequence for record in records]


def of_feed(records, feed):
    return [each for each in records if each.headers["ce_source"] == b"/feeds/" + feed.encode()]


def delete_topics(rig, *topics):
    """It does not wait to see them gone, since the gateway creates them again."""
    admin = Admin(rig)
    for deleted in admin.client.delete_topics([f"{rig.name}.{each}" for each in topics]).values():
        deleted.result(30)


async def lose_everything(rig):
    if rig.bootstrap:
        delete_topics(rig, *OWN_TOPICS)
    else:
        shutil.rmtree(rig.folder / "data")


async def has_announced(gateway, *feeds, count=1):
    for feed in feeds:
        await gateway.reads(count, "feed_gaps_total", feed=feed)


async def test_a_running_gateway_that_loses_its_store_announces_it_and_keeps_its_place(each_rig):
    rig, feeds = each_rig, {"notes": {}, "other": {}}
    async with rig.running(feeds) as gateway:
        before = rig.account.emit(3)
        await gateway.reads(3, "events_published_total", feed="notes")
        await gateway.reads(3, "events_published_total", feed="other")
        await lose_everything(rig)
        rig.account.repeat(before[0])
        meanwhile = rig.account.emit(2)
        await has_announced(gateway, *feeds)
        await rig.published(6)
    after = rig.account.emit()
    async with rig.running(feeds):
        records = await rig.published(8)
    for feed in feeds:
        gap, *events = of_feed(records, feed)
        assert (gaps([gap]), ids(events)) == (["state_lost"], meanwhile + after)
        assert sequences([gap, *events]) == [4, 5, 6, 7]
    assert len(rig.sim.calls.to("create")) == 2


async def test_a_state_topic_deleted_under_an_idle_gateway_is_noticed_and_restored(kafka_rig):
    rig = kafka_rig
    async with rig.running() as gateway:
        sent = rig.account.emit(2)
        await gateway.reads(2, "events_published_total", feed="notes")
        delete_topics(rig, "state")
        await has_announced(gateway, "notes")
    rig.account.repeat(sent[0])
    sent += rig.account.emit()
    async with rig.running():
        records = await rig.published(including=sent[-1])
    assert ids(records) == [*sent[:2], records[2].id, sent[2]]
    assert (gaps(records), sequences(records)) == (["state_lost"], [1, 2, 3, 4])


async def test_a_feed_whose_cursor_another_replica_held_still_announces_the_loss(rig, monkeypatch):
    monkeypatch.setattr("bridge.runtime.recovery.Recovery.hold", lambda *_: None)
    async with rig.running() as gateway:
        await lose_everything(rig)
        await has_announced(gateway, "notes")
        assert gaps(await rig.records()) == ["state_lost"]


@pytest.mark.long
async def test_brokers_replaced_by_empty_ones_give_each_feed_a_gap(sim, tmp_path, name, impatient):
    ports = free_ports(1)
    rig = Rig(sim, tmp_path, name, f"127.0.0.1:{ports[0]}")
    customers = {f"c{number}": sim.add_account() for number in range(200)}
    accounts = {
        name: rig.account_settings({name: {}}, account.add_token())
        for name, account in customers.items()
    }
    first, second = Cluster(ports=ports), Cluster(ports=ports)
    with first:
        async with rig.running(accounts=accounts) as gateway:
            for account in customers.values():
                account.emit()
            for feed in customers:
                await gateway.reads(1, "events_published_total", feed=feed)
            first.nodes[0].kill()
            meanwhile = {feed: account.emit(2) for feed, account in customers.items()}
            await asyncio.to_thread(second.__enter__)
            try:
                await until(lambda: gateway.metric("feed_gaps_total", feed="c0"), 120)
                await has_announced(gateway, *customers)
                records = await rig.published(600)
            finally:
                second.__exit__()
    for feed, sent in meanwhile.items():
        gap, *events = of_feed(records, feed)
        assert (gaps([gap]), gap.sequence, ids(events)) == (["state_lost"], 2, sent)


async def test_a_topic_recreated_under_a_running_feed_is_announced_then_and_in_order(kafka_rig):
    rig, admin = kafka_rig, Admin(kafka_rig)
    async with rig.running() as gateway:
        rig.account.emit(3)
        [*_, last] = await rig.published(3)
        delete_topics(rig, "events")  # these two block, so the gateway cannot create it in between
        created = NewTopic(f"{rig.name}.events", 11, 1)
        admin.client.create_topics([created])[created.topic].result(30)
        await has_announced(gateway, "notes")
        sent = rig.account.emit(2)
        await rig.published(3)
    sent += rig.account.emit()
    async with rig.running():
        gap, *events = records = await rig.published(4)
    assert (gaps(records), gap.type, ids(events)) == (["topic_recreated"], "bridge.gap", sent)
    assert sequences(records) == [4, 5, 6, 7]
    assert {record.partition for record in records} == {last.partition}


async def test_a_topic_recreated_and_refilled_while_it_was_stopped_is_announced(kafka_rig):
    rig = kafka_rig
    async with rig.running():
        rig.account.emit()
        await rig.published(1)
    await Admin(rig).delete("events")
    async with open_store(rig.config()) as store:
        await store.prepare()
        await store.topic(f"{rig.name}.events")
        for partition in await store.log.extents(f"{rig.name}.events"):
            await store.post(partition, Record(b"foreign", b"{}", [("ce_type", b"foreign")]))
    async with rig.running() as gateway:
        await has_announced(gateway, "notes")
    assert gaps(await rig.records()) == ["topic_recreated"]


async def read_topic(rig, topic):
    """Its committed records, by partition."""
    found = {}
    async with open_log(rig.config()) as log:
        extents = await log.extents(f"{rig.name}.{topic}")
        async with aclosing(scan(log, extents)) as chunks:
            async for chunk in chunks:
                copies = [Record(e.key, e.value, e.headers, e.time) for e in chunk.entries]
                found.setdefault(chunk.partition, []).extend(copies)
    return found


async def replace_with_copy(rig, state, events):
    """As on a standby cluster: new topics, the same records, and other offsets."""
    admin = Admin(rig)
    for topic in "state", "events":
        await admin.delete(topic)
    await admin.create("state", {"cleanup.policy": "compact"}, partitions=4)
    await admin.create("events", partitions=2)
    async with open_store(rig.config()) as store, store.open_shard(0) as shard:
        await shard.commit(state | events)


async def history_at_two_moments(rig):
    """The topics after three events, and after five."""
    sent, moments = [], []
    for count in 3, 2:
        async with rig.running():
            sent += rig.account.emit(count)
            await rig.published(len(sent))
        moments.append((await read_topic(rig, "state"), await read_topic(rig, "events")))
    return sent, *moments


async def goes_on(rig):
    last = rig.account.emit()
    async with rig.running():
        return last, await rig.published(including=last[0])


async def test_a_faithful_copy_goes_on_with_no_gap_even_after_old_events_have_expired(kafka_rig):
    rig = kafka_rig
    sent, _, (state, events) = await history_at_two_moments(rig)
    await replace_with_copy(rig, state, {where: some[-1:] for where, some in events.items()})
    last, records = await goes_on(rig)
    assert (ids(records), sequences(records)) == (sent[-1:] + last, [5, 6])


async def test_a_copy_whose_events_are_ahead_of_its_state_doubles_nothing(kafka_rig):
    rig = kafka_rig
    sent, (state, _), (_, events) = await history_at_two_moments(rig)
    await replace_with_copy(rig, state, events)
    last, records = await goes_on(rig)
    assert (ids(records), sequences(records)) == (sent + last, [1, 2, 3, 4, 5, 6])


async def test_a_copy_whose_state_is_ahead_announces_a_gap_and_reuses_no_number(kafka_rig):
    rig = kafka_rig
    _, (_, events), (state, _) = await history_at_two_moments(rig)
    await replace_with_copy(rig, state, events)
    _, records = await goes_on(rig)
    assert (gaps(records), sequences(records)) == (["log_behind"], [1, 2, 3, 6, 7])


async def test_a_copy_with_a_feeds_events_and_none_of_its_state_announces_a_gap(kafka_rig):
    rig = kafka_rig
    _, _, (state, events) = await history_at_two_moments(rig)
    state = {p: [r for r in some if not r.key.startswith(b"feed/")] for p, some in state.items()}
    await replace_with_copy(rig, state, events)
    async with rig.running():
        records = await rig.published(6)
    assert (gaps(records), sequences(records)) == (["state_lost"], [1, 2, 3, 4, 5, 6])


async def test_a_copy_has_no_gap_for_a_feed_whose_events_had_all_expired(kafka_rig):
    rig = kafka_rig
    _, _, (state, _) = await history_at_two_moments(rig)

    def aged(record):
        if record.key != b"feed/notes/feed":
            return record
        return Record(
            record.key, json.dumps(json.loads(record.value) | {"published_at": 1}).encode()
        )

    await replace_with_copy(rig, {where: [*map(aged, some)] for where, some in state.items()}, {})
    last, records = await goes_on(rig)
    assert (ids(records), sequences(records)) == (last, [6])


async def test_the_first_record_in_another_topic_says_where_the_earlier_ones_end(each_rig):
    rig = each_rig
    async with rig.running():
        rig.account.emit()
        [first] = await rig.published(1)
    async with open_log(rig.config()) as log:
        extents = await log.extents(f"{rig.name}.events")
    async with rig.running({"notes": {"topic": f"{rig.name}.passed"}}):
        pass
    async with rig.running({"notes": {"topic": f"{rig.name}.new"}}):
        rig.account.emit(2)
        records = await rig.published(2, topic="new")
    end = extents[f"{rig.name}.events", first.partition].end
    follows = f"{rig.name}.events:{first.partition}:{end}".encode()
    assert [record.headers.get("bridge_follows") for record in records] == [follows, None]
