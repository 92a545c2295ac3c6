"""Three real brokers: replication, the loss of a leader, and a transactional ID that expires."""

import asyncio
from contextlib import suppress

import pytest
from aiokafka import errors

from bridge.store.kafka import diagnose, open_store
from bridge.store.seam import Fenced, Partition, Unavailable
from dev.kafka import TEST_SETTINGS, Cluster
from tests.kafka_admin import Admin
from tests.store.support import config_for, keys_of, records

QUICK_EXPIRY = {
    "transactional.id.expiration.ms": 2000,
    "transaction.remove.expired.transaction.cleanup.interval.ms": 200,
}
QUICK_FAILOVER = {"broker.heartbeat.interval.ms": 500, "broker.session.timeout.ms": 4000}


@pytest.fixture(scope="module")
def cluster():
    with Cluster(3, {**TEST_SETTINGS, **QUICK_EXPIRY, **QUICK_FAILOVER}) as cluster:
        yield cluster


@pytest.fixture
async def store(cluster, name):
    async with open_store(name, config_for(cluster, partitions=3)) as store:
        await store.prepare()
        yield store


async def test_topics_are_replicated_and_a_weaker_one_is_pointed_out(cluster, store, name):
    operator = Admin(cluster)
    await operator.create(f"{name}.lone", {})
    await operator.create(f"{name}.lax", {"min.insync.replicas": "1"}, replicas=3)

    findings = await diagnose(name, config_for(cluster), [f"{name}.lax", f"{name}.lone"])

    assert len(operator.topics()[f"{name}.state"].partitions[0].replicas) == 3
    assert operator.settings(f"{name}.state")["min.insync.replicas"] == "2"
    lax, lone = (finding.message for finding in findings if finding.level != "ok")
    assert "min.insync.replicas=2" in lax
    assert "raise it to 3" in lone


async def test_publishing_goes_on_after_the_transactional_id_has_expired(store, name):
    events = Partition(f"{name}.events", 0)
    async with store.open_shard(0) as shard:
        await shard.commit({events: records(b"before")})
        await asyncio.sleep(4)  # the quiet itself is what is tested
        with pytest.raises(Unavailable, match=errors.InvalidProducerIdMapping.__name__):
            await shard.commit({events: records(b"expired")})
    async with store.open_shard(0) as shard:
        await shard.commit({events: records(b"after")})

    assert await keys_of(store.log, events) == [b"before", b"after"]


async def test_a_killed_leader_costs_writer_and_reader_no_record(cluster, store, name):
    state = Partition(f"{name}.state", 0)
    events = [Partition(f"{name}.events", number) for number in range(3)]  # one on each broker
    await store.topic(events[0].topic)
    victim = cluster.nodes[Admin(cluster).topics()[state.topic].partitions[0].leader]
    keys = [b"%d" % number for number in range(20)]
    seen = {partition: [] for partition in events}

    async def write():
        while True:
            with suppress(Unavailable, Fenced):
                async with store.open_shard(0) as shard:
                    done = await keys_of(store.log, state)
                    for key in (key for key in keys if key not in done):
                        await shard.commit(dict.fromkeys([state, *events], records(key)))
                        if key == b"5":
                            victim.kill()
                    return

    async def read():
        positions = dict.fromkeys(events, 0)
        while True:
            with suppress(Unavailable):
                async with store.log.reader(positions) as reader:
                    while not all(keys[-1] in some for some in seen.values()):
                        for partition, entries, position in await reader.read(1):
                            seen[partition] += [entry.key for entry in entries]
                            positions[partition] = position
                    return

    async with asyncio.timeout(120):
        await asyncio.gather(write(), read())
    await store.topic(f"{name}.late")  # created while a broker is down
    assert len(Admin(cluster).topics()[f"{name}.late"].partitions[0].replicas) == 3
    victim.start()

    assert seen == dict.fromkeys(events, keys)
