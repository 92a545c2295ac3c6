"""The cluster as an operator sees it: the owners' reports, and what no owner can report."""

import asyncio
import time
from collections.abc import Iterator, Mapping, Set
from typing import TYPE_CHECKING, Literal

import msgspec
import structlog
from yarl import URL

from bridge.commands import Command, EraseEnd, Forget, Home, MoveEnd, TaskId, TaskKind
from bridge.concurrency import race
from bridge.config import Config
from bridge.log.follower import LogFault
from bridge.metrics import Reading
from bridge.runtime import status
from bridge.runtime.accounts import account_of, is_stopped
from bridge.runtime.attention import (
    STOPPED,
    Person,
    dead_letter_advice,
    is_on_our_side,
    judged,
    person_for,
)
from bridge.runtime.departures import Departures, Remains
from bridge.runtime.plans import EndpointPlan, Plan, shard_of
from bridge.runtime.status import TaskStatus
from bridge.runtime.task_set import ReplicaServices
from bridge.task import STARTING, Condition, RecentAttempt

if TYPE_CHECKING:
    from bridge.runtime.gateway import Gateway

WATCH_SECONDS = 2.0  # how soon it is noticed that another replica has dropped an endpoint

UNOWNED = Condition(
    "unowned",
    "operator",
    "No replica runs it. Check that the replicas reach the store, and all have it in their file.",
)
STORE_DOWN = Condition(
    "store_unavailable",
    "operator",
    "The replica cannot use its store, so this status may be old. Its log says why.",
)
CONFIG_REFUSED = Condition(
    "config_refused",
    "operator",
    "The replica refused its edited file, and runs the last good one. Its log says what is wrong.",
)

log = structlog.get_logger()


class TaskView(msgspec.Struct, frozen=True):
    kind: TaskKind
    name: str
    account: str | None
    needs: Person | None
    condition: Condition
    replica: str | None  # its owner
    age_seconds: float | None  # since its owner's last report
    figures: dict[str, float]
    attempts: list[RecentAttempt]


class Fault(msgspec.Struct, frozen=True):
    """Something wrong with a whole replica, or with a customer's file."""

    kind: Literal["replica", "account"]
    name: str
    account: str | None
    needs: Person
    condition: Condition


class Overview:
    def __init__(self, gateway: "Gateway") -> None:
        self.departures = Departures(self._has_left, self._warn_of)
        self._gateway = gateway
        self._plans: Mapping[TaskId, Plan] = {}
        self._named_at: dict[TaskId, float] = {}
        self._dropped_at = time.time()  # reports before this may be of tasks that have left since

    def plans_changed(self) -> None:
        before, self._plans, now = self._plans, self._gateway.plans, time.time()
        for task in self._plans.keys() - before.keys():
            self._named_at[task] = now
            self.departures.note_return(task)
        dropped = before.keys() - self._plans.keys()
        for task in dropped:
            del self._named_at[task]
            self._dropped_at = now
        if services := self._gateway.services:
            shards = services.store.shard_count
            self.departures.look_at(Home(t, shard_of(before[t].home, shards)) for t in dropped)

    async def run(self, services: ReplicaServices) -> None:
        services.inbox.on_result = self._command_ended
        await race(self.departures.run(services), self._watch_other_replicas())

    def snapshot(self) -> "Snapshot":
        return Snapshot(self._gateway, self._named_at, self._only_elsewhere())

    def own_faults(self) -> list[Condition]:
        """Those of this replica. Its heartbeats carry them to the others."""
        faults = [] if self._gateway.store_is_up else [STORE_DOWN]
        if self.config_is_refused():
            faults.append(CONFIG_REFUSED)
        for fault in self._log_faults():
            faults.append(Condition(fault.state, "operator", fault.advice, fault.error))
        return faults

    def is_cut_off(self) -> bool:
        """Whether it may not read a topic without which it can neither report nor be commanded."""
        own = self._gateway.config.own_topics.always
        return any(f.state == "read_refused" and f.topic in own for f in self._log_faults())

    def _log_faults(self) -> list[LogFault]:
        return self._gateway.services.follower.faults() if self._gateway.services else []

    def config_is_refused(self) -> bool:
        (refused,) = self._gateway.metrics.config_refused.collect()
        return bool(refused.samples[0].value)

    def readings(self) -> Iterator[Reading]:
        for topic, state in {fault[:2] for fault in self._log_faults()}:
            yield Reading("bridge_log_fault", {"topic": topic, "state": state}, 1)
        snapshot = self.snapshot()
        for each in list[Fault | TaskView]([*snapshot.faults(), *snapshot.unsettled().values()]):
            labels: dict[str, str] = {"kind": each.kind, "task": each.name}
            if each.account:
                labels["account"] = each.account
            if each.condition.state == UNOWNED.state:
                yield Reading("bridge_task_unowned", labels, 1)
            if each.needs:
                about = {"state": each.condition.state, "who": each.needs}
                yield Reading("bridge_needs_person", labels | about, 1)

    def _only_elsewhere(self) -> set[TaskId]:
        """The tasks that run, although this replica's file does not have them."""
        since = max(self._dropped_at, time.time() - status.STALE_SECONDS)
        return self._gateway.board.reported_since(since).tasks().difference(self._plans)

    def _has_left(self, task: TaskId) -> bool:
        return task not in self._plans

    def _command_ended(self, command: Command) -> None:
        if isinstance(command.action, Forget):
            self.departures.look_at([command.home])
        elif isinstance(command.action, MoveEnd):
            self.departures.look_at([command.home, command.action.to])
        elif isinstance(command.action, EraseEnd):
            self.departures.look_again()

    async def _watch_other_replicas(self) -> None:
        before: set[Home] = set()
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            reported = self._gateway.board.reported_since(0)
            homes = {Home(task, reported[task][0].shard) for task in self._only_elsewhere()}
            self.departures.look_at(before - homes)
            before = homes

    def _warn_of(self, task: TaskId, remains: Remains) -> None:
        if not is_stopped(account_of(task, self._gateway.config), self._gateway.config):
            log.warning(
                "an endpoint has left the configuration",
                endpoint=task.name,
                advice=_advice_for_removed(task, remains, self._gateway.config),
            )


