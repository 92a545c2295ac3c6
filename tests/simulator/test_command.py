import asyncio
import signal
import sys

import pytest
from click.testing import CliRunner

from bridge.cli.simulate import simulate


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
async def test_the_command_serves_traffic_until_a_signal(http, stop):
    command = [
        "-m",
        "bridge",
        "simulate",
        "--listen",
        "127.0.0.1:0",
        "--rate",
        "200",
        "--page-size",
        "1",
        "--notes",
        "150",
    ]
    process = await asyncio.create_subprocess_exec(
        sys.executable, *command, stdout=asyncio.subprocess.PIPE
    )
    try:
        api_url = (await process.stdout.readline()).split()[-1].decode()
        http.headers.update({"Authorization": "Bearer tp_simulated", "Operation-Id": "op"})
        body = {"kind": "pull", "event_types": ["note.updated"]}
        made = await (await http.post(f"{api_url}/subscriptions", json=body)).json()
        feed = f"{api_url}/subscriptions/{made['subscription']['id']}/events"
        cursor = (await (await http.get(feed)).json())["cursor"]
        page = await (await http.get(feed, params={"after": cursor, "wait": 25})).json()
        assert [event["type"] for event in page["events"]] == ["note.updated"]
        data = page["events"][0]["data"]
        note = await (await http.get(f"{api_url}/notes/{data['note']['id']}")).json()
        assert "Edited in change" in note["markdown"]
        threads = (await (await http.get(f"{api_url}/threads")).json())["items"]
        assert len(threads) == 2
        assert data["thread"]["id"] in [thread["id"] for thread in threads]
    finally:
        process.send_signal(stop)
        printed, _ = await process.communicate()
    assert process.returncode == 0
    assert f"THREADPAGE_TOKEN=tp_simulated threadpage-bridge run --api-url {api_url}" in str(
        printed
    )


async def test_a_port_in_use_is_explained(sim):
    command = f"-m bridge simulate --listen 127.0.0.1:{sim.port}".split()
    process = await asyncio.create_subprocess_exec(
        sys.executable, *command, stderr=asyncio.subprocess.PIPE
    )
    _, printed = await process.communicate()
    assert process.returncode == 1
    assert b"Choose another address with --listen" in printed


@pytest.mark.parametrize(
    "option", [["--listen", "nowhere"], ["--rate", "nan"], ["--repeats", "2"], ["--token", ""]]
)
def test_a_bad_option_is_named(option):
    result = CliRunner().invoke(simulate, option)
    assert result.exit_code == 2
    assert option[0] in result.output
