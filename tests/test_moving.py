"""The procedures of docs/moving.md, run with the page's own commands and settings."""

import asyncio
import copy
import os
import re
import shutil
import signal
import sys
import textwrap
from collections import Counter
from pathlib import Path

import aiohttp
import confluent_kafka
import pytest

from dev import toolchain
from dev.kafka import TEST_SETTINGS, Cluster
from dev.mirror_maker import mirror_maker
from tests.harness import gaps, ids, until
from tests.kafka_admin import Admin

PAGE = Path(__file__).parent.parent / "docs" / "moving.md"
FEEDS = {"created": {"event_types": ["note.created"]}, "edited": {"event_types": ["note.updated"]}}
READERS = {"app": {"token": "a-long-token-of-a-reader"}}


async def poll(running, **query):
    url = running.url / "api/integrations/v1/subscriptions/app/events"
    headers = {"Authorization": f"Bearer {READERS['app']['token']}"}
    async with aiohttp.request("GET", url, params=query, headers=headers) as answer:
        return answer.status, await answer.json()


async def cursor_after(running, cursor, event_id):
    while True:
        _, page = await poll(running, after=cursor, wait=20)
        if event_id in [event["id"] for event in page["events"]]:
            return page["cursor"]
        cursor = page["cursor"]


def blocks_under(heading):
    section = re.split(r"\n##+ ", PAGE.read_text().split(f"# {heading}\n")[1])[0]
    return [textwrap.dedent(each) for each in re.findall(r"```\w+\n(.*?) *```", section, re.S)]


