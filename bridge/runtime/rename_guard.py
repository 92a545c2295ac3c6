"""Looks through the whole store for a task without state, before it is taken for a new one."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from operator import itemgetter

import msgspec
import orjson

from bridge.events import to_message
from bridge.runtime.state import read_states
from bridge.store.scan import scan
from bridge.store.seam import Extent, Store
from bridge.task import CLAIMS, FORGOTTEN, Blocked, Published, TaskId
from bridge.topics import OwnTopics

FRESH_SECONDS = 2.0  # tasks that start together share one reading


@dataclass
class _Claims:
    began_at: float = float("-inf")
    read_at: float = float("-inf")
    stored: dict[TaskId, int] = field(default_factory=dict)  # and on which shard
    forgotten: dict[TaskId, Published] = field(default_factory=dict)
    holders: dict[str, set[TaskId]] = field(default_factory=lambda: defaultdict(set))
    unused: dict[str, TaskId] = field(default_factory=dict)  # claims of unconfigured tasks


class StoreRenameGuard:
    def __init__(
        self, store: Store, topics: OwnTopics, is_configured: Callable[[TaskId], bool]
    ) -> None:
        self._store = store
        self._topics = topics
        self._is_configured = is_configured
        self.invalidated = asyncio.Event()  # blocked tasks wait for it
        self._lock = asyncio.Lock()
        self._claims = _Claims()
        self._valid_from = 0.0
        self._inherited: dict[tuple[str, float], dict[str, Published]] = {}

    async def ensure_new(self, task: TaskId, claims: Collection[str]) -> None:
        known = await self._read_claims()
        commands = f"threadpage-bridge {task.kind}s"
        if task in known.stored:
            raise Blocked(
                f"{task.kind} {task.name} has state under another account. Keep its place with "
                f"`{commands} move {task.name} {task.name}`, or start from now with "
                f"`{commands} forget {task.name}`."
            )
        for claim in claims:
            if old := known.unused.get(claim):
                raise Blocked(
                    f"{task.kind} {task.name} has the same {claim.split()[0]} as {old.name}, which "
                    f"is no longer configured. If it was renamed, keep its place with "
                    f"`{commands} move {old.name} {task.name}`. Otherwise run "
                    f"`{commands} forget {old.name}`."
                )

    async def ensure_alone(self, task: TaskId, claim: str) -> None:
        known = await self._read_claims()
        for other in known.holders[claim] - {task}:
            raise Blocked(
                f"{claim} belongs to {other.kind} {other.name}, and two readers would displace "
                f"each other. Use another one, or hand it over with `threadpage-bridge "
                f"{task.kind}s move` or `forget`."
            )

    async def shard_with_state(self, task: TaskId) -> int | None:
        return (await self._read_claims()).stored.get(task)

    def is_configured(self, task: TaskId) -> bool:
        return self._is_configured(task)

    def invalidate(self) -> None:
        self._valid_from = time.monotonic()
        self.invalidated.set()
        self.invalidated.clear()

    async def published_before_forgetting(self, task: TaskId) -> Published | None:
        return (await self._read_claims()).forgotten.get(task)

    async def published_before_state(self, topic: str, feed: str) -> Published | None:
        key = topic, self._store.created_at
        async with self._lock:
            if key not in self._inherited:
                self._inherited[key] = await self._read_inherited(*key)
        return self._inherited[key].get(feed)

    async def _read_claims(self) -> _Claims:
        asked_at = time.monotonic()
        async with self._lock:
            claims = self._claims
            if claims.read_at < asked_at - FRESH_SECONDS or claims.began_at < self._valid_from:
                log, claims = self._store.log, _Claims(began_at=time.monotonic())
                extents = await log.extents(self._topics.state)
                for shard, states in (await read_states(log, extents, (CLAIMS, FORGOTTEN))).items():
                    for task, state in states.items():
                        self._note(claims, shard, task, state)
                claims.read_at = time.monotonic()
                self._claims = claims
        return claims

    def _note(self, claims: _Claims, shard: int, task: TaskId, state: Mapping[str, bytes]) -> None:
        if FORGOTTEN in state:
            last = msgspec.json.decode(state[FORGOTTEN], type=Published)
            claims.forgotten[task] = max(last, claims.forgotten.get(task, last), key=itemgetter(1))
        if CLAIMS in state:
            claims.stored[task] = shard
            for claim in orjson.loads(state[CLAIMS]):
                claims.holders[claim].add(task)
                if not self.is_configured(task):
                    claims.unused[claim] = task

    async def _read_inherited(self, topic: str, before: float) -> dict[str, Published]:
        log, last = self._store.log, dict[str, Published]()
        ends = await log.offsets_at(topic, before)
        extents = await log.extents(topic)
        older = {
            partition: Extent(extents[partition].first, end) for partition, end in ends.items()
        }
        async with aclosing(scan(log, older)) as chunks:
            async for chunk in chunks:
                for entry in chunk.entries:
                    if message := to_message(entry.key, entry.value, entry.headers, entry.time):
                        feed, sequence = message.feed, int(message.sequence or 0)
                        if feed not in last or sequence > last[feed].sequence:
                            last[feed] = Published(chunk.partition.number, sequence)
        return last