class Snapshot:
    """The cluster at one moment. Only `view` and `unsettled` decode a task's status."""

    def __init__(
        self, gateway: "Gateway", named_at: Mapping[TaskId, float], elsewhere: Set[TaskId]
    ) -> None:
        self.time = time.time()
        self._gateway = gateway
        self._named_at = named_at
        self._elsewhere = elsewhere
        self._reported = gateway.board.fresh(self.time)
        self._remains = gateway.overview.departures.remains
        self._letters = gateway.services.letters.counts() if gateway.services else {}

    def tasks(self) -> set[TaskId]:
        """All feeds and endpoints."""
        return {*self._gateway.plans, *self._elsewhere, *self._removed()}

    def unsettled(self) -> dict[TaskId, TaskView]:
        """Those that are not running, or need a person."""
        plans = self._gateway.plans
        suspects = self._reported.unsettled() | set(map(TaskId.parse, self._letters))
        tasks = {task for task in suspects if task in plans or task in self._elsewhere}
        tasks |= (plans.keys() - self._reported.tasks()) | self._removed()
        views = {task: self.view(task) for task in tasks}
        return {t: v for t, v in views.items() if v.needs or v.condition.state != "running"}

    def view(self, task: TaskId) -> TaskView:
        is_present = task in self._gateway.plans or task in self._elsewhere
        shard, found = (is_present and self._reported.get(task)) or (None, self._unreported(task))
        if self._gateway.services:  # the index of dead letters is fresher than the owner's report
            found.figures["dead_letters"] = self._letters.get(str(task), 0)
        config, condition = self._gateway.config, judged(found)
        account = account_of(task, config)
        is_customers = account in config.customers or account in config.refused
        if more := self._further_advice(task, condition, account if is_customers else None):
            advice = f"{condition.advice or ''} {more}".strip()
            condition = msgspec.structs.replace(condition, advice=advice)
        return TaskView(
            *task,
            account=account,
            needs=person_for(found, condition, is_customers),
            condition=condition,
            replica=shard.replica if shard else None,
            age_seconds=max(0.0, self.time - shard.time) if shard else None,
            figures=found.figures,
            attempts=found.attempts,
        )

    def faults(self) -> list[Fault]:
        gateway, config = self._gateway, self._gateway.config
        here = gateway.services.replica if gateway.services else "starting"
        by_replica = {shard.replica: shard.faults for shard in reversed(self._reported.shards)}
        by_replica[here] = gateway.overview.own_faults()
        if config.folder_fault:
            by_replica[here] = [*by_replica[here], _folder_unusable(config.folder_fault)]
        faults = [
            Fault("replica", replica, None, "operator", condition)
            for replica, conditions in sorted(by_replica.items())
            for condition in conditions
        ]
        for account, error in sorted(config.refused.items()):
            condition = _file_refused(error, stopped=not self._still_runs(account))
            faults.append(Fault("account", account, account, "customer", condition))
        return faults

    def _still_runs(self, refused: str) -> bool:
        """Only a replica that ran before the account's file broke has its last good version."""
        config = self._gateway.config
        if customer := config.customers.get(refused):
            return any(TaskId("feed", name) in self._reported for name in customer.feeds)
        return any(account_of(task, config) == refused for task in self._elsewhere)

    def _further_advice(self, task: TaskId, condition: Condition, customer: str | None) -> str:
        """What the task itself does not know."""
        plan = self._gateway.plans.get(task)
        is_down = condition.state == "down" and not is_on_our_side(condition)
        if is_down and isinstance(plan, EndpointPlan):
            for _, url, _ in plan.endpoint.routes():
                return f"It is called at {URL(url, encoded=True).origin()}."
        if condition.state == "not_found" and customer:
            return (
                "But if this name now belongs to another customer, first take the file out and "
                f"run `threadpage-bridge accounts erase {customer}`."
            )
        return ""

    def _removed(self) -> set[TaskId]:
        """Dead letters, like a backlog, stay under the name that their task had."""
        config = self._gateway.config
        return {
            task
            for task in [*self._remains, *map(TaskId.parse, self._letters)]
            if task.kind in ("feed", "endpoint")
            and task not in self._gateway.plans
            and task not in self._elsewhere
            and not is_stopped(account_of(task, config), config)
        }

    def _unreported(self, task: TaskId) -> TaskStatus:
        config = self._gateway.config
        if task in self._named_at:
            if self._named_at[task] >= self.time - status.STALE_SECONDS:
                return TaskStatus(*task, STARTING, {})
            is_refused = account_of(task, config) in config.refused
            return TaskStatus(*task, STOPPED if is_refused else UNOWNED, {})
        remains = self._remains.get(task)
        advice = _advice_for_removed(task, remains, config)
        figures = {"backlog_events": float(remains.backlog)} if remains else {}
        return TaskStatus(*task, Condition("removed", "operator", advice), figures)


