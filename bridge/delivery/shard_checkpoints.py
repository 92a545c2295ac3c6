"""When the endpoints of a shard commit. Those that have changed share one transaction."""

import asyncio
import time
from collections.abc import Collection, Mapping
from functools import partial
from typing import Protocol

from bridge.concurrency import within
from bridge.delivery import state as stored
from bridge.delivery.state import Position
from bridge.delivery.watermark import KEY, SHARD, Watermark, digest_of
from bridge.log.follower import Follower
from bridge.store.seam import Partition, Store
from bridge.task import Commit, Common, TaskId, Writer

CHECKPOINT_SECONDS = 0.25
WATERMARK_SECONDS = 10.0
RETENTION_HOLDER = "endpoints"

Needs = Mapping[Partition, int] | None  # what retention should spare. None is everything


class RunningEndpoint(Protocol):
    def checkpoint(self) -> None:
        """Queue a commit of all that has changed."""

    def prepare_for_watermark(self) -> None:
        """Queue a checkpoint unless the stored state says rightly where it is behind."""

    def needs(self) -> Needs: ...


class ShardCheckpoints:
    def __init__(self, writer: Writer, follower: Follower, store: Store) -> None:
        self.planned: Collection[TaskId] = ()
        self.running: dict[TaskId, RunningEndpoint] = {}
        self.watermark = Watermark.of(writer.state_of(SHARD))
        self._writer = writer
        self._follower = follower
        self._store = store
        self._changed: dict[RunningEndpoint, None] = {}
        self._has_changes = asyncio.Event()

    @classmethod
    def of(
        cls, common: Common, writer: Writer, follower: Follower, store: Store
    ) -> "ShardCheckpoints":
        return common.get(cls.__name__, lambda: cls(writer, follower, store))

    def note_change(self, endpoint: RunningEndpoint) -> None:
        self._changed[endpoint] = None
        self._has_changes.set()

    def remove(self, task: TaskId) -> None:
        self._changed.pop(self.running.pop(task), None)

    async def run(self) -> None:
        watermark_at = time.monotonic() + WATERMARK_SECONDS
        while True:
            if await within(watermark_at - time.monotonic(), self._has_changes.wait()):
                await asyncio.sleep(CHECKPOINT_SECONDS)
                self._queue_checkpoints()
            if time.monotonic() >= watermark_at:
                self.queue_watermark()
                watermark_at = time.monotonic() + WATERMARK_SECONDS
            await self._writer.flush(patient=True)

    def queue_watermark(self) -> None:
        """It is committed after the checkpoints of all that the endpoints have taken so far."""
        writer, needs = self._writer, list[Needs]()
        self._queue_checkpoints()
        for endpoint in self.running.values():
            endpoint.prepare_for_watermark()
            needs.append(endpoint.needs())
        for task in {*writer.tasks(), *self.planned}.difference(self.running):
            if task.kind == "endpoint":
                needs.append(self._leave_out(task))
        positions = []
        for head in self._follower.heads():
            if head.topic.subscriptions:
                positions.append(position := Position(head.partition, head.position))
                position.set_anchor(head.anchor)
        digests = [digest_of(task, writer.state_of(task)) for task in self.running]
        self.watermark = Watermark(positions, digests)
        keep = partial(self._store.keep, RETENTION_HOLDER, _lowest(needs))
        writer.queue(SHARD, Commit(state={KEY: self.watermark.encode()}, then=keep))

    def _queue_checkpoints(self) -> None:
        changed, self._changed = self._changed, {}
        self._has_changes.clear()
        for endpoint in changed:
            endpoint.checkpoint()

    def _leave_out(self, task: TaskId) -> Needs:
        """Give an endpoint that does not run the positions that the last watermark held for it."""
        state, is_planned = self._writer.state_of(task), task in self.planned
        if stored.KEY not in state:
            return None if is_planned else {}
        found = self.watermark.state_of(task, state)
        if self.watermark.covers(task, state):
            self._writer.queue(task, Commit(state={stored.KEY: stored.encode(found)}))
        if not (is_planned or stored.backlog_of(state)):
            return {}
        return {each.partition: each.first_needed for each in found.positions} or None


def _lowest(needs: Collection[Needs]) -> Needs:
    lowest: dict[Partition, int] = {}
    for each in needs:
        if each is None:
            return None
        for partition, offset in each.items():
            lowest[partition] = min(offset, lowest.get(partition, offset))
    return lowest
