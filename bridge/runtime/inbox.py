"""The commands topic as every replica sees it: what waits for which shard, and how each ended."""

import asyncio
import time
from collections.abc import Callable, Set

from bridge.commands import Command, Outcome, Result, from_value, to_record
from bridge.concurrency import within
from bridge.store.seam import Chunk, Partition, Store

RESULT_SECONDS = 3_600.0  # for which a result can be asked for


class Inbox:
    def __init__(self, store: Store, topic: str) -> None:
        self.partition = Partition(topic, 0)
        self.on_change: Callable[[], None] = lambda: None
        self.on_result: Callable[[Command], None] = lambda command: None  # given its last step
        self._store = store
        self._waiting: dict[str, Command] = {}
        self._tries: dict[str, int] = {}
        self._results: dict[str, tuple[float, Outcome]] = {}
        self._changed = asyncio.Event()

    def note(self, chunk: Chunk) -> None:
        for entry in chunk.entries:
            item = from_value(entry.value)
            if isinstance(item, Result):
                if command := self._waiting.pop(item.id, None):
                    self.on_result(command)
                self._results[item.id] = entry.time, item.outcome
            elif isinstance(item, Command) and item.id not in self._results:
                self._waiting[item.id] = item
        oldest = time.time() - RESULT_SECONDS
        self._results = {id_: each for id_, each in self._results.items() if each[0] > oldest}
        self._waiting = {each.id: each for each in self.waiting()}
        self._tries = {id_: n for id_, n in self._tries.items() if id_ in self._waiting}
        self._changed.set()
        self._changed.clear()
        self.on_change()

    def waiting(self) -> list[Command]:
        return [each for each in self._waiting.values() if each.expires > time.time()]

    def shards(self) -> Set[int]:
        return {command.home.shard for command in self.waiting()}

    async def post(self, command: Command) -> None:
        await self._store.post(self.partition, to_record(command))
        if command.id not in self._results:
            self._waiting.setdefault(command.id, command)

    def count_try(self, command: Command) -> int:
        """How often this replica has now begun to carry it out."""
        self._tries[command.id] = tries = self._tries.get(command.id, 0) + 1
        return tries

    def is_waiting(self, id_: str) -> bool:
        return any(command.id == id_ for command in self.waiting())

    async def outcome(self, id_: str, seconds: float) -> Outcome | None:
        async def ended() -> None:
            while id_ not in self._results and self.is_waiting(id_):
                await self._changed.wait()

        await within(seconds, ended())
        return self._results[id_][1] if id_ in self._results else None
