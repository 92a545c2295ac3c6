"""What only a person at a terminal gets: the console's link, questions and progress."""

import os
import re

import pytest
from aiohttp import ClientSession

from tests.cli.test_tail import python
from tests.harness import until
from tests.operating import TOKEN


async def test_the_console_link_carries_a_token_that_works(rig, terminal):
    arguments = "run", "-c", rig.write_config(), "--listen", "127.0.0.1:0"
    async with python("-m", "bridge", *arguments, stderr=terminal.device):
        await until(lambda: "feed running" in terminal.text())
        url, token = re.search(r"Console: (\S+)/#token=(\S+)", terminal.text()).groups()
        async with ClientSession(url) as session:
            for shown, status in (token, 200), (token[::-1], 401):
                headers = {"Authorization": f"Bearer {shown}"}
                async with session.get("/admin/v1/status", headers=headers) as answer:
                    assert answer.status == status
    assert terminal.text().count(token) == 1


@pytest.mark.parametrize(("answer", "code", "left"), [("", 1, 3), ("y", 0, 0)])
async def test_discarding_all_asks_first_and_shows_progress(
    rig, receiver, terminal, answer, code, left
):
    receiver.answer, hook = 400, receiver.endpoint(retry_schedule=[0.01])
    async with rig.running(admin_token=TOKEN, endpoints={"hook": hook}) as gateway:
        rig.account.emit(3)
        await gateway.reads(3, "endpoint_dead_letters", endpoint="hook")
        arguments = "dead-letters", "discard", "--endpoint", "hook", "--all", "--url", gateway.url
        env = os.environ | {"BRIDGE_ADMIN_TOKEN": TOKEN, "TERM": "xterm"}
        seat = {"stdin": terminal.device, "stderr": terminal.device, "env": env}
        async with python("-m", "bridge", *map(str, arguments), **seat) as command:
            await until(lambda: "Delete 3 dead letters for good?" in terminal.text())
            terminal.type(answer)
            assert await command.wait() == code
    assert len(await rig.latest("dead-letters")) == left
    assert bool(re.search(r"Discard .*\d/3", terminal.text())) == (answer == "y")
