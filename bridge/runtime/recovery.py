"""What a running replica can do when the store has lost its state, or holds a copy of it.

A closed shard leaves its last durable state here. If the shard then opens on a state that began
later, that is put back, so feeds go on from their cursors. Every feed that was configured at the
time is marked too, so that it announces a gap even if its cursor was held by another replica.
"""

import asyncio
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import structlog

from bridge.runtime.committer import Committer
from bridge.runtime.state import SHARD, STORE, States
from bridge.store.seam import Store
from bridge.task import CLAIMS, COPIED, LOST, Commit, TaskId

KEEP_SECONDS = 120.0  # after a shard has gone to another replica, which may hand it back
_RECOVERED = "recovered"

log = structlog.get_logger()


class _Held(NamedTuple):
    created_at: float
    shard_count: int
    states: States


class Recovery:
    """One for the life of the process, since the settings of its store may change."""

    def __init__(self) -> None:
        self._created_at: float | None = None
        self._planned: Iterable[TaskId] = ()
        self._lost_feeds: set[TaskId] = set()
        self._held: dict[int, _Held] = {}
        self._expiries: dict[int, asyncio.TimerHandle] = {}

    def note(self, store: Store, planned: Iterable[TaskId] | None = None) -> None:
        """Call it after `prepare`, and with all tasks whenever they change."""
        if self._created_at is not None and store.created_at > self._created_at:
            self._lost_feeds = {task for task in self._planned if task.kind == "feed"}
            log.error("the stored state is gone, or the store is another one")
        elif store.created_at != self._created_at:
            self._lost_feeds = set()
        self._created_at = store.created_at
        self._planned = self._planned if planned is None else planned

    def holds(self, shard: int) -> bool:
        return shard in self._held

    def hold(self, shard: int, created_at: float, shard_count: int, states: States) -> None:
        self._held[shard] = _Held(created_at, shard_count, states)

    def own(self, shards: Iterable[int]) -> None:
        """What is held of other shards expires."""
        owned = set(shards)
        for shard in owned & self._expiries.keys():
            self._expiries.pop(shard).cancel()
        for shard in self._held.keys() - owned - self._expiries.keys():
            expiry = asyncio.get_running_loop().call_later(KEEP_SECONDS, self._drop, shard)
            self._expiries[shard] = expiry

    def drop_unless_lost(self, shard: int, store: Store) -> None:
        """Before the state is read again, so that it is not in memory twice."""
        if shard in self._held and self._held[shard].created_at >= store.created_at:
            self._drop(shard)

    def recover(
        self, shard: int, store: Store, store_id: str, committer: Committer, tasks: Iterable[TaskId]
    ) -> None:
        """Queue the marks, then the held state. A crash between the two still leaves a gap."""
        self.note(store)
        state, tasks = committer.state_of(SHARD), set(tasks)
        restored = {
            task: stored
            for task, stored in self._held_for(shard, store, tasks).items()
            if task != SHARD and not committer.state_of(task).keys() - {LOST}
        }
        feeds = {task for task in (*tasks, *restored) if task.kind == "feed"}
        lost = feeds & restored.keys()
        if _RECOVERED not in state:
            lost |= feeds & self._lost_feeds
        with committer.together():
            if state.get(STORE, store_id.encode()) != store_id.encode():
                for task in feeds - lost:
                    if CLAIMS not in committer.state_of(task):
                        committer.queue(task, Commit(state={COPIED: b"1"}))
            for task in lost:
                committer.queue(task, Commit(state={LOST: b"1"}))
            changes: dict[str, bytes | None] = {STORE: store_id.encode()}
            committer.queue(SHARD, Commit(state=changes | ({_RECOVERED: b"1"} if lost else {})))
        for task, stored in restored.items():
            committer.queue(task, Commit(state={**stored}))
        if restored:
            log.warning("state restored from memory", shard=shard, tasks=len(restored))

    def _held_for(
        self, shard: int, store: Store, tasks: set[TaskId]
    ) -> Mapping[TaskId, Mapping[str, bytes]]:
        """With another number of shards, only the place of a configured task is known."""
        found: States = {}
        for number, held in self._held.items():
            if held.created_at < store.created_at:
                if held.shard_count != store.shard_count:
                    found |= {task: held.states[task] for task in tasks & held.states.keys()}
                elif number == shard:
                    found |= held.states
        return found

    def recovered(self, shard: int, store: Store) -> None:
        """Once what `recover` queued is durable."""
        if shard in self._held and self._held[shard].shard_count == store.shard_count:
            self._drop(shard)

    def _drop(self, shard: int) -> None:
        self._held.pop(shard, None)
        if expiry := self._expiries.pop(shard, None):
            expiry.cancel()
