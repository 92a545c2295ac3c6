"""Finds endpoints that have left the configuration with something still stored for them.

No shard runs them, so no owner reports them. Each replica reads the state topic once at its start,
and after that only the shard of an endpoint that leaves, moves or is forgotten.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import structlog

from bridge.commands import Home, TaskId
from bridge.concurrency import within
from bridge.delivery import backlog_of, with_watermark
from bridge.delivery.state import decode
from bridge.outlets.mirror import holds_notes
from bridge.runtime.state import States, read_shard, read_states
from bridge.runtime.task_set import ReplicaServices
from bridge.store.seam import Partition, StoreError
from bridge.task import CLAIMS

# An endpoint's last checkpoint may come a little after it has left this replica's configuration.
LOOK_AFTER_SECONDS = (0.0, 2.0, 20.0)
RETRY_SECONDS = 5.0

_HOLDER = "removed endpoints"  # for which the embedded store's retention spares events

log = structlog.get_logger()


class Remains(NamedTuple):
    shard: int
    backlog: int
    holds_notes: bool
    positions: Mapping[Partition, int]  # from which it needs the log


class Departures:
    def __init__(
        self, has_left: Callable[[TaskId], bool], on_found: Callable[[TaskId, Remains], None]
    ) -> None:
        self.remains: dict[TaskId, Remains] = {}
        self.up_to_date = asyncio.Event()
        self._has_left = has_left
        self._on_found = on_found
        self._due: dict[Home, list[float]] = {}
        self._wake = asyncio.Event()

    def look_at(self, homes: Iterable[Home]) -> None:
        now = time.monotonic()
        for home in homes:
            if home.task.kind == "endpoint":
                self._due[home] = [now + delay for delay in LOOK_AFTER_SECONDS]
                self.up_to_date.clear()
                self._wake.set()

    def note_return(self, task: TaskId) -> None:
        if self.remains.pop(task, None):
            self._wake.set()

    def look_again(self) -> None:
        self.look_at([Home(task, each.shard) for task, each in self.remains.items()])

    async def run(self, services: ReplicaServices) -> None:
        has_read_all = False
        services.store.keep(_HOLDER, None)
        while True:
            self._wake.clear()
            try:
                if not has_read_all:
                    await self._find_all(services)
                    has_read_all = True
                await self._look_at_due(services)
            except StoreError as error:
                log.warning("cannot look for removed endpoints", error=str(error))
                await asyncio.sleep(RETRY_SECONDS)
                continue
            if not self._wake.is_set():
                services.store.keep(_HOLDER, self._needed())
                self.up_to_date.set()
            now = time.monotonic()
            next_look = min((times[0] for times in self._due.values()), default=now + 3_600)
            await within(next_look - now, self._wake.wait())

    def _needed(self) -> dict[Partition, int]:
        needed: dict[Partition, int] = {}
        for remains in self.remains.values():
            for partition, offset in remains.positions.items():
                needed[partition] = min(offset, needed.get(partition, offset))
        return needed

    async def _find_all(self, services: ReplicaServices) -> None:
        extents = await services.store.log.extents(services.topics.state)
        for shard, states in (await read_states(services.store.log, extents, [CLAIMS])).items():
            for task in states:
                if task.kind == "endpoint" and self._has_left(task):
                    self._due.setdefault(Home(task, shard), [0.0])

    async def _look_at_due(self, services: ReplicaServices) -> None:
        now, by_shard = time.monotonic(), defaultdict(list)
        for home, times in self._due.items():
            if times[0] <= now:
                by_shard[home.shard].append(home)
        for shard, homes in by_shard.items():
            if left := [home.task for home in homes if self._has_left(home.task)]:
                partition = Partition(services.topics.state, shard)
                states = await read_shard(services.store.log, partition)
                for task in left:
                    self._note(task, _remains(states, Home(task, shard)))
            for home in homes:
                self._due[home] = [each for each in self._due[home] if each > now]
                if not self._due[home]:
                    del self._due[home]

    def _note(self, task: TaskId, remains: Remains) -> None:
        if not (remains.backlog or remains.holds_notes):
            if task in self.remains and self.remains[task].shard == remains.shard:
                del self.remains[task]
        elif self._has_left(task):
            if task not in self.remains:
                self._on_found(task, remains)
            self.remains[task] = remains


def _remains(states: States, home: Home) -> Remains:
    state = with_watermark(states, home.task)
    backlog = backlog_of(state)
    positions = decode(state).positions if backlog else []
    needed = {each.partition: each.first_needed for each in positions}
    return Remains(home.shard, backlog, holds_notes(state), needed)