async def shell(rig, commands):
    programs = rig.folder / "bin"
    programs.mkdir(exist_ok=True)
    script = programs / "threadpage-bridge"
    script.write_text(f'#!/bin/sh\nexec "{sys.executable}" -m bridge "$@"\n')
    script.chmod(0o755)
    path = [programs, os.environ["PATH"]]
    if "sqlite3 " in commands and not shutil.which("sqlite3"):
        path.append(toolchain.conda("sqlite", "sqlite 3.*") / "bin")
    process = await asyncio.create_subprocess_exec(
        *("sh", "-ec", commands),
        cwd=rig.folder,
        env=os.environ | {"PATH": os.pathsep.join(map(str, path))},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await process.communicate()
    assert process.returncode == 0, output.decode()


def emit(rig, count):
    return rig.account.emit(count, "note.created") + rig.account.emit(count, "note.updated")


async def test_a_restored_backup_reads_again_what_came_after_it(rig):
    rig.name = "threadpage"
    rig.write_config()
    async with rig.running():
        await rig.published(len(sent := rig.account.emit(3)))
        await shell(rig, *blocks_under("Backing up"))
        await rig.published(len(sent := sent + rig.account.emit(3)))
    await shell(rig, *blocks_under("Upgrading"))

    await shell(rig, *blocks_under("Restoring"))

    assert ids(await rig.records()) == sent[:3]
    async with rig.running():
        assert ids(await rig.published(6)) == sent


async def test_the_commands_for_moving_and_going_back_work_as_printed(rig):
    other = copy.copy(rig)
    other.name = "renamed"
    rig.write_config(file="old.yaml")
    other.write_config(file="new.yaml")
    [there], [back, reopen] = blocks_under("Moving to another store"), blocks_under("Going back")
    async with rig.running():
        await rig.published(len(sent := rig.account.emit(3)))

    await shell(rig, there)
    async with other.running():
        await other.published(len(sent := sent + rig.account.emit(3)))
    await shell(rig, back + there.splitlines()[-1] + "\n" + reopen)

    async with rig.running():
        sent += rig.account.emit(3)
        assert ids(await rig.published(9)) == sent


def committed_records(rig, topic, partitions):
    """Read by another client, as a tool that copies a cluster would."""
    consumer = confluent_kafka.Consumer(
        {
            "bootstrap.servers": rig.bootstrap,
            "group.id": "copy",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
            "fetch.wait.max.ms": 10,
        }
    )
    start = confluent_kafka.OFFSET_BEGINNING
    consumer.assign([confluent_kafka.TopicPartition(topic, n, start) for n in range(partitions)])
    found = []
    while partitions:
        record = consumer.poll(30)
        if record.error():
            partitions -= 1
        else:
            found.append(record)
    consumer.close()
    return found


async def replace_by_a_copy(rig):
    """The same committed records at other offsets, in topics that are new."""
    admin = Admin(rig)
    producer = confluent_kafka.Producer({"bootstrap.servers": rig.bootstrap})
    for topic, found in admin.topics().items():
        if topic.startswith(f"{rig.name}."):
            policy = {"cleanup.policy": admin.settings(topic)["cleanup.policy"]}
            records = committed_records(rig, topic, len(found.partitions))
            await admin.delete(topic)
            await admin.create(topic, policy, len(found.partitions))
            for each in records:
                time, headers = each.timestamp()[1], each.headers()
                producer.produce(
                    topic,
                    each.value(),
                    each.key(),
                    each.partition(),
                    timestamp=time,
                    headers=headers,
                )
    assert producer.flush(60) == 0


async def test_on_a_copy_of_its_cluster_the_gateway_goes_on_where_it_was(kafka_rig, receivers):
    rig, current, behind, picky = kafka_rig, receivers(), receivers(), receivers()
    endpoints = {
        "current": current.endpoint(),
        "behind": behind.endpoint(),
        "picky": picky.endpoint(feeds=["edited"]),
    }
    sent = []
    async with rig.running(FEEDS, endpoints=endpoints):
        for round_ in range(10):
            if round_ == 6:
                await behind.has(sent)
                behind.answer = 503
            await current.has(sent := sent + emit(rig, 3))
        edited = [each.id for each in current.accepted if each.type == "note.updated"]
        await picky.has(edited)

    await replace_by_a_copy(rig)

    behind.answer = 200
    async with rig.running(FEEDS, endpoints=endpoints):
        sent += (later := emit(rig, 3))
        for receiver, owed in (current, sent), (behind, sent), (picky, edited + later[3:]):
            await receiver.has(owed)
    assert Counter(current.delivered) == Counter(behind.delivered) == Counter(sent)
    assert Counter(picky.delivered) == Counter(edited + later[3:])
    assert Counter(ids(await rig.records())) == Counter(sent)


async def test_on_a_copy_of_its_cluster_a_readers_cursor_skips_nothing(kafka_rig):
    rig, sent = kafka_rig, []
    async with rig.running(readers=READERS) as running:
        cursor = (await poll(running))[1]["cursor"]
        for count in range(1, 9):
            await rig.published(len(sent := sent + rig.account.emit()))
            if count == 3:
                cursor = await cursor_after(running, cursor, sent[-1])

    await replace_by_a_copy(rig)

    async with rig.running(readers=READERS) as running:
        _, error = await poll(running, after=cursor)
        _, page = await poll(running, after=error["details"]["resync_cursor"], wait=20)
    assert [event["id"] for event in page["events"]] == sent[3:]


@pytest.mark.long
@pytest.mark.timeout(900)
async def test_after_a_failover_to_mirror_makers_copy_nothing_is_lost_unannounced(rig, receiver):
    [properties] = blocks_under("Failing over to a standby cluster")
    rig.name, endpoints = "threadpage", {"hooks": receiver.endpoint()}
    standby, sent = copy.copy(rig), []

    async def keep_emitting():
        while True:
            sent.extend(emit(rig, 2))
            await asyncio.sleep(0.02)

    async def copied(count):
        await asyncio.sleep(1)
        return len(await standby.records()) >= count and await standby.latest("state")

    with Cluster(settings=TEST_SETTINGS) as first, Cluster(settings=TEST_SETTINGS) as second:
        rig.bootstrap, standby.bootstrap = first.bootstrap, second.bootstrap
        properties = properties.replace("main.example:9092", first.bootstrap)
        properties = properties.replace("standby.example:9092", second.bootstrap)
        async with rig.running(FEEDS, endpoints=endpoints):
            pass
        leave_an_aborted_record(rig)
        with mirror_maker(properties):
            async with rig.process("-c", rig.write_config(FEEDS, endpoints=endpoints)) as gateway:
                await until(lambda: copied(0), timeout=300)
                traffic = asyncio.create_task(keep_emitting(), name="traffic")
                await until(lambda: copied(2_000), timeout=300)
                first.nodes[0].kill()
                await gateway.end(signal.SIGKILL)

        async with standby.running(FEEDS, endpoints=endpoints):
            enough = len(sent) + 200
            await until(lambda: len(sent) > enough)
            traffic.cancel()
            await receiver.has(sent[-4:])
            records = await standby.records()
            await receiver.has(ids(records))

    events = [record for record in records if record.type != "bridge.gap"]
    lost = set(sent) - set(ids(events))
    undelivered = set(sent) - set(receiver.delivered)
    repeats = len(receiver.delivered) - len(set(receiver.delivered))
    print(
        f"{len(sent)} events, {len(lost)} lost to the log and {len(undelivered)} to the receiver,"
    )
    print(f"gaps: {gaps(records)}, {repeats} webhooks repeated")
    assert max(Counter(ids(records)).values()) == 1
    assert set(ids(events)) <= set(sent)
    assert len(lost) == sum(holes(records))
    assert repeats < len(sent) / 4


def leave_an_aborted_record(rig):
    """A copy that is not `read_committed` would have it."""
    producer = confluent_kafka.Producer(
        {"bootstrap.servers": rig.bootstrap, "transactional.id": "a"}
    )
    producer.init_transactions(60)
    producer.begin_transaction()
    headers = {"ce_type": "note.updated", "ce_source": "/feeds/x", "ce_sequence": "1"}
    producer.produce(f"{rig.name}.events", b"{}", b"aborted", 0, headers=headers)
    producer.flush(60)
    producer.abort_transaction(60)


def holes(records):
    """How many sequence numbers are missing before each record. Only a gap may follow a hole."""
    last = Counter()
    for record in records:
        source = record.headers["ce_source"]
        missing, last[source] = record.sequence - last[source] - 1, record.sequence
        assert missing > 0 if record.type == "bridge.gap" else missing == 0
        yield missing
