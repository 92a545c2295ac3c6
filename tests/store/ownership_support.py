"""A host that runs nothing, and notes what it is told."""

import asyncio
from contextlib import asynccontextmanager


class FakeHost:
    def __init__(self, busy=()):
        self.tasks_on = set(busy)
        self.owned = set()
        self.running = set()
        self.stopped = set()  # every shard that it ever had to give up
        self.abandoned = 0
        self.dropped = set()  # with no last commit
        self.may_release = asyncio.Event()
        self.may_release.set()

    def busy(self):
        return self.tasks_on

    def own(self, shards):
        self.stopped |= self.owned - shards
        self.owned = set(shards)
        self.running |= shards

    async def released(self):
        await self.may_release.wait()
        self.running = set(self.owned)

    def abandon(self):
        self.dropped |= self.owned
        self.own(set())
        self.running = set()
        self.abandoned += 1


@asynccontextmanager
async def running(ownership, host):
    async with asyncio.TaskGroup() as tasks:
        task = tasks.create_task(ownership.run(host), name="ownership")
        await asyncio.sleep(0)  # let it begin
        yield
        task.cancel()
