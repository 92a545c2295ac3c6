"""`migrate` between real stores, judged by what consumers, receivers and readers then see."""

import asyncio
import copy
import itertools
import signal
import sys
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest
import yaml
from click.testing import CliRunner

from bridge import migration
from bridge.cli import main
from bridge.cli.default_store import locate
from bridge.concurrency import first_cause
from bridge.config import Source
from bridge.delivery import state as stored
from bridge.events import Event, Record, to_records
from bridge.migration import writer
from bridge.runtime import Gateway
from bridge.runtime.plans import shard_of
from bridge.runtime.state import read_shard, to_record
from bridge.store import open_log, open_store
from bridge.store.scan import scan
from bridge.store.seam import Partition, Refused, Unavailable
from bridge.task import TaskId
from tests.harness import Rig, gaps, ids, until
from tests.kafka_admin import Admin
from tests.store.support import keys_of
from tests.test_moving import FEEDS, READERS, poll


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.fixture
def sides(rig, kafka):
    """Stores of one account, by kind. Only their `kafka` sections and names differ."""

    def side(kind):
        other = copy.copy(rig)
        other.bootstrap = None if kind == "sqlite" else kafka.bootstrap
        if kind in ("renamed", "repartitioned"):
            other.name = f"{rig.name}-2"
            kafka_settings = {"bootstrap_servers": kafka.bootstrap, "shards": 3}
            kafka_settings["partitions"] = 2 if kind == "renamed" else 3
            other.settings = lambda *feeds, **more: Rig.settings(
                other, *feeds, **{"kafka": kafka_settings} | more
            )
        return other

    return side


