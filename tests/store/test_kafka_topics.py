"""Creating, verifying and diagnosing topics, and the layout that outlives changes to them."""

import asyncio
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest

from bridge.config import KafkaConfig
from bridge.events import Record
from bridge.store.kafka import diagnose, open_log, open_store
from bridge.store.kafka.lookup import SharedLookup
from bridge.store.kafka.plan import plan
from bridge.store.seam import Partition, PositionLost, Refused, Unavailable
from dev.proxy import Api, open_proxy
from tests.store.support import config_for, keys_of, records


@pytest.fixture
async def store(kafka, name):
    async with open_store(name, config_for(kafka)) as store:
        yield store


def test_a_plan_does_not_import_aiokafka():
    code = "import sys, bridge.store.kafka.plan; sys.exit('aiokafka' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("create", [True, False])
def test_the_right_to_create_is_asked_for_only_when_used(create):
    config = KafkaConfig.model_validate(
        {"bootstrap_servers": "kafka:9092", "create_topics": create}
    )
    acls = [acl for acl in plan("g", config, ["e", "e"]).acls if acl.resource == "topic"]

    own = ["g.state", "g.status", "g.dead-letters", "g.commands"]
    assert [acl.name for acl in acls] == [*own, "e"]
    assert {"Create" in acl.operations for acl in acls} == {create}


async def test_topics_are_created_as_planned(kafka, name, operator):
    config = config_for(kafka, shards=3, partitions=2)
    async with open_store(name, config) as store:
        await store.prepare()
        await store.topic(f"{name}.events")

    for topic in plan(name, config, [f"{name}.events"], brokers=1).topics:
        assert len(operator.topics()[topic.name].partitions) == topic.partitions
        assert operator.settings(topic.name).items() >= topic.settings.items()


async def test_nothing_creates_a_topic_that_is_only_to_be_verified(kafka, name, operator):
    config, missing = config_for(kafka, create_topics=False), Partition(f"{name}.events", 0)
    async with open_store(name, config) as store, open_log(name, config) as log:
        with pytest.raises(Refused, match=r"state does not exist.*kafka plan"):
            await store.prepare()
        async with store.open_shard(0) as shard:
            with pytest.raises(Refused, match="events does not exist"):
                await shard.commit({missing: records(b"a")})
        async with log.reader({missing: 0}) as reader:
            with pytest.raises(PositionLost):
                await reader.read(30)
    findings = await diagnose(name, config, [missing.topic])

    assert [finding.level for finding in findings] == ["ok", *["error"] * 5, "ok"]
    await operator.create(f"{name}.later", {})  # anything created before it would show by now
    assert [topic for topic in operator.topics() if name in topic] == [f"{name}.later"]


@pytest.mark.parametrize(
    ("topic", "policy", "remedy"),
    [
        ("state", "delete", "compact"),
        ("state", "compact,delete", "compact"),
        ("dead-letters", "delete", "compact"),
        ("events", "compact", "delete"),
        ("events", "delete,compact", "delete"),
    ],
)
async def test_a_policy_that_loses_data_is_refused(store, name, operator, topic, policy, remedy):
    await operator.create(f"{name}.{topic}", {"cleanup.policy": policy})

    with pytest.raises(Refused, match=f"{topic} has .* set cleanup.policy={remedy}$"):
        await (store.topic(f"{name}.events") if topic == "events" else store.prepare())


async def test_an_error_code_in_the_answer_to_a_creation_is_raised(kafka, name):
    async with open_store(name, config_for(kafka, replication_factor=5)) as store:
        with pytest.raises(Refused, match=r"lower kafka\.replication_factor"):
            await store.prepare()


async def test_replicas_that_race_agree_on_one_layout(kafka, name):
    async with AsyncExitStack() as stack:
        stores = [
            await stack.enter_async_context(open_store(name, config_for(kafka, shards=shards)))
            for shards in range(1, 6)
        ]
        await asyncio.gather(*(store.prepare() for store in stores))

        assert len({(store.shard_count, store.created_at) for store in stores}) == 1
        assert await keys_of(stores[0].log, Partition(f"{name}.state", 0)) == [b"layout"]


async def test_added_partitions_change_no_shard(store, name, operator):
    await store.prepare()
    created_at = store.created_at
    await operator.grow(f"{name}.state", 4)

    await store.prepare()

    assert (store.shard_count, store.created_at) == (1, created_at)


async def test_a_deleted_state_topic_is_noticed(store, name, operator):
    await store.prepare()
    created_at = store.created_at
    await operator.delete(f"{name}.state")

    await store.prepare()

    assert store.created_at > created_at


@pytest.mark.parametrize(
    ("layout", "remedy"), [(b'{"format": 2}', "run a newer"), (b"?", "another name")]
)
async def test_a_layout_that_cannot_be_read_is_refused(store, name, layout, remedy):
    async with store.open_shard(0) as shard:
        await shard.commit({Partition(f"{name}.state", 0): [Record(b"layout", layout)]})

    with pytest.raises(Refused, match=remedy):
        await store.prepare()


async def test_a_thousand_callers_share_their_lookups(kafka, name, operator):
    topic = f"{name}.events"
    await operator.create(topic, {})
    async with open_proxy(kafka.bootstrap) as proxy, open_store(name, config_for(proxy)) as store:
        await asyncio.gather(*(store.topic(topic) for _ in range(1000)))
        await asyncio.gather(*(store.log.extents(topic) for _ in range(1000)))

    assert proxy.requests[Api.DESCRIBE_CONFIGS] == 1
    assert proxy.requests[Api.LIST_OFFSETS] < 20


async def test_a_shared_answer_is_never_older_than_the_question():
    truth = ["old"]

    async def look_up(_):
        answer = truth[0]
        await asyncio.sleep(0)
        return answer

    async def change_then_ask():
        truth[0] = "new"
        return await shared("topic")

    shared = SharedLookup(look_up)
    assert await asyncio.gather(shared("topic"), change_then_ask()) == ["old", "new"]


async def test_an_absent_broker_is_unavailable_until_it_is_back(kafka, name):
    async with open_proxy(kafka.bootstrap) as proxy, open_store(name, config_for(proxy)) as store:
        proxy.cut()
        with pytest.raises(Unavailable, match=proxy.bootstrap):
            await store.prepare()
        with pytest.raises(Unavailable, match=proxy.bootstrap):
            await store.open_shard(0).__aenter__()
        assert [f.level for f in await diagnose(name, config_for(proxy), [])] == ["error"]

        proxy.heal()
        await store.prepare()


async def test_a_diagnosis_creates_nothing_and_fences_nobody(kafka, store, name, operator):
    await store.prepare()
    await operator.set(f"{name}.state", "unclean.leader.election.enable", "true")
    async with store.open_shard(0) as shard:
        findings = await diagnose(name, config_for(kafka, shards=2), [f"{name}.events"])
        await shard.commit({Partition(f"{name}.state", 0): records(b"still-mine")})

    assert [finding.level for finding in findings] == ["ok", "warning", *["ok"] * 5, "warning"]
    assert "will be created" in findings[5].message
    assert f"{name}.events" not in operator.topics()
