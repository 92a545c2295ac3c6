"""The one rule for whether a feed or endpoint needs a person, and which person.

`status`, its exit code, the console and the gauge `bridge_needs_person` all follow it.
"""

from typing import Literal

import msgspec

from bridge.commands import TaskId
from bridge.http import Culprit
from bridge.runtime.status import TaskStatus
from bridge.task import PAUSED_BY_OPERATOR, RUNNING, Condition

Person = Literal["operator", "owner", "customer"]

UNWELL_SECONDS = 300.0
SILENT_FEED_SECONDS = 300.0  # a feed that is well gets a page about every 25 s
CURSOR_NOTICE_SECONDS = 3 * 86_400.0  # outlasts a weekend
OLD_EVENT_SECONDS = 900.0  # leaves room for an event's first retries
GAP_SECONDS = 3_600.0

STOPPED = Condition("stopped", "operator", "Nothing of the account runs until its file is valid.")
WELL_STATES = (RUNNING.state, PAUSED_BY_OPERATOR.state)
_GAP_CAUSES = {
    "cursor_expired": "Its cursor had expired (cursor_expired).",
    "start_interrupted": "Its first start was interrupted (start_interrupted).",
    "subscription_changed": "Its subscription was replaced (subscription_changed).",
    "state_lost": "The stored state had vanished, and was begun anew (state_lost). On Kafka, find "
    "out who deleted the state topic.",
    "topic_recreated": "Its topic had been deleted and created anew (topic_recreated).",
    "log_behind": "The log lacked events that it had published (log_behind).",
    "forgotten": "An operator had it forgotten (forgotten).",
}
_FEED_STATES_FOR_A_CUSTOMER = ("token_invalid", "displaced", "rejected")
_ENDPOINT_STATES_FOR_THE_OPERATOR = (
    *("starting", "store_unavailable", "blocked", "failed", "unowned", "removed"),
)


def judged(status: TaskStatus) -> Condition:
    """The task's condition. `who` is also set if its figures show that a person is needed."""
    condition = status.condition
    if condition.who is None and (advice := _advice_from_figures(status)):
        return msgspec.structs.replace(condition, who="operator", advice=advice)
    return condition


def is_calm(status: TaskStatus) -> bool:
    return status.condition.state == RUNNING.state and judged(status).who is None


def person_for(status: TaskStatus, condition: Condition, of_customer: bool) -> Person | None:
    """A customer's token and receiver are the customer's to repair."""
    if condition.who is None or not of_customer:
        return condition.who
    if condition.state == STOPPED.state:
        theirs = True
    elif status.kind == "feed":
        theirs = condition.who == "owner" or condition.state in _FEED_STATES_FOR_A_CUSTOMER
    else:
        ours = condition.state in _ENDPOINT_STATES_FOR_THE_OPERATOR or _had_a_gap(status)
        ours |= is_on_our_side(condition)
        # Once the receiver works again, only an operator can replay what it refused.
        ours |= status.condition.state in WELL_STATES and bool(status.figures.get("dead_letters"))
        theirs = not ours and not status.name.startswith("mirror:")
    return "customer" if theirs else "operator"


def is_on_our_side(condition: Condition) -> bool:
    """Whether requests fail before they leave for the server, as the advice then says."""
    advice = condition.advice or ""
    return Culprit.PROXY.value in advice or Culprit.MACHINE.value in advice


def dead_letter_advice(task: TaskId) -> str:
    return (
        "It has dead letters. Replay or discard them after a look at "
        f"`threadpage-bridge dead-letters list --{task.kind} {task.name}`."
    )


def _advice_from_figures(status: TaskStatus) -> str | None:
    kind, name, figures = status.kind, status.name, status.figures
    paused = status.condition.state == PAUSED_BY_OPERATOR.state
    if status.unwell_seconds > UNWELL_SECONDS:
        return (
            f"It has not worked normally for {status.unwell_seconds / 60:,.0f} minutes. "
            f"The last error and the gateway's log say why."
        )
    if figures.get("cursor_expiry_seconds", CURSOR_NOTICE_SECONDS) < CURSOR_NOTICE_SECONDS:
        return "It will miss events unless it polls before its cursor expires. " + (
            f"Run `threadpage-bridge feeds resume {name}`."
            if paused
            else "See the gateway's log for why it does not."
        )
    if figures.get("last_poll_age_seconds", 0) > SILENT_FEED_SECONDS:
        return (
            "ThreadPage has not answered it for minutes. "
            f"Start it again with `threadpage-bridge feeds retry {name}`."
        )
    if _had_a_gap(status):
        unknown = "The bridge.gap event and the gateway's log say why."
        why = next(
            (text for key, text in _GAP_CAUSES.items() if f"last_gap_{key}" in figures), None
        )
        return (
            "It announced a gap in the last hour, so consumers may have missed events. "
            f"{why or unknown}"
        )
    if figures.get("dead_letters"):
        return dead_letter_advice(TaskId(kind, name))
    waits_on_purpose = paused or figures.get("replaying")
    if figures.get("oldest_event_age_seconds", 0) > OLD_EVENT_SECONDS and not waits_on_purpose:
        return (
            f"Its oldest event has waited over {OLD_EVENT_SECONDS / 60:.0f} minutes. "
            "Check that the receiver keeps up, and that rate_limit and concurrency allow enough."
        )
    return None


def _had_a_gap(status: TaskStatus) -> bool:
    return status.figures.get("last_gap_age_seconds", GAP_SECONDS) < GAP_SECONDS
