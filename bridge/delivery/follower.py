"""Reads the log for one endpoint. A position passes only what was handed over, or a gap."""

import asyncio
import random
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Literal

from bridge.delivery.backlog import Unread
from bridge.delivery.queue import DeliveryQueue
from bridge.delivery.state import EndpointState, Position
from bridge.events import GAP, Message, endpoint_source, own_event, to_message
from bridge.filters import Filter
from bridge.store.seam import Chunk, Entry, Extent, Partition, PositionLost, Refused
from bridge.task import Context

GapReason = Literal["retention", "topic_recreated", "topic_deleted"]

# Each round looks for new partitions, and checks that the positions still hold.
ROUND_SECONDS = 30.0
SHORT_ROUND_SECONDS = 1.0  # while a topic is missing


class Follower:
    def __init__(
        self,
        context: Context,
        topics: Collection[str],
        filter_: Filter,
        state: EndpointState,
        queue: DeliveryQueue,
        moved: Callable[[], None],
    ) -> None:
        # `owed` here is what the last run left in its window, until it has been read again.
        self.positions = {position.partition: position for position in state.positions}
        self.unread = Unread(context.store.log, self.positions, self._message)
        self.room = asyncio.Event()  # set it when the queue may have room again
        self.behind = False  # waiting for room
        self._context = context
        self._topics = topics
        self._filter = filter_
        self._since = state.since
        self._queue = queue
        self._moved = moved
        self._gaps = context.metrics.endpoint_gaps.labels(context.id.name)

    async def run(self) -> None:
        while True:
            extents = await self._locate()
            complete = {partition.topic for partition in extents}.issuperset(self._topics)
            try:
                async with asyncio.timeout(ROUND_SECONDS if complete else SHORT_ROUND_SECONDS):
                    await self._wait_for_room()
                    await self._follow(extents)
            except PositionLost:
                await asyncio.sleep(0.1)  # the next round finds out why
            except TimeoutError:
                self.behind = False

    def needs(self) -> Mapping[Partition, int] | None:
        """What retention should spare: everything, until each topic has been located."""
        located = {partition.topic for partition in self.positions}.issuperset(self._topics)
        if not located:
            return None
        needs = {partition: each.first_needed for partition, each in self.positions.items()}
        for partition, offset in self._queue.window:
            needs[partition] = min(needs[partition], offset)
        return needs

    async def _locate(self) -> Mapping[Partition, Extent]:
        """Give each partition that exists a position that holds."""
        store, extents = self._context.store, dict[Partition, Extent]()
        # A topic that a feed has left may still hold events that are owed.
        for topic in {*self._topics, *(partition.topic for partition in self.positions)}:
            with suppress(Refused):  # its feed says why, and must not stop the other feeds
                if topic in self._topics:
                    await store.topic(topic)
                found = await store.log.extents(topic)
                if found.keys() - self.positions.keys():
                    for partition, start in (
                        await store.log.offsets_at(topic, self._since)
                    ).items():
                        self.positions.setdefault(partition, Position(partition, start))
                    found = await store.log.extents(topic)
                extents.update(found)
                if not found and topic not in self._topics:
                    self._leave(topic)
        for partition, extent in extents.items():
            position = self.positions.setdefault(partition, Position(partition, extent.first))
            if position.next > extent.end:
                self._announce_gap(position, extent.first, "topic_recreated")
            elif position.first_needed < extent.first:
                self._announce_gap(position, extent.first, "retention")
        self._moved()
        return extents

    def _leave(self, deleted_topic: str) -> None:
        left = [each for each in self.positions.values() if each.partition.topic == deleted_topic]
        self._announce_gap(left[0], 0, "topic_deleted")
        for position in left:
            del self.positions[position.partition]
            self.unread.forget(position.partition)

    async def _follow(self, extents: Mapping[Partition, Extent]) -> None:
        starts, unchecked = {}, {}
        # In another order each round, or a slow endpoint would never get past the first.
        for partition, extent in random.sample([*extents.items()], len(extents)):
            position = self.positions[partition]
            starts[partition] = position.first_needed
            if position.last and position.last[0] >= extent.first:
                unchecked[partition] = position.last
                starts[partition] = min(position.first_needed, position.last[0])
        async with self._context.store.log.reader(starts) as reader:
            while True:
                for chunk in await reader.read(ROUND_SECONDS):
                    position, last = self.positions[chunk.partition], unchecked.get(chunk.partition)
                    if last and chunk.position > last[0]:
                        del unchecked[chunk.partition]
                        if not any((entry.offset, entry.key) == last for entry in chunk.entries):
                            first = extents[chunk.partition].first
                            self._announce_gap(position, first, "topic_recreated")
                            return
                    await self._hand_over(chunk, position)

    async def _hand_over(self, chunk: Chunk, position: Position) -> None:
        partition, queue = chunk.partition, self._queue
        for entry in chunk.entries:
            offset = entry.offset
            if offset < position.next and offset not in position.owed:
                continue
            if message := self._message(position, entry):
                if not queue.has_room():
                    await self._wait_for_room()
                queue.admit(message, (partition, offset))
            if offset < position.next:
                position.owed.remove(offset)
            else:
                position.next, position.last = offset + 1, (offset, entry.key)
                if message:
                    self.unread.was_read(partition, offset)
        position.next = max(position.next, chunk.position)
        self._moved()

    async def _wait_for_room(self) -> None:
        while not self._queue.has_room():
            self._moved()
            self.room.clear()
            self.behind = True
            await self.room.wait()
            self.behind = False

    def _message(self, position: Position, entry: Entry) -> Message | None:
        message = to_message(entry.key, entry.value, entry.headers, entry.time)
        if not (message and self._filter.takes(message)):
            return None
        return position.rerun.apply(message, entry.offset) if position.rerun else message

    def _announce_gap(self, position: Position, first: int, reason: GapReason) -> None:
        name, (topic, number) = self._context.id.name, position.partition
        data = {"endpoint": name, "reason": reason, "topic": topic}
        gap = own_event(GAP, data, data, number, position.first_needed, repr(position.last))
        self._queue.park_window()  # its places may be gone from the log, or mean other events
        message = Message(
            gap.id.decode(), GAP, endpoint_source(name), None, None, time.time(), gap.body
        )
        self._queue.admit(message, None)
        if reason == "retention":
            position.owed = {offset for offset in position.owed if offset >= first}
            position.next = max(position.next, first)
        else:
            position.next, position.owed, position.last = first, set(), None
            position.rerun = None
        self.unread.forget(position.partition)
        self._gaps.inc()
        self._context.log.warning("gap: events may have been missed", reason=reason, topic=topic)