def emit(rig, count):
    """Events of both feeds in turn, so that their partitions interleave."""
    kinds = itertools.islice(itertools.cycle(["note.created", "note.updated"]), count // 10)
    return [each for kind in kinds for each in rig.account.emit(10, kind)]


async def cli(*arguments):
    return await asyncio.to_thread(CliRunner().invoke, main, [*map(str, arguments)])


async def move(source, target, feeds=FEEDS, **settings):
    configs = source.config(feeds, **settings), target.config(feeds, **settings)
    return await migration.migrate(*configs, lambda *_: None)


async def move_through_crashes(source, target, monkeypatch, **settings):
    """Each run ends at its third commit: before it and after it, in turn."""
    commit, runs = writer.Writer.commit, 0

    async def crashing(self, records):
        self.made = getattr(self, "made", 0) + 1
        is_last = self.made == 3 + runs // 3  # later runs get further: the state is written whole
        if not (is_last and runs % 2):
            await commit(self, records)
        if is_last:
            raise Unavailable("crashed")

    with monkeypatch.context() as patch:
        patch.setattr(writer, "TRANSACTION_BYTES", 100_000)
        patch.setattr(writer.Writer, "commit", crashing)
        while True:
            with suppress(Unavailable):
                await move(source, target, **settings)
                return runs
            runs += 1


async def times_of(rig):
    async with open_log(rig.config()) as log:
        extents = await log.extents(f"{rig.name}.events")
        return {e.key: round(e.time, 2) async for c in scan(log, extents) for e in c.entries}


def assert_each_feed_is_whole_and_in_order(records, sent):
    assert Counter(ids(records)) == Counter(sent)
    for source in {record.headers["ce_source"] for record in records}:
        ours = [record for record in records if record.headers["ce_source"] == source]
        assert [record.sequence for record in ours] == list(range(1, len(ours) + 1))
        assert len({record.partition for record in ours}) == 1


async def refusal_to_start(rig):
    with pytest.raises(Exception) as caught:  # noqa: PT011
        await asyncio.wait_for(Gateway(rig.config(FEEDS)).run(asyncio.Event(), "late"), 40)
    return str(first_cause(caught.value))


@pytest.mark.parametrize(
    ("origin", "destination"),
    [
        ("sqlite", "kafka"),
        ("kafka", "sqlite"),
        ("kafka", "renamed"),
        long("kafka", "repartitioned"),
    ],
)
async def test_nothing_is_lost_or_repeated_however_often_a_migration_crashes(
    sides, receivers, monkeypatch, origin, destination
):
    source, target = sides(origin), sides(destination)
    current, behind, picky, failing = (receivers() for _ in range(4))
    endpoints = {
        "current": current.endpoint(),
        "behind": behind.endpoint(concurrency=1),
        "picky": picky.endpoint(feeds=["edited"]),
        "failing": failing.endpoint(retry_schedule=[0.01]),
    }
    async with source.running(FEEDS, endpoints=endpoints) as running:
        sent = emit(source, 100)
        await behind.has(sent)
        behind.answer = picky.answer = 503
        dead = source.account.emit(1)
        failing.answer = lambda arrival: 400 if arrival.id in dead else 200
        sent += dead + emit(source, 1_400)
        await current.has(sent)
        await failing.has(set(sent) - {*dead})
        await running.reads(1, "endpoint_dead_letters", endpoint="failing")
    missed = emit(source, 20)
    source.account.repeat(sent[0])
    times = await times_of(source)

    assert await move_through_crashes(source, target, monkeypatch, endpoints=endpoints) >= 4

    assert "was migrated to" in await refusal_to_start(source)
    assert (await times_of(target)) == pytest.approx(times, abs=0.011)
    behind.answer = picky.answer = 200
    async with target.running(FEEDS, endpoints=endpoints) as running:
        sent += missed + emit(source, 20)
        records = await until_published(target, sent)
        edited = [each.id for each in records if each.type == "note.updated"]
        for receiver, owed in (current, sent), (behind, sent), (picky, edited):
            await receiver.has(owed)
        await failing.has(set(sent) - {*dead})
        await running.reads(1, "endpoint_dead_letters", endpoint="failing")
    assert_each_feed_is_whole_and_in_order(await target.records(), sent)
    assert Counter(current.delivered) == Counter(behind.delivered) == Counter(sent)
    assert Counter(picky.delivered) == Counter(edited)
    assert Counter(failing.delivered) == Counter(set(sent) - {*dead})
    assert not gaps(await target.records())
    assert len(source.token.subscriptions) == len(FEEDS)


async def until_published(rig, sent):
    async def all_there():
        records = await rig.records()
        return {*sent} <= {*ids(records)} and records

    return await until(all_there)


async def test_partitions_merge_exactly_for_an_endpoint_that_read_one_further(sides, receiver):
    source, target = sides("kafka"), sides("sqlite")
    feeds = {"a": FEEDS["created"], "d": FEEDS["edited"]}  # which go to different partitions
    endpoints = {"hooks": receiver.endpoint()}
    async with source.running(feeds, endpoints=endpoints):
        pass
    async with source.running(feeds):
        sent = []
        for _ in range(5):
            records = await until_published(source, sent := sent + emit(source, 40))
    assert {record.partition for record in records} == {0, 1}
    delivered = await read_to_the_end_of_partition_0(source)

    await move(source, target, feeds, endpoints=endpoints)

    async with target.running(feeds, endpoints=endpoints):
        sent += emit(source, 20)
        await receiver.has({*sent} - delivered)
    assert Counter(receiver.delivered) == Counter({*sent} - delivered)


async def read_to_the_end_of_partition_0(rig):
    """Moves the stored position of `hooks`, as a catch-up that was stopped halfway leaves it."""

    task, events = TaskId("endpoint", "hooks"), Partition(f"{rig.name}.events", 0)
    async with open_store(rig.config()) as store:
        await store.prepare()
        home = Partition(f"{rig.name}.state", shard_of(task, store.shard_count))
        state = stored.decode((await read_shard(store.log, home))[task])
        end = (await store.log.extents(events.topic))[events].end
        state.positions = [
            stored.Position(events, end),
            stored.Position(events._replace(number=1), 0),
        ]
        async with store.open_shard(home.number) as shard:
            await shard.commit({home: [to_record(task, stored.KEY, stored.encode(state))]})
    return {record.id for record in await rig.records() if record.partition == 0}


@pytest.mark.parametrize(
    ("origin", "destination"),
    [("sqlite", "kafka"), long("kafka", "sqlite"), long("kafka", "renamed")],
)
async def test_migrating_back_carries_only_what_is_new_and_opens_the_first_store(
    sides, receivers, monkeypatch, origin, destination
):
    first, second = sides(origin), sides(destination)
    current, down = receivers(), receivers()
    endpoints, down.answer = {"current": current.endpoint(), "down": down.endpoint()}, 503
    sent = []
    for here, there in (first, second), (second, first), (first, second):
        async with here.running(FEEDS, endpoints=endpoints):
            sent += emit(here, 100)
            await current.has(sent)
        if here is second:
            await move_through_crashes(here, there, monkeypatch, endpoints=endpoints)
        else:
            await move(here, there, endpoints=endpoints)
        assert_each_feed_is_whole_and_in_order(await there.records(), sent)

    down.answer = 200
    async with second.running(FEEDS, endpoints=endpoints):
        sent += emit(second, 20)
        await current.has(sent)
        await down.has(sent)
    assert Counter(current.delivered) == Counter(down.delivered) == Counter(sent)


async def test_a_new_name_on_the_same_cluster_goes_on_in_a_topic_that_both_name(sides, receiver):
    source, target = sides("kafka"), sides("renamed")
    topic = f"{source.name}.shared"
    feeds, endpoints = {"notes": {"topic": topic}}, {"hooks": receiver.endpoint()}
    async with source.running(feeds, endpoints=endpoints):
        await receiver.has(sent := source.account.emit(10))

    summary = await move(source, target, feeds, endpoints=endpoints)

    async with target.running(feeds, endpoints=endpoints):
        await receiver.has(sent := sent + source.account.emit(10))
    assert topic not in summary.records
    assert ids(await target.records(topic)) == sent
    assert Counter(receiver.delivered) == Counter(sent)


async def test_events_that_retention_took_from_an_endpoint_are_still_announced(sides, receiver):
    source, target = sides("kafka"), sides("sqlite")
    endpoints = {"hooks": receiver.endpoint()}
    async with source.running(endpoints=endpoints):
        await receiver.has(source.account.emit(1))
    async with source.running():
        await until_published(source, source.account.emit(5))
        Admin(source).expire("events")
        await until_published(source, kept := source.account.emit(5))

    await move(source, target, None, endpoints=endpoints)

    async with target.running(endpoints=endpoints):
        await receiver.has(kept)
        await until(lambda: "bridge.gap" in [arrival.type for arrival in receiver.accepted])


async def test_pauses_and_mirrored_notes_come_along_and_no_text_is_sent_again(sides, receiver):
    source, target = sides("sqlite"), sides("kafka")
    feeds = {"notes": {"mirror_notes": True}}
    endpoints = {
        "text": receiver.endpoint(event_types=["bridge.content.*"]),
        "resting": receiver.endpoint(event_types=["note.trashed"]),
    }
    file = source.write_config(feeds, endpoints=endpoints, admin_token="a-long-admin-token")
    async with source.running(feeds, endpoints=endpoints, admin_token="a-long-admin-token") as old:
        thread = source.account.library.add_thread()
        notes = [source.account.library.add_note(thread, f"text {n}") for n in range(3)]
        await until(lambda: len({each.subject for each in receiver.accepted}) == len(notes))
        paused = await cli("endpoints", "pause", "resting", "-c", file, "--url", old.url)
        assert paused.exit_code == 0, paused.output
    mirrored = await source.latest("notes"), await source.latest("content")
    before = len(receiver.accepted)

    await move(source, target, feeds, endpoints=endpoints)

    assert (await target.latest("notes"), await target.latest("content")) == mirrored
    async with target.running(feeds, endpoints=endpoints) as new:
        await new.in_state("paused_by_operator", endpoint="resting")
        added = source.account.library.add_note(thread, "later")
        await until(lambda: len(receiver.accepted) > before)
    assert [each.subject for each in receiver.accepted[before:]] == [added.id]


async def test_an_open_agent_request_is_followed_on_and_not_made_again(sides, agents):
    source, target = sides("sqlite"), sides("kafka")
    endpoints = {"triage": agents.endpoint(event_types=["note.updated"])}
    async with source.running(endpoints=endpoints):
        source.account.emit()
        await until(lambda: agents.waits)
        await source.published(2)
    [request] = agents.requests.values()

    await move(source, target, None, endpoints=endpoints)

    request.change("settled", "responded", ["Done"])
    async with target.running(endpoints=endpoints):
        records = await target.published(5)
    news = [each for each in records if each.type.startswith("bridge.request.")]
    assert [each.sequence for each in news] == [1, 2, 3, 4]
    assert (news[-1].type, sum(agents.posts.values())) == ("bridge.request.ended", 1)


async def test_a_backlog_across_a_feeds_change_of_topic_keeps_its_order(sides, receiver):
    source, target = sides("sqlite"), sides("kafka")
    moved = {"notes": {"topic": f"{source.name}.a-new-topic"}}
    endpoints, receiver.answer = {"hooks": receiver.endpoint(ordering="feed")}, 503
    async with source.running(endpoints=endpoints):
        await source.published(len(sent := source.account.emit(700)))
    async with source.running(moved, endpoints=endpoints):
        sent += source.account.emit(5)
        await source.published(5, topic="a-new-topic")

    await move(source, target, moved, endpoints=endpoints)

    receiver.answer = 200
    async with target.running(moved, endpoints=endpoints):
        await receiver.has(sent)
    assert receiver.delivered == sent
    [old, *_], [new, *_] = await target.records(), await target.records("a-new-topic")
    assert new.headers["bridge_follows"].startswith(
        f"{target.name}.events:{old.partition}:".encode()
    )


async def test_going_back_deletes_what_the_second_store_deleted_long_ago(sides, monkeypatch):
    first, second = sides("kafka"), sides("sqlite")
    letters = Partition(f"{first.name}.dead-letters", 0)

    async def write(rig, *records):
        async with open_store(rig.config()) as store, store.open_shard(0) as shard:
            await shard.commit({letters: records})

    async with first.running():
        pass
    await write(first, Record(b"kept", b"1"), Record(b"discarded", b"1"))
    await move(first, second, None)
    monkeypatch.setattr("bridge.store.sqlite.retention.TOMBSTONE_SECONDS", -1)
    await write(second, Record(b"discarded", None), Record(b"new", b"1"))

    await move(second, first, None)

    assert (await first.latest("dead-letters")).keys() == {"kept", "new"}


async def test_a_readers_old_cursor_gets_a_resync_cursor_that_skips_nothing(sides):
    source, target = sides("sqlite"), sides("kafka")
    async with source.running(readers=READERS) as old:
        cursor = (await poll(old))[1]["cursor"]
        await source.published(len(unread := source.account.emit(5)))
    await move(source, target, None, readers=READERS)

    async with target.running(readers=READERS) as new:
        status, error = await poll(new, after=cursor)
        assert status == 410
        _, page = await poll(new, after=error["details"]["resync_cursor"], wait=20)
    assert [event["id"] for event in page["events"]] == unread


async def test_one_file_goes_from_its_embedded_store_to_the_kafka_added_to_it(sides):
    source, target = sides("sqlite"), sides("kafka")
    async with source.running():
        await source.published(len(sent := source.account.emit(7)))
    file = target.write_config()
    command = "migrate", "--from", file, "--to", file

    preview = await cli(*command, "--dry-run")
    assert f"records in {source.name}.events: 7" in preview.stdout
    assert not [topic for topic in Admin(target).topics() if topic.startswith(target.name)]

    done = await cli(*command)
    assert done.stdout.startswith("Carried from the embedded store")
    assert f"Copying {source.name}.events: 100%" in done.stderr
    assert ids(await target.records()) == sent
    assert (await cli(*command)).stdout.startswith("Nothing is left to do")
    assert ids(await target.records()) == sent


@pytest.mark.parametrize(("origin", "destination"), [("sqlite", "kafka"), ("kafka", "sqlite")])
async def test_a_migration_that_could_lose_something_is_refused(sides, origin, destination):
    source, target, third = sides(origin), sides(destination), sides("renamed")
    with pytest.raises(Refused, match="holds no feed or endpoint"):
        await move(source, target)
    async with source.running(FEEDS):
        with pytest.raises(Refused, match=r"gateway is (running|using)"):
            await move(source, target)
    with pytest.raises(Refused, match="both mean"):
        await move(source, source)
    async with third.running(FEEDS):
        pass
    with pytest.raises(Refused, match="holds other state, such as that of the feed created"):
        await move(source, third)

    await move(source, target)

    with pytest.raises(Refused, match="migrate from there"):
        await move(source, third)


async def test_an_unfinished_target_stays_closed_and_its_source_can_be_reopened(sides):
    source, target = sides("sqlite"), sides("kafka")
    async with source.running(FEEDS):
        await until_published(source, sent := emit(source, 20))

    def interrupt(*_):
        raise Unavailable("crashed")

    with pytest.raises(Unavailable):
        await migration.migrate(source.config(FEEDS), target.config(FEEDS), interrupt)

    assert "has not finished" in await refusal_to_start(target)
    refused = await cli("migrate", "--reopen", target.write_config(FEEDS))
    assert (refused.exit_code, "stays closed" in refused.stderr) == (1, True)
    assert (await cli("migrate", "--reopen", source.write_config(FEEDS))).exit_code == 0
    async with source.running(FEEDS):
        await until_published(source, sent + emit(source, 20))
    with pytest.raises(Refused, match="a part of another migration"):
        await move(source, target)


async def fill(rig, count):
    """Events of two feeds, written past the gateway to save time."""

    async with rig.running(FEEDS):
        pass
    async with open_store(rig.config()) as store, store.open_shard(0) as shard:
        partitions = (await store.topic(topic := f"{rig.name}.events")).partitions
        for page in range(count // 2_000):
            feed, first = page % 2, page // 2 * 2_000
            names = [b"%d-%034d" % (feed, first + n) for n in range(2_000)]
            events = [Event(n, b"note.updated", n, b'{"id":"%b"}' % n + b" " * 200) for n in names]
            records = to_records(events, b"/feeds/%d" % feed, first + 1)
            await shard.commit({Partition(topic, feed % partitions): records})


async def migrate_process(source, target):
    files = source.write_config(FEEDS, "from.yaml"), target.write_config(FEEDS, "to.yaml")
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "bridge", "migrate", "--from", files[0], "--to", files[1]),
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("origin", "destination"), [("sqlite", "kafka"), ("kafka", "sqlite"), ("kafka", "renamed")]
)
async def test_a_migration_that_is_killed_again_and_again_ends_whole(sides, origin, destination):
    source, target = sides(origin), sides(destination)
    await fill(source, 60_000)
    kills = 0
    while True:
        process = await migrate_process(source, target)
        if not (await process.stderr.readline()).startswith(b"Copying"):
            break
        await asyncio.sleep(0.03 * kills)  # so that each kill falls elsewhere
        with suppress(ProcessLookupError):
            process.send_signal(signal.SIGKILL)
        kills += await process.wait() == -signal.SIGKILL

    assert (await process.wait(), kills >= 3) == (0, True)
    assert_each_feed_is_whole_and_in_order(await target.records(), ids(await source.records()))


