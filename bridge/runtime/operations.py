"""What an operator can do through any replica, for the whole cluster."""

import asyncio
import re
import time
import uuid
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches

import msgspec

from bridge import commands
from bridge.commands import Action, Command, Home, Outcome, TaskId
from bridge.concurrency import within
from bridge.config.values import NAME
from bridge.runtime import erasure
from bridge.runtime.accounts import account_of
from bridge.runtime.gateway import Gateway
from bridge.runtime.plans import shard_of
from bridge.runtime.task_set import ReplicaServices
from bridge.store.seam import Unavailable

TASK_NAME = re.compile(rf"({NAME.pattern}:)?{NAME.pattern}")  # a customer's has its account first
RELOAD_SECONDS = 5.0  # within which a change on disk takes effect
EXPIRY_SECONDS = 300.0  # a command that no owner has taken by then is dropped


class NotFound(Exception):
    pass


class Conflict(Exception):
    """It cannot be done as things stand. The message says what to do first."""


class Receipt(msgspec.Struct, frozen=True):
    id: str
    outcome: Outcome | None  # None while it is still queued


def nearest_name(name: str, names: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    known = [*names]
    if sum(each.endswith(f":{name}") for each in known) > 1:
        return f": put the customer's account first, as in ACCOUNT:{name}"
    return "".join(f": did you mean {each}?" for each in get_close_matches(name, known, 1))


def ensure_known(what: str, name: str | None, names: Collection[str]) -> None:
    """For a list that came out empty: a mistyped name must not read as "there are none"."""
    if name is not None and name not in names:
        raise NotFound(f"there is no {what} of that name{nearest_name(name, names)}")


def connected(gateway: Gateway) -> ReplicaServices:
    if gateway.services is None:
        raise Unavailable("this replica has not reached its store yet: its log says why")
    return gateway.services


class Operations:
    """Each command waits up to `wait` seconds for its owner. Any call may raise `StoreError`."""

    def __init__(self, gateway: Gateway, wait: float, by: str | None = None) -> None:
        self._gateway = gateway
        self._services = connected(gateway)
        self._wait = wait
        self._by = by

    async def command(self, task: TaskId, action: commands.TaskAction) -> Receipt:
        return await self._send(self.home_of(task), action)

    async def receipt(self, id_: str) -> Receipt:
        inbox = self._services.inbox
        outcome = await inbox.outcome(id_, self._wait)
        if outcome is None and not inbox.is_waiting(id_):
            raise NotFound("no such command is known: it may have expired before an owner took it")
        return Receipt(id_, outcome)

    async def record(self, task: TaskId, words: str, outcome: Outcome) -> Receipt:
        """For a command that this replica has carried out itself."""
        performed = commands.Performed(str(uuid.uuid4()), task, words, self._by, outcome)
        await self._services.store.post(
            self._services.inbox.partition, commands.to_record(performed)
        )
        return Receipt(performed.id, outcome)

    async def forget(self, task: TaskId) -> Receipt:
        return await self._send(await self._stored(task), commands.Forget())

    async def move(self, old: TaskId, name: str) -> Receipt:
        if not TASK_NAME.fullmatch(name):
            raise Conflict("the new name must be 1 to 100 letters, digits, '.', '_' or '-'")
        new, plans = old._replace(name=name), self._gateway.plans
        self._ensure_same_customer(old, new)
        origin = await self._stored(old)
        if new in plans:
            target = self.home_of(new)
        elif old.kind == "feed" or (old in plans and plans[old].home != old):
            target = Home(new, origin.shard)  # ahead of the file: it stays with its account
        else:
            target = Home(new, shard_of(new, self._services.store.shard_count))
        if origin == target:
            raise Conflict(f"{name} has its state where it runs, so there is nothing to move")
        if old != new and old in plans and new in plans:
            raise Conflict(f"both are configured: take {old.name} out of the file first")
        return await self._send(origin, commands.MoveOut(target))

    async def erase(self, account: str) -> tuple[Receipt, set[str]]:
        """Also gives the topics to which the account's feeds published."""
        if not await within(RELOAD_SECONDS, self._until_unconfigured(account)):
            raise Conflict(
                f"account {account} is still configured. First delete its file from accounts_dir, "
                "or take it out of the main file. If it was the last customer, put a file named "
                "EMPTY in accounts_dir"
            )
        stored = await erasure.find_stored(self._services, account, self._gateway.config)
        if not stored.tasks:
            raise NotFound("nothing is stored of an account of that name")
        feeds = tuple(home.task.name for home in stored.tasks if home.task.kind == "feed")
        home = erasure.account_home(account, self._services.store.shard_count)
        receipt = await self._send(home, commands.Erase(tuple(stored.tasks), feeds))
        return receipt, stored.topics

    async def _until_unconfigured(self, account: str) -> None:
        """Its file may have been deleted only a moment ago."""
        while account in self._gateway.config.accounts or account in self._gateway.config.refused:
            await asyncio.sleep(0.1)

    async def replay_letters(
        self, task: TaskId, ids: Sequence[str], to: str | None = None
    ) -> Receipt:
        """`to` takes them if their task was renamed."""
        target = task._replace(name=to or task.name)
        self._ensure_same_customer(task, target)
        action = commands.ReplayLetters(await self._letters(task, ids))
        return await self._send(self.home_of(target), action)

    async def discard_letters(self, task: TaskId, ids: Sequence[str]) -> Receipt:
        action = commands.DiscardLetters(await self._letters(task, ids))
        shard = self.home_of(task).shard if task in self._gateway.plans else 0
        return await self._send(Home(task, shard), action)

    async def _letters(self, task: TaskId, ids: Sequence[str]) -> tuple[str, ...]:
        letters = self._services.letters
        await letters.catch_up()
        for id_ in ids:
            if letters.task_of(id_) != str(task):
                raise NotFound(f"{task.kind} {task.name} has no dead letter {id_}")
        return tuple(ids)

    def home_of(self, task: TaskId) -> Home:
        """Where the task runs, if any replica's file has it."""
        if plan := self._gateway.plans.get(task):
            return Home(task, shard_of(plan.home, self._services.store.shard_count))
        if known := self._gateway.board.fresh(time.time()).get(task):  # in another replica's file
            return Home(task, known[0].shard)
        names = (each.name for each in self._gateway.plans if each.kind == task.kind)
        raise NotFound(f"there is no {task.kind} of that name{nearest_name(task.name, names)}")

    def _ensure_same_customer(self, origin: TaskId, target: TaskId) -> None:
        """A mistyped name must never hand a customer someone else's events.

        A feed may follow its account from the main file into `accounts_dir`: it reads only what
        its token allows.
        """
        config = self._gateway.config
        ours, theirs = account_of(origin, config), account_of(target, config)
        is_customers = ":" in target.name or theirs in config.customers
        if is_customers and ours != theirs and (ours or origin.kind == "endpoint"):
            raise Conflict(f"{target.name} is account {theirs}'s, and {origin.name} is not")

    async def _stored(self, task: TaskId) -> Home:
        self._services.rename_guard.invalidate()
        shard = await self._services.rename_guard.shard_with_state(task)
        if shard is None:
            raise NotFound(f"no {task.kind} of that name has any state")
        return Home(task, shard)

    async def _send(self, home: Home, action: Action) -> Receipt:
        command = Command(str(uuid.uuid4()), home, action, time.time() + EXPIRY_SECONDS, self._by)
        await self._services.inbox.post(command)
        return await self.receipt(command.id)
