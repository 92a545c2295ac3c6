import asyncio

import pytest
import trustme
import yaml
from structlog.testing import capture_logs

from bridge.cli.start import Start
from bridge.config import Source, load_file
from bridge.config.accounts_dir import AccountsDir
from tests.harness import ids, until


@pytest.fixture
async def reloading(monkeypatch):
    """Makes a running gateway follow a file."""
    monkeypatch.setattr("bridge.runtime.reload.POLL_SECONDS", 0.02)
    tasks = []

    def start(running, path):
        config = running.gateway.config
        start = Start(Source(path), config, AccountsDir(config))
        tasks.append(asyncio.create_task(start.follow(running.gateway)))

    yield start
    for task in tasks:
        task.cancel()


def mount(folder, version, files):
    """As the kubelet does it: a new folder, then one symlink swapped."""
    (folder / version).mkdir(parents=True)
    for name, text in files.items():
        (folder / version / name).write_text(text)
        if not (folder / name).is_symlink():
            (folder / name).symlink_to(f"..data/{name}")
    (folder / "..swap").symlink_to(version)
    (folder / "..swap").replace(folder / "..data")


async def test_a_process_follows_a_config_map_and_a_secret_through_symlink_swaps(rig, receiver):
    volume, settings = rig.folder / "volume", rig.settings()
    settings["accounts"]["acme"]["token_file"] = "token"
    del settings["accounts"]["acme"]["token"]
    mount(volume, "..1", {"bridge.yaml": yaml.safe_dump(settings), "token": "tp_wrong\n"})
    async with rig.process("-c", volume / "bridge.yaml") as gateway:
        await until(lambda: "token_invalid" in gateway.log)
        settings["endpoints"] = {"hook": receiver.endpoint()}
        files = {"bridge.yaml": yaml.safe_dump(settings), "token": f"{rig.token.secret}\n"}
        mount(volume, "..2", files)
        await until(lambda: rig.token.subscriptions and rig.subscription.waiting)
        await receiver.has(rig.account.emit())
    assert gateway.log.count("configuration reloaded") == 1


async def test_only_the_affected_tasks_restart(each_rig, reloading, receiver):
    rig, feeds = each_rig, {"notes": {}, "edited": {}, "removed": {}}
    path = rig.write_config(feeds)
    async with rig.running(feeds) as gateway:
        reloading(gateway, path)
        await until(lambda: all(each.waiting for each in rig.token.subscriptions))
        polls = [call for call in rig.sim.calls if call.status is None]
        feeds = {"notes": {}, "edited": {"repeat_window": {"ids": 5}}, "added": {}}
        feeds["added"] = {"subscription_id": rig.account.add_token("tp_2").subscribe().id}
        feeds["added"]["token"] = "tp_2"
        rig.write_config(feeds, endpoints={"hook": receiver.endpoint()})
        await gateway.in_state("running", feed="added")
        await gateway.in_state("running", feed="edited")
        await until(lambda: sum(poll.status is None for poll in polls) == 1)
        assert gateway.metric("feed_state", feed="removed", state="running") is None
        rig.account.emit()
        await until(lambda: len(receiver.accepted) == 3)
    assert sorted(poll.status for poll in polls) == [0, 0, 200]


async def test_a_rotated_secret_file_alone_takes_effect(rig, reloading):
    settings, secret = rig.settings(), rig.folder / "token"
    settings["accounts"]["acme"]["token_file"] = str(secret)
    secret.write_text(settings["accounts"]["acme"].pop("token"))
    (path := rig.folder / "bridge.yaml").write_text(yaml.safe_dump(settings))
    async with rig.running() as gateway:
        reloading(gateway, path)
        await gateway.reads(1, "config_reloads_total")  # the port differs
        secret.write_text("tp_revoked")
        await gateway.in_state("token_invalid")
        secret.write_text(rig.token.secret)
        await gateway.in_state("running")


async def test_an_invalid_file_is_refused_while_the_old_one_stays_in_force(rig, reloading):
    path = rig.write_config()
    with capture_logs() as logs:
        async with rig.running() as gateway:
            reloading(gateway, path)
            rig.write_config(acounts={})
            await gateway.reads(1, "config_refused")
            sent = rig.account.emit()
            assert ids(await rig.published(1)) == sent
            rig.write_config()
            await gateway.reads(0, "config_refused")
    [refusal] = [line for line in logs if "configuration refused" in line["event"]]
    assert "did you mean accounts?" in refusal["error"]


async def test_a_file_that_loses_its_kafka_section_is_refused(kafka_rig, reloading):
    settings = kafka_rig.settings()
    del settings["kafka"]
    (path := kafka_rig.folder / "bridge.yaml").write_text(yaml.safe_dump(settings))
    async with kafka_rig.running() as gateway:
        reloading(gateway, path)
        await gateway.reads(1, "config_refused")
        assert gateway.gateway.config.kafka


async def test_new_kafka_settings_reconnect_and_wrong_ones_are_waited_out(kafka_rig, reloading):
    rig = kafka_rig
    path, good = rig.write_config(), rig.settings()["kafka"]
    async with rig.running() as gateway:
        reloading(gateway, path)
        rig.write_config(kafka=good | {"tls": True})
        await gateway.reads(0, "store_up")
        sent = rig.account.emit(3)
        rig.write_config(kafka=good | {"partitions": 3})
        assert ids(await rig.published(3)) == sent


def test_a_renewed_certificate_is_a_changed_configuration(rig):
    path = rig.write_config(
        kafka={"bootstrap_servers": "localhost:1", "tls": {"ca_file": "ca.pem"}}
    )
    loaded = []
    for authority in [trustme.CA()] * 2 + [trustme.CA()]:
        authority.cert_pem.write_to_path(rig.folder / "ca.pem")
        loaded.append(load_file(path))
    assert loaded[0] == loaded[1] != loaded[2]