@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize(("origin", "destination"), [("sqlite", "kafka"), ("kafka", "sqlite")])
async def test_a_million_events_are_carried_in_flat_memory(sides, origin, destination):
    source, target = sides(origin), sides(destination)
    await fill(source, 1_000_000)
    began, peak, cpu = time.monotonic(), 0, 0
    process = await migrate_process(source, target)
    with suppress(psutil.NoSuchProcess):
        watched = psutil.Process(process.pid)
        while process.returncode is None:
            peak, cpu = max(peak, watched.memory_info().rss), sum(watched.cpu_times()[:2])
            await asyncio.sleep(0.1)

    assert await process.wait() == 0
    print(f"{time.monotonic() - began:.1f} s, {cpu:.1f} CPU-seconds, {peak / 2**20:.0f} MiB")
    assert peak < 150 * 2**20
    async with open_log(target.config()) as log:
        extents = await log.extents(f"{target.name}.events")
        assert sum([len(chunk.entries) async for chunk in scan(log, extents)]) == 1_000_000


async def test_a_file_that_names_no_data_dir_finds_the_store_that_it_was_migrated_to(
    sides, monkeypatch, tmp_path
):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))
    source, target = sides("kafka"), sides("sqlite")
    async with source.running():
        await source.published(len(sent := source.account.emit(3)))
    old, new = source.write_config(file="old.yaml"), tmp_path / "new.yaml"
    new.write_text(yaml.safe_dump({k: v for k, v in target.settings().items() if k != "data_dir"}))

    assert (await cli("migrate", "--from", old, "--to", new)).exit_code == 0

    located = await asyncio.to_thread(locate, Source(new), Source(new).load())
    async with open_log(located.config) as log:
        assert await keys_of(log, Partition(f"{source.name}.events", 0)) == [
            each.encode() for each in sent
        ]
    assert located.notice is None
