"""Looks through the whole store for a task without state, before it is taken for a new one."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import aclosing

import msgspec
import orjson

from bridge.feeds.state import KEY as FEED
from bridge.feeds.state import FeedState
from bridge.feeds.tails import FeedTails
from bridge.runtime.erasure_records import ErasureRecords
from bridge.runtime.state import split_key
from bridge.store.scan import scan
from bridge.store.seam import Extent, Partition, Store
from bridge.task import CLAIMS, ERASED, FORGOTTEN, Blocked, LastPublished, Published, Tail, TaskId
from bridge.topics import OwnTopics

FRESH_SECONDS = 2.0  # tasks that start together share one reading
_RESUMABLE_SECONDS = 3_600.0  # after that, deletions may have been compacted away unread
_SUFFIXES = tuple(f"/{key}".encode() for key in (CLAIMS, FORGOTTEN, FEED, ERASED))


class _Known:
    """A few keys of every task's state. Each reading goes on from where the last one ended."""

    def __init__(self, created_at: float, store_id: str = "") -> None:
        self.created_at = created_at
        self.store_id = store_id
        self.began_at = self.read_at = float("-inf")
        self.positions: dict[Partition, int] = {}
        self.holders: dict[str, set[tuple[TaskId, int]]] = defaultdict(set)  # with their shards
        self._values: dict[tuple[TaskId, str], dict[int, bytes]] = defaultdict(dict)

    def values(self, task: TaskId, key: str) -> dict[int, bytes]:
        """By shard. A task that is being moved is on two."""
        return self._values.get((task, key), {})

    def note(self, shard: int, task: TaskId, key: str, value: bytes | None) -> None:
        before = self._values[task, key].pop(shard, None)
        if value is not None:
            self._values[task, key][shard] = value
        if key == CLAIMS:
            for claim in orjson.loads(before or b"[]"):
                self.holders[claim].discard((task, shard))
            for claim in orjson.loads(value or b"[]"):
                self.holders[claim].add((task, shard))

    def rivals(self, task: TaskId, claim: str) -> Iterator[TaskId]:
        holders = self.holders.get(claim, ())
        return (other for other, _ in holders if other != task and _related(task, other, claim))


class StoreRenameGuard:
    def __init__(
        self, store: Store, topics: OwnTopics, is_configured: Callable[[TaskId], bool]
    ) -> None:
        self._store = store
        self._topics = topics
        self._is_configured = is_configured
        self.invalidated = asyncio.Event()  # blocked tasks wait for it
        self._lock = asyncio.Lock()
        self._known: _Known | None = None
        self._valid_from = 0.0
        self._tails = FeedTails(store)
        self._erasures = ErasureRecords(store, topics.commands)

    async def ensure_new(self, task: TaskId, claims: Collection[str]) -> None:
        known = await self._read()
        commands = f"threadpage-bridge {task.kind}s"
        if known.values(task, CLAIMS):
            raise Blocked(
                f"{task.kind} {task.name} has state under another account. Keep its place with "
                f"`{commands} move {task.name} {task.name}`, or start from now with "
                f"`{commands} forget {task.name}`."
            )
        for claim in claims:
            unused = (each for each in known.rivals(task, claim) if not self.is_configured(each))
            if old := min(unused, default=None):
                raise Blocked(
                    f"{task.kind} {task.name} has the same {claim.split()[0]} as {old.name}, which "
                    f"is no longer configured. If it was renamed, keep its place with "
                    f"`{commands} move {old.name} {task.name}`. Otherwise run "
                    f"`{commands} forget {old.name}`."
                )

    async def ensure_alone(self, task: TaskId, claim: str) -> None:
        if other := min((await self._read()).rivals(task, claim), default=None):
            raise Blocked(
                f"{claim} belongs to {other.kind} {other.name}, and two readers would displace "
                f"each other. Use another one, or take {other.name} out of the configuration and "
                f"run `threadpage-bridge {task.kind}s move {other.name} {task.name}`."
            )

    async def shard_with_state(self, task: TaskId) -> int | None:
        return max((await self._read()).values(task, CLAIMS), default=None)

    def is_configured(self, task: TaskId) -> bool:
        return self._is_configured(task)

    def invalidate(self) -> None:
        self._valid_from = time.monotonic()
        self.invalidated.set()
        self.invalidated.clear()

    async def last_published(self, feed: str, *, fresh: bool = False) -> LastPublished | None:
        known, task = await self._read(fresh), TaskId("feed", feed)
        states = (
            msgspec.json.decode(each, type=FeedState) for each in known.values(task, FEED).values()
        )
        found = [LastPublished(state.sequence, state.published_at) for state in states]
        if forgotten := _forgotten(known, task):
            found.append(LastPublished(forgotten.sequence, 0.0))
        return max(found, default=None)

    async def published_before_forgetting(self, task: TaskId) -> Published | None:
        return _forgotten(await self._read(), task)

    async def erased_at(self, account: str) -> float:
        stored = (await self._read(fresh=True)).values(TaskId("account", account), ERASED)
        return max([await self._erasures.erased_at(account), *map(float, stored.values())])

    async def published_before_state(self, topic: str, feed: str) -> Published | None:
        return await self._tails.before_state(topic, feed)

    async def tail(self, topic: str, feed: str, after: int, since: float, most_ids: int) -> Tail:
        return await self._tails.tail(topic, feed, after, since, most_ids)

    async def _read(self, fresh: bool = False) -> _Known:
        asked_at = time.monotonic()
        async with self._lock:
            known, created_at = self._known, self._store.created_at
            if (
                known is None
                or known.created_at != created_at
                or known.read_at < asked_at - _RESUMABLE_SECONDS
            ):
                known = _Known(created_at)
            valid_from = max(self._valid_from, asked_at if fresh else 0.0)
            if known.read_at < asked_at - FRESH_SECONDS or known.began_at < valid_from:
                self._known = None  # one that breaks off is not resumed
                self._known = known = await self._catch_up(known)
        return known

    async def _catch_up(self, known: _Known) -> _Known:
        log, began_at = self._store.log, time.monotonic()
        store_id = (await self._store.topic(self._topics.state)).id
        extents = await log.extents(self._topics.state)
        if known.store_id != store_id or any(
            not extent.first <= known.positions.get(partition, extent.first) <= extent.end
            for partition, extent in extents.items()
        ):
            known = _Known(known.created_at, store_id)
        unread = {p: Extent(known.positions.get(p, e.first), e.end) for p, e in extents.items()}
        async with aclosing(scan(log, unread)) as chunks:
            async for chunk in chunks:
                newest = {e.key: e.value for e in chunk.entries if e.key.endswith(_SUFFIXES)}
                for stored_key, value in newest.items():
                    if place := split_key(stored_key):
                        known.note(chunk.partition.number, *place, value)
                known.positions[chunk.partition] = chunk.position
        known.began_at, known.read_at = began_at, time.monotonic()
        return known


def _forgotten(known: _Known, task: TaskId) -> Published | None:
    stored = known.values(task, FORGOTTEN).values()
    found = [msgspec.json.decode(each, type=Published) for each in stored]
    return max(found, key=lambda last: last.sequence, default=None)


def _related(one: TaskId, other: TaskId, claim: str) -> bool:
    """A customer's tasks, named `<account>:<name>`, are compared only with that customer's own.

    A token is the exception, since an account may move between the main file and `accounts_dir`.
    """
    of_customers = (":" in one.name) + (":" in other.name)
    if of_customers == 0 or (of_customers == 1 and claim.startswith("token ")):
        return True
    return one.name.partition(":")[0] == other.name.partition(":")[0]
