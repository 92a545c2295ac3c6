"""An operator at a gateway's admin API and command line."""

import asyncio
import json
import os
import shlex
import sys
from typing import NamedTuple

import aiohttp

from tests.harness import until

TOKEN = "an-admin-token-for-tests"


class Ran(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


async def cli(*arguments, **env):
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "bridge", *map(str, arguments)),
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        env=os.environ | env,
    )
    out, err = await child.communicate()
    return Ran(child.returncode, out.decode(), err.decode())


class Operator:
    """Calling it runs the command line. `asked` is a gateway in this process, or in its own."""

    def __init__(self, asked, token=TOKEN):
        self.asked = asked
        self.token = token

    async def __call__(self, *arguments):
        return await cli(*arguments, "--url", self.asked.url, BRIDGE_ADMIN_TOKEN=self.token)

    async def does(self, *arguments):
        ran = await self(*arguments)
        assert ran.code == 0, ran
        return ran

    async def pastes(self, advice, containing):
        """Runs the command in a message that has these words."""
        (line,) = [each for each in advice.split("`")[1::2] if containing in each]
        return await self.does(*shlex.split(line)[1:])

    async def ask(self, method, path, **request):
        url, headers = f"{self.asked.url}/admin/v1{path}", {"Authorization": f"Bearer {self.token}"}
        async with aiohttp.request(method, url, headers=headers, **request) as response:
            return response.status, await response.json()

    async def get(self, path, **query):
        status, answer = await self.ask("GET", path, params=query)
        assert status == 200, answer
        return answer

    async def post(self, path, **body):
        """The receipt of a command that has ended."""
        status, receipt = await self.ask("POST", path, json=body)
        while status == 202:
            status, later = await self.ask("GET", f"/commands/{receipt['id']}")
            receipt |= later
        assert status == 200, receipt
        return receipt

    async def task(self, name, that=lambda task: True):
        """A task in the status, once it is there and as described."""

        async def found():
            tasks = (await self.get("/status", name=name))["tasks"]
            return next(filter(that, tasks), None)

        return await until(found)

    async def in_state(self, name, state):
        return await self.task(name, lambda task: task["condition"]["state"] == state)

    async def sees(self, name, state):
        await self.in_state(name, state)
        return await self("status")