def _advice_for_removed(task: TaskId, remains: Remains | None, config: Config) -> str:
    """Without `remains`, it has left only dead letters."""
    account, forget = account_of(task, config), f"`threadpage-bridge endpoints forget {task.name}`"
    count = remains.backlog if remains else 0
    left = f"It left with at least {count:,} undelivered event{'s' * (count != 1)}. " * (count > 0)
    if account and account not in config.accounts:
        return (
            f"{left}Account {account} is no longer configured. Put it back, or delete all that is "
            f"stored of it with `threadpage-bridge accounts erase {account}`."
        )
    if remains is None:
        return f"{dead_letter_advice(task)} To replay them, name another {task.kind} with --to."
    if remains.holds_notes:
        return (
            "Its notes are still stored. Turn mirror_notes on again (with flags: --with-content), "
            f"or delete them with {forget}."
        )
    if account is None:
        endpoints = [name for name in config.endpoints if ":" not in name]
    else:
        endpoints = [*config.customers[account].endpoints] if account in config.customers else []
    successor = endpoints[0] if len(endpoints) == 1 else "NEW_NAME"
    return (
        f"{left}Hand them on with `threadpage-bridge endpoints move {task.name} {successor}`, "
        f"or drop them with {forget}."
    )


def _file_refused(error: str, stopped: bool) -> Condition:
    if stopped:
        return msgspec.structs.replace(STOPPED, error=error)
    advice = "Its last good version runs until its file is valid again, or the replica restarts."
    return Condition("config_refused", "operator", advice, error)


def _folder_unusable(error: str) -> Condition:
    advice = "Restore accounts_dir. Until then, the customers run as they were."
    return Condition("accounts_dir_unusable", "operator", advice, error)
