"""The cluster as an operator sees it, from the status that its owners have committed."""

import time
from collections.abc import Iterator, Set
from typing import cast

import msgspec

from bridge.commands import TaskId, TaskKind
from bridge.runtime.gateway import Gateway
from bridge.task import STARTING, Condition, RecentAttempt

_UNOWNED = Condition(
    "unowned",
    "operator",
    "No replica runs it. Check that the replicas reach the store, and all have it in their file.",
)
_DEAD_LETTERS = "Replay or discard its dead letters: threadpage-bridge dead-letters list."
_REMOVED = Condition(
    "removed", "operator", "It has left dead letters. Discard them, or replay them with --to."
)


class TaskView(msgspec.Struct, frozen=True):
    kind: TaskKind
    name: str
    condition: Condition
    replica: str | None  # its owner
    age_seconds: float | None  # of this status
    figures: dict[str, float]
    attempts: list[RecentAttempt]


def overview(gateway: Gateway) -> list[TaskView]:
    """Feeds, then endpoints, by name. Those with `condition.who` need a person."""
    now, unowned = time.time(), set(gateway.unowned())
    fresh, views = gateway.board.fresh(now), []
    for task in sorted({*gateway.plans, *fresh}, key=lambda task: (task.kind != "feed", task.name)):
        if task in fresh:
            report, status = fresh[task]
            figures = status.figures | _letters(gateway, task)
            condition = status.condition
            if figures.get("dead_letters") and not condition.who:
                condition = msgspec.structs.replace(condition, who="operator", advice=_DEAD_LETTERS)
            age = max(0.0, now - report.time)
            views.append(TaskView(*task, condition, report.replica, age, figures, status.attempts))
        else:
            condition = _UNOWNED if task in unowned else STARTING
            views.append(TaskView(*task, condition, None, None, _letters(gateway, task), []))
    return [*views, *_removed_tasks(gateway, {str(task) for task in (*gateway.plans, *fresh)})]


def _removed_tasks(gateway: Gateway, present: Set[str]) -> Iterator[TaskView]:
    """Dead letters stay under the name that their task had."""
    for owner in gateway.services.letters.tasks() if gateway.services else ():
        kind, _, name = owner.partition("/")
        if owner not in present and kind in ("feed", "endpoint"):
            task = TaskId(cast(TaskKind, kind), name)
            yield TaskView(*task, _REMOVED, None, None, _letters(gateway, task), [])


def _letters(gateway: Gateway, task: TaskId) -> dict[str, float]:
    """Fresher than the owner's last report."""
    return {"dead_letters": gateway.services.letters.count(str(task))} if gateway.services else {}
