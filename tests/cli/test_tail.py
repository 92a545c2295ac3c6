"""`tail` as a process, reading what a store in this process commits."""

import asyncio
import os
import signal
import sys
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager, suppress

import orjson
import pytest

from bridge.config.source import load_file
from bridge.events import Event, Record, source_of, to_records
from bridge.store import open_store
from bridge.store.seam import Partition

on_both_stores = pytest.mark.parametrize("file", ["sqlite", "kafka"], indirect=True)


@asynccontextmanager
async def python(*arguments, **options):
    process = await asyncio.create_subprocess_exec(
        sys.executable, *arguments, **{"stdout": PIPE, "stderr": PIPE} | options
    )
    try:
        async with asyncio.timeout(90):
            yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.communicate()


def tail(file, *options):
    return python("-m", "bridge", "tail", "-c", file, *options)


async def printed(file, *options):
    async with tail(file, "--from-start", "--no-follow", *options) as process:
        output, errors = await process.communicate()
    assert (process.returncode, errors) == (0, b"")
    return output.splitlines()


@pytest.fixture
def file(request, tmp_path, name):
    """Its token is a variable that is not set, for `tail` must not need one."""
    feeds = {"notes": {}, "threads": {}, "apart": {"topic": f"{name}.apart"}}
    settings = {"name": name, "accounts": {"a": {"token": "${NO_SUCH_TOKEN}", "feeds": feeds}}}
    if getattr(request, "param", "sqlite") == "kafka":
        settings["kafka"] = {"bootstrap_servers": request.getfixturevalue("kafka").bootstrap}
    else:
        settings["data_dir"] = str(tmp_path / "data")
    path = tmp_path / "bridge.yaml"
    path.write_bytes(orjson.dumps(settings))
    return path


@asynccontextmanager
async def publishing(file):
    config = load_file(file, secrets=False)
    async with open_store(config) as store:
        await store.prepare()
        async with store.open_shard(0) as shard:

            async def publish(feed, *bodies, foreign=()):
                topic = config.feeds[feed].topic
                await store.topic(topic)
                events = [Event(b"id", b"type", None, body) for body in bodies]
                records = to_records(events, source_of(feed), 1)
                await shard.commit({Partition(topic, 0): [*foreign, *records]})

            yield publish


@on_both_stores
async def test_each_event_is_one_line_with_its_numbers_and_text_unchanged(file):
    body = '{\r\n "n": 1.10, "big": 123456789012345678901234567890,\n "s": "é\\n\\u00e9"\n}'
    async with publishing(file) as publish:
        await publish("notes", body.encode(), b"{}", foreign=[Record(b"k", b"not\nJSON")])

    assert await printed(file) == [
        '{ "n": 1.10, "big": 123456789012345678901234567890, "s": "é\\n\\u00e9"}'.encode(),
        b"{}",
    ]


async def test_all_feeds_are_printed_unless_some_are_named(file):
    async with publishing(file) as publish:
        await publish("notes", b"1")
        await publish("threads", b"2")
        await publish("apart", b"3")

    assert sorted(await printed(file)) == [b"1", b"2", b"3"]
    assert sorted(await printed(file, "--feed", "threads", "--feed", "apart")) == [b"2", b"3"]


async def test_a_feed_that_is_not_configured_draws_a_hint(file):
    async with tail(file, "--feed", "note", "--no-follow") as process:
        output, errors = await process.communicate()
    assert (process.returncode, output) == (0, b"")
    assert b"Did you mean notes?" in errors


@on_both_stores
async def test_following_waits_for_a_topic_that_does_not_exist_yet(file):
    async with tail(file, "--from-start") as process:
        assert await printed(file) == []  # which also gives the follower time to find nothing
        async with publishing(file) as publish:
            await publish("notes", b"1")

        assert await process.stdout.readline() == b"1\n"


async def test_by_default_only_new_events_are_printed_until_ctrl_c(file):
    async with publishing(file) as publish:
        await publish("notes", b'"old"')
        async with tail(file) as process, asyncio.TaskGroup() as tasks:
            line = tasks.create_task(process.stdout.readline(), name="first line")
            while not line.done():
                await publish("notes", b'"new"')
                await asyncio.wait([line], timeout=0.1)
            process.send_signal(signal.SIGINT)
            _, errors = await process.communicate()

    assert line.result() == b'"new"\n'
    assert (process.returncode, errors) == (0, b"")


@pytest.mark.parametrize("ending", ["the pipe closes", "SIGTERM while the pipe is full"])
async def test_it_ends_quietly_when_nobody_reads_on(file, ending):
    async with publishing(file) as publish:
        await publish("notes", *[b'"%s"' % (b"x" * 1000)] * 3000)
    reading, writing = os.pipe()
    command = ("-m", "bridge", "tail", "-c", file, "--from-start")
    async with python(*command, stdout=writing) as process:
        os.close(writing)
        with os.fdopen(reading, "rb") as pipe:
            assert await asyncio.to_thread(pipe.readline)
            if ending == "the pipe closes":
                pipe.close()
            else:
                process.terminate()
            _, errors = await process.communicate()

    assert (process.returncode, errors) == (0, b"")
