"""Projects that name no store, and what the start says before a feed could skip events."""

import asyncio
import os
import re
import subprocess
import sys

import pytest
import yaml
from standardwebhooks import Webhook

from bridge.cli.default_store import load_store
from bridge.config import ConfigError, Source
from bridge.store import open_log
from bridge.store.scan import scan
from dev.kafka import Cluster
from tests.cli.test_forward import hooks  # noqa: F401 (a fixture)
from tests.cli.test_run import get
from tests.harness import free_port, ids, until


@pytest.fixture(autouse=True)
def data_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "share"))
    monkeypatch.delenv("THREADPAGE_TOKEN", raising=False)
    return tmp_path / "share" / "threadpage-bridge"


def write(rig, file, token=None, **settings):
    settings = rig.settings(accounts={"acme": rig.account_settings(token=token)}, **settings)
    del settings["data_dir"]
    (path := rig.folder / file).write_text(yaml.safe_dump(settings))
    return path


async def polling(token):
    await until(lambda: token.subscriptions and token.subscriptions[-1].waiting)


async def command(*arguments):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "bridge", *map(str, arguments)),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    output, _ = await process.communicate()
    return process.returncode, output.decode()


async def tail(path=None):
    """The events in the store that `tail` would find."""
    config = await asyncio.to_thread(load_store, Source(path))
    async with open_log(config) as log:
        chunks = scan(log, await log.extents(config.own_topics.events))
        return [entry.key.decode() async for chunk in chunks for entry in chunk.entries]


async def test_two_tokens_share_no_event_cursor_or_secret(rig, hooks, data_folder):  # noqa: F811
    first, second = rig.token, rig.sim.add_account().add_token()

    async def run(token, events):
        flags, env = ("--api-url", rig.sim.api_url, *hooks.flag), {"THREADPAGE_TOKEN": token.secret}
        hooks.requests.clear()
        async with rig.process(*flags, env=env) as gateway:
            await polling(token)
            sent = token.account.emit()
            await until(lambda: gateway.log.count("webhook delivered") == events)
            assert await gateway.end() == 0
        [secret] = [s for s in data_folder.rglob("webhook-secret") if str(s) in gateway.log]
        signed = [Webhook(secret.read_text().strip()).verify(*each) for each in hooks.requests]
        assert signed[-1]["id"] == sent[0]
        return secret.read_text(), [event["id"] for event in signed], gateway.log

    secret, _, _ = await run(first, 1)
    meanwhile = first.account.emit()
    other_secret, _, log = await run(second, 1)
    assert "If it replaces another token" in log
    assert "forget" not in log
    same_secret, received, _ = await run(first, 2)
    assert received[:1] == meanwhile
    assert secret == same_secret != other_secret
    with pytest.raises(ConfigError, match=r"choose one:(\n  --data-dir .*){2}"):
        await tail()


async def test_two_files_run_at_once_and_one_that_moves_keeps_its_place(rig):
    other = rig.sim.add_account().add_token()
    ours, theirs = write(rig, "ours.yaml"), write(rig, "theirs.yaml", other)
    async with rig.process("-c", ours), rig.process("-c", theirs, port=free_port()):
        await asyncio.gather(polling(rig.token), polling(other))
        sent = other.account.emit()
        assert await until(lambda: tail(theirs)) == sent
    meanwhile = rig.account.emit(3)
    _, output = await command("check", "-c", write(rig, "copy.yaml"))
    assert f"belongs to {ours}. This project has a store of its own, and starts from now" in output
    moved = ours.rename(rig.folder / "moved.yaml")
    async with rig.process("-c", moved):
        await polling(rig.token)
        assert await until(lambda: tail(moved)) == meanwhile
    assert await tail(write(rig, "ours.yaml", rig.sim.add_account().add_token())) == []


async def test_a_store_from_before_projects_goes_to_the_project_with_its_token(rig, data_folder):
    async with rig.running(data_dir=data_folder):
        pass
    meanwhile = rig.account.emit(2)
    stranger = write(rig, "stranger.yaml", rig.sim.add_account().add_token())
    assert "will be created in" in (await command("check", "-c", stranger))[1]
    async with rig.process("-c", write(rig, "ours.yaml")):
        await polling(rig.token)
        assert await until(lambda: tail(rig.folder / "ours.yaml")) == meanwhile
    assert [path.parent for path in data_folder.rglob("*.sqlite3")] == [data_folder]


