"""The one follower of the log that all waiting polls share. It keeps a bounded, recent stretch."""

import asyncio
from bisect import bisect_left
from collections.abc import Mapping, Sequence, Set
from operator import itemgetter

from bridge.concurrency import race, within
from bridge.events import Message, to_message
from bridge.store.scan import RETRY_SECONDS, STALL_SECONDS
from bridge.store.seam import Chunk, Log, Partition, PositionLost, StoreError

KEPT_BYTES = 16 * 2**20  # over all partitions
ROUND_SECONDS = 30.0  # each round looks for new partitions


def _size_of(message: Message) -> int:
    return len(message.body) + 500  # the objects around it


class Stretch:
    """All messages of a partition from `start` up to `end`, with their offsets."""

    def __init__(self, start: int) -> None:
        self.start = self.end = start
        self._messages: list[tuple[int, Message]] = []
        self._size = 0

    def extend(self, chunk: Chunk) -> None:
        for entry in chunk.entries:
            if message := to_message(entry.key, entry.value, entry.headers, entry.time):
                self._messages.append((entry.offset, message))
                self._size += _size_of(message)
        self.end = chunk.position

    def shrink_to(self, size: int) -> None:
        dropped = 0
        while self._size > size:
            offset, message = self._messages[dropped]
            self._size -= _size_of(message)
            self.start, dropped = offset + 1, dropped + 1
        del self._messages[:dropped]

    def from_(self, offset: int) -> Sequence[tuple[int, Message]]:
        return self._messages[bisect_left(self._messages, offset, key=itemgetter(0)) :]


class Tail:
    def __init__(self, log: Log) -> None:
        self.stretches: dict[Partition, Stretch] = {}
        self.moved = asyncio.Event()
        self._log = log
        self._topics: Set[str] = frozenset()
        self._retargeted = asyncio.Event()

    def follow(self, topics: Set[str]) -> None:
        self._topics = topics
        self._retargeted.set()

    async def run(self) -> None:
        while True:
            self._retargeted.clear()
            try:
                await race(self._round(), self._retargeted.wait())
            except StoreError as error:
                if isinstance(error, PositionLost):
                    self.stretches.pop(error.partition, None)
                await asyncio.sleep(RETRY_SECONDS)

    async def _round(self) -> None:
        found = [await self._log.extents(topic) for topic in self._topics]
        self.stretches = {
            partition: self.stretches.get(partition) or Stretch(extent.end)
            for extents in found
            for partition, extent in extents.items()
        }
        self._wake()
        await within(ROUND_SECONDS if all(found) else RETRY_SECONDS / 4, self._read(self.stretches))

    async def _read(self, stretches: Mapping[Partition, Stretch]) -> None:
        async with self._log.reader({p: each.end for p, each in stretches.items()}) as reader:
            while True:
                for chunk in await reader.read(STALL_SECONDS):
                    stretches[chunk.partition].extend(chunk)
                    stretches[chunk.partition].shrink_to(KEPT_BYTES // len(stretches))
                    self._wake()

    def _wake(self) -> None:
        moved, self.moved = self.moved, asyncio.Event()
        moved.set()
