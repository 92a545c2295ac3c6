import asyncio
import json
import os
import pty
import signal
import sys

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from tests.harness import free_port, ids, until
from tests.kafka_admin import Admin


def laptop(rig):
    rig.name = "threadpage"
    return "--api-url", rig.sim.api_url, "--data-dir", str(rig.folder / "data")


async def get(url):
    try:
        async with aiohttp.request("GET", url) as response:
            return response.status, await response.text()
    except aiohttp.ClientConnectionError:
        return None


async def test_a_token_is_enough_and_sigterm_ends_the_waiting_poll(rig):
    async with rig.process(*laptop(rig), env={"THREADPAGE_TOKEN": rig.token.secret}) as gateway:
        await until(lambda: rig.token.subscriptions and rig.subscription.waiting)
        sent = rig.account.emit()
        assert ids(await rig.published(1)) == sent
        await until(lambda: rig.subscription.waiting)
        assert await get(f"{gateway.url}/healthz") == (200, "ok\n")
        assert await get(f"{gateway.url}/readyz") == (200, "ok\n")
        _, metrics = await get(f"{gateway.url}/metrics")
        assert await gateway.end() == 0
    poll = rig.sim.calls.to("events")[-1]
    assert (poll.query["wait"], poll.status) == ("25", 0)  # hung up on, not answered
    assert poll.user_agent.startswith("threadpage-bridge/")
    assert [json.loads(line)["event"] for line in gateway.log.splitlines()][-1] == "stopped"
    assert rig.token.secret not in gateway.log + metrics

    families = text_string_to_metric_families(metrics)
    values = {sample.name: sample.value for family in families for sample in family.samples}
    assert values["bridge_feed_state"] == values["bridge_events_published_total"] == 1
    assert values["bridge_events_repeated_total"] == values["bridge_feed_gaps_total"] == 0
    assert values["bridge_threadpage_calls_total"] == 4
    assert values["bridge_threadpage_limit_wait_seconds_total"] > 0
    assert values["bridge_commit_duration_seconds_count"] > 0
    assert 0 < values["bridge_feed_last_poll_age_seconds"] < 100
    assert 604_700 < values["bridge_feed_cursor_expiry_seconds"] < 604_800


async def test_sigterm_in_a_backlog_settles_every_page_that_was_fetched(each_rig):
    rig = each_rig
    async with rig.running():
        pass
    sent, before = rig.account.emit(60_000), len(rig.sim.calls)
    async with rig.process("-c", rig.write_config()) as gateway:
        await until(lambda: len(rig.sim.calls) > before + 10)
        assert await gateway.end() == 0
    published = ids(await rig.records())
    assert published == sent[: len(published)]
    assert len(published) >= 100 * (len(rig.sim.calls) - before - 2)  # one is read ahead


async def test_on_a_terminal_it_says_what_it_is_doing(rig):
    screen, terminal = pty.openpty()
    os.set_blocking(screen, False)
    child = await asyncio.create_subprocess_exec(
        *(
            sys.executable,
            "-m",
            "bridge",
            "run",
            *laptop(rig),
            "--listen",
            f"127.0.0.1:{free_port()}",
        ),
        stderr=terminal,
        env=os.environ | {"THREADPAGE_TOKEN": rig.token.secret},
    )
    try:
        await until(lambda: rig.token.subscriptions and rig.subscription.waiting)
        shown = os.read(screen, 65_536).decode()
    finally:
        child.send_signal(signal.SIGINT)
    assert await child.wait() == 0
    assert "Publishing feed default to the embedded store" in shown
    assert "announces an edit 30 s after it" in shown
    assert "feed running" in shown


async def test_without_kafka_it_is_alive_but_not_ready_and_stops_cleanly(rig):
    path = rig.write_config(kafka={"bootstrap_servers": f"127.0.0.1:{free_port()}"})
    async with rig.process("-c", path) as gateway:
        await until(lambda: "waiting for the store" in gateway.log)
        assert (await get(f"{gateway.url}/healthz"))[0] == 200
        assert (await get(f"{gateway.url}/readyz"))[0] == 503
        assert await gateway.end() == 0


async def test_a_state_topic_without_compaction_is_refused(kafka_rig):
    await Admin(kafka_rig).create("state")
    async with kafka_rig.process("-c", kafka_rig.write_config()) as gateway:
        assert await gateway.process.wait() == 1
    assert "cleanup.policy" in gateway.log
    assert "Traceback" not in gateway.log


async def test_a_second_gateway_on_the_embedded_store_is_refused_and_never_polls(rig):
    async with rig.running():
        await until(lambda: rig.subscription.waiting)
        calls = len(rig.sim.calls)
        async with rig.process("-c", rig.write_config()) as second:
            assert await second.process.wait() == 1
        assert len(rig.sim.calls) == calls


async def test_a_bad_configuration_exits_with_2(rig):
    async with rig.process("-c", rig.write_config(lisen="x")) as gateway:
        assert await gateway.process.wait() == 2
    assert "listen" in gateway.log