async def test_adding_kafka_does_not_skip_events_unless_asked_to(kafka_rig):
    rig = kafka_rig
    async with rig.running(kafka=None):
        pass
    rig.account.emit(7)
    path = rig.write_config()
    async with rig.process("-c", path) as gateway:
        assert await asyncio.wait_for(gateway.process.wait(), 40) == 2
    assert f"`threadpage-bridge migrate --from {path} --to {path}`" in gateway.log
    code, output = await command("check", "-c", path)
    assert (code, "--start-from-now" in output, len(rig.token.subscriptions)) == (1, True, 1)
    async with rig.process("-c", path, "--start-from-now") as gateway:
        await until(lambda: len(rig.token.subscriptions) == 2 and rig.subscription.waiting)
        assert await gateway.end() == 0
    sent = rig.account.emit()
    async with rig.process("-c", path):
        assert ids(await rig.published(1)) == sent


async def test_the_advised_migration_carries_a_default_store_to_kafka(kafka_rig):
    rig, path = kafka_rig, write(kafka_rig, "bridge.yaml")
    with_kafka = path.read_text()
    path.write_text(
        yaml.safe_dump({k: v for k, v in yaml.safe_load(with_kafka).items() if k != "kafka"})
    )
    async with rig.process("-c", path) as gateway:
        await polling(rig.token)
        assert await gateway.end() == 0
    meanwhile = rig.account.emit(7)
    path.write_text(with_kafka)
    _, output = await command("check", "-c", path)
    code, output = await command(
        *re.search(r"`threadpage-bridge (migrate .*?)`", output)[1].split()
    )
    assert code == 0, output
    async with rig.process("-c", path):
        assert ids(await rig.published(7)) == meanwhile


async def test_tail_needs_no_token_to_find_the_only_store(rig):
    async with rig.process(
        "--api-url", rig.sim.api_url, env={"THREADPAGE_TOKEN": rig.token.secret}
    ):
        await polling(rig.token)
        sent = rig.account.emit()
        assert await until(tail) == sent


@pytest.mark.long
async def test_without_a_file_kafka_may_follow_and_a_forward_keeps_its_backlog(rig, hooks):  # noqa: F811
    """On a broker of its own, since flags cannot give the topics another name."""
    flags, env = ("--api-url", rig.sim.api_url), {"THREADPAGE_TOKEN": rig.token.secret}
    async with rig.process(*flags, *hooks.flag, env=env):
        await polling(rig.token)
    with Cluster() as cluster:
        flags += ("--kafka", cluster.bootstrap)
        async with rig.process(*flags, "--forward-to", free_port(), env=env) as gateway:
            await until(lambda: len(rig.token.subscriptions) == 2 and rig.subscription.waiting, 90)
            sent = rig.account.emit(3)
            await until(lambda: '"event": "webhook ' in gateway.log)
            assert await gateway.end() == 0
        assert "starting from now on Kafka" in gateway.log
        async with rig.process(*flags, *hooks.flag, env=env):
            await until(lambda: {headers["webhook-id"] for _, headers in hooks.requests} == {*sent})


async def test_when_no_forward_plainly_follows_another_the_printed_command_moves_it(rig, hooks):  # noqa: F811
    flags, env = ("--api-url", rig.sim.api_url), {"THREADPAGE_TOKEN": rig.token.secret}
    wrong = [each for _ in range(2) for each in ("--forward-to", free_port())]
    async with rig.process(*flags, *wrong, env=env) as gateway:
        await polling(rig.token)
        sent = rig.account.emit(3)
        await until(lambda: '"event": "webhook ' in gateway.log)
        assert await gateway.end() == 0
    async with rig.process(*flags, *hooks.flag, env=env) as gateway:
        advice = await until(
            lambda: re.search(r"`threadpage-bridge (endpoints move .*?)`", gateway.log)
        )
        assert not hooks.requests
        code, output = await command(*advice[1].split(), "--url", gateway.url)
        assert code == 0, output
        await until(lambda: {headers["webhook-id"] for _, headers in hooks.requests} == {*sent})


@pytest.mark.parametrize("reader", ["leaves", "stops reading"])
async def test_it_runs_on_when_its_log_cannot_be_written(rig, hooks, reader):  # noqa: F811
    reading, writing = os.pipe()
    listen = f"127.0.0.1:{rig.port}"
    flags = "run", "--api-url", rig.sim.api_url, "--listen", listen, *hooks.flag
    env = os.environ | {"THREADPAGE_TOKEN": rig.token.secret}
    child = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "bridge", *flags, stderr=writing, env=env
    )
    os.close(writing)
    with os.fdopen(reading) as pipe:
        try:
            await polling(rig.token)
            if reader == "leaves":
                pipe.close()
            rig.account.emit(700)  # their lines are more than a pipe holds
            await until(lambda: len(hooks.requests) >= 700)
            assert await get(f"http://{listen}/healthz") == (200, "ok\n")
            child.terminate()
            assert await asyncio.wait_for(child.wait(), 40) == 0
        finally:
            if child.returncode is None:
                child.kill()
                await child.wait()
