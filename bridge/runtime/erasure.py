"""Erasing an account that has left the configuration.

    Erase     on each shard that holds its state   deletes that, beginning with the account's own
    EraseEnd  on the account's shard               deletes its dead letters, history and events

Each step commits the next one with its effect, so an erasure outlives any replica. The first step
also stores the time, before which a later account of the same name is sent nothing.
"""

import time
from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from bridge import feeds
from bridge.commands import Command, Erase, EraseEnd, Home, Outcome, TaskId
from bridge.config import Config
from bridge.events import Message, Record, to_message
from bridge.runtime import status
from bridge.runtime.accounts import account_in_name
from bridge.runtime.moves import STEP_SECONDS, Step
from bridge.runtime.plans import shard_of
from bridge.runtime.state import SHARD, read_states
from bridge.runtime.task_set import ReplicaServices
from bridge.store.seam import Entry, Partition
from bridge.task import CLAIMS, ERASED, PAUSED, Commit, Writer

_KEYS_THAT_SHOW_A_TASK = (CLAIMS, PAUSED, ERASED, "feed", "holds", "mirror", "not_before")
_TOMBSTONES_AT_ONCE = 1_000


class Stored(NamedTuple):
    """What the state topic holds of an account."""

    tasks: list[Home]
    topics: set[str]  # to which its feeds published


async def find_stored(services: ReplicaServices, account: str, config: Config) -> Stored:
    log, stored = services.store.log, Stored([], set())
    extents = await log.extents(services.topics.state)
    for shard, states in (await read_states(log, extents, _KEYS_THAT_SHOW_A_TASK)).items():
        for task, state in states.items():
            if _belongs_to(account, task, state, config):
                stored.tasks.append(Home(task, shard))
                if task.kind == "feed" and "feed" in state:
                    stored.topics.add(msgspec.json.decode(state["feed"])["topic"])
    return stored


def _belongs_to(account: str, task: TaskId, state: Mapping[str, bytes], config: Config) -> bool:
    if task.kind == "feed" and task.name in config.feeds:
        return False  # it has moved to another account
    if task.kind == "feed":
        return (feeds.account_in(state) or account_in_name(task) or task.name) == account
    return task != SHARD and account_in_name(task) == account


def account_home(account: str, shard_count: int) -> Home:
    task = TaskId("account", account)
    return Home(task, shard_of(task, shard_count))


def tasks_here(command: Command, action: Erase) -> list[TaskId]:
    return [home.task for home in action.tasks if home.shard == command.home.shard]


def delete_state(
    command: Command, action: Erase, services: ReplicaServices, writer: Writer, notes: int
) -> Step:
    """The tasks on this shard stand still, and `notes` of their mirror have been removed."""
    account, shard = command.home

    def step() -> Command:
        now, tasks = time.time(), tasks_here(command, action)
        for task in tasks:
            state = writer.state_of(task)
            kept = feeds.remains_of(state, erased=True) if task.kind == "feed" else {}
            writer.queue(task, Commit(state=dict.fromkeys(state) | kept))
        rows = [Record(status.task_key(shard, task), None) for task in tasks]
        writer.queue(SHARD, Commit({Partition(services.topics.status, 0): rows} if rows else {}))
        if action.began is None:
            writer.queue(account, Commit(state={ERASED: b"%f" % now}))
        began, removed = action.began or now, action.notes + notes
        if rest := tuple(home for home in action.tasks if home.shard != shard):
            following: Erase | EraseEnd = Erase(rest, action.feeds, began, removed)
            home = Home(account, rest[0].shard)
        else:
            following = EraseEnd(action.feeds, began, removed)
            home = account_home(account.name, services.store.shard_count)
        return Command(command.id, home, following, now + STEP_SECONDS, command.by)

    return step


async def delete_records(
    command: Command, action: EraseEnd, services: ReplicaServices, writer: Writer
) -> Step:
    account, names = command.home.task.name, frozenset(action.feeds)

    def is_erased(message: Message) -> bool:
        is_its = message.account == account if message.account else message.feed in names
        return is_its and message.time <= action.began

    def is_unwanted(topic: str, entry: Entry) -> bool:
        if topic == services.topics.history:
            return ("ce_account", account.encode()) in entry.headers and entry.time <= action.began
        message = to_message(entry.key, entry.value, entry.headers, entry.time)
        return message is not None and is_erased(message)

    def was_its(task: TaskId) -> bool:
        is_its = account_in_name(task) == account or (task.kind == "feed" and task.name in names)
        return is_its and not services.rename_guard.is_configured(task)

    letters, tombstones, count = services.letters, list[Record](), 0
    await letters.catch_up()
    ids = [
        id_
        for task, total in letters.counts().items()
        if account_in_name(TaskId.parse(task)) in (None, account)
        for id_ in letters.oldest(task, total)
    ]
    async for kept in letters.load(ids, bodies=False):
        message = kept.letter.message
        if was_its(TaskId.parse(kept.letter.task)) or (message and is_erased(message)):
            tombstones += kept.tombstones()
            count += 1
    for start in range(0, len(tombstones), _TOMBSTONES_AT_ONCE):
        some = tombstones[start : start + _TOMBSTONES_AT_ONCE]
        writer.queue(SHARD, Commit({letters.partition: some}))
        await writer.flush()
    events = (
        ", with its events and their history" if await services.store.erase(is_unwanted) else ""
    )
    report = (
        f"Account {account} is erased{events}. "
        f"Dead letters deleted: {count:,}. Mirrored notes deleted: {action.notes:,}."
    )
    return lambda: Outcome(True, report, count)
