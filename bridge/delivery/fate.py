"""What has become of one event at one endpoint, judged from what is stored."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec

from bridge.config import EndpointSettings
from bridge.delivery import state as stored
from bridge.delivery.delivery import Delivery
from bridge.delivery.queue import lane_of
from bridge.delivery.sources import Selector
from bridge.events import Message
from bridge.log.dead_letters import Kept, SpentAttempt
from bridge.log.history import PastAttempt
from bridge.store.seam import Partition
from bridge.task import PAUSED

State = Literal["delivered", "waiting", "failing", "dead", "filtered"]


class LoggedEvent(NamedTuple):
    message: Message
    partition: Partition
    offset: int


class FateAttempt(msgspec.Struct, frozen=True):
    time: float
    seconds: float | None  # not kept for most successes
    status: int | None
    answer: str
    delivered: bool
    replay: bool = False


class Fate(msgspec.Struct, frozen=True):
    endpoint: str
    state: State
    reason: str
    attempts: list[FateAttempt]
    next_try: float | None = None
    dead_letter: str | None = None  # its ID


class Evidence(NamedTuple):
    state: Mapping[str, bytes]  # the endpoint's, with the watermark applied
    history: Sequence[PastAttempt]
    letter: Kept | None


def fate_of(
    name: str,
    endpoint: EndpointSettings,
    event: LoggedEvent,
    evidence: Evidence,
    is_configured: Callable[[str], bool],
) -> Fate:
    message, parked = event.message, list(stored.load_parked(evidence.state))
    own = next((each for each in parked if _is_same(each.message, message)), None)
    spent = own.spent if own else evidence.letter.letter.attempts if evidence.letter else ()
    attempts = _attempts(evidence.history, spent)
    lane = lane_of(endpoint.ordering, message)
    first = next(
        (each for each in parked if lane_of(endpoint.ordering, each.message) == lane), None
    )
    first = first if lane else own
    if own:
        return _parked_fate(name, own, first or own, attempts, evidence.state)
    if letter := evidence.letter:
        return Fate(name, "dead", letter.letter.reason, attempts, dead_letter=letter.id)
    if any(each.delivered for each in attempts):
        return Fate(name, "delivered", "", attempts)

    has_run = stored.KEY in evidence.state
    state = stored.decode(evidence.state) if has_run else stored.EndpointState(0.0)
    if rule := _broken_rule(endpoint, state, event, is_configured):
        return Fate(name, "filtered", rule, attempts)
    position = next((each for each in state.positions if each.partition == event.partition), None)
    if position and not position.pending([(event.offset, message)]):
        if attempts and not attempts[-1].delivered:
            return Fate(name, "dead", "it was given up, and its dead letter is gone", attempts)
        return Fate(name, "delivered", "the endpoint has passed it; no history says more", attempts)
    if attempts and not _hold(evidence.state):
        reason = "the receiver is down, and gets a probe at least every 10 s"
        return Fate(name, "failing", reason, attempts, _if_ahead(state.held_until))
    reason = _hold(evidence.state) or _ahead_of(event, position, first)
    return Fate(name, "waiting", reason, attempts)


def _parked_fate(
    name: str,
    own: Delivery,
    first: Delivery,
    attempts: list[FateAttempt],
    state: Mapping[str, bytes],
) -> Fate:
    if first is not own:
        return Fate(name, "waiting", _behind_failing(first), attempts, _if_ahead(first.due))
    if own.spent or own.due:
        return Fate(
            name, "failing", _hold(state) or "it waits for a retry", attempts, _if_ahead(own.due)
        )
    return Fate(name, "waiting", _hold(state) or "it is next", attempts)


def _if_ahead(due: float) -> float | None:
    """A retry that is overdue waits for the receiver to come back, and has no time."""
    return due if due > time.time() else None


def _broken_rule(
    endpoint: EndpointSettings,
    state: stored.EndpointState,
    event: LoggedEvent,
    is_configured: Callable[[str], bool],
) -> str | None:
    selector, message = Selector(endpoint, state, is_configured), event.message
    match selector.filter.broken_rule(message):
        case "account":
            return "it belongs to another account"
        case "feeds":
            return f"`feeds` does not list {message.feed}"
        case "event_types":
            return f"`event_types` does not match {message.type}"
        case "filter":
            return "`filter` is not true of it"
    if message.time < state.topics_since.get(event.partition.topic, state.since) - 0.001:
        return "it was published before the endpoint's `start`"
    if selector.is_too_early(message):
        return f"it was published before {message.feed} was added to `feeds`"
    return None


def _hold(state: Mapping[str, bytes]) -> str | None:
    if PAUSED in state:
        return "the endpoint is paused"
    if stored.KEY not in state:
        return "the endpoint has not started yet"
    return "the receiver answered 410" if stored.decode(state).gone else None


def _ahead_of(event: LoggedEvent, position: stored.Position | None, first: Delivery | None) -> str:
    if first:
        return _behind_failing(first)
    if position and position.last and position.last[0] == position.first_needed < event.offset:
        oldest = position.last[1].decode(errors="replace")
        return f"behind earlier events, the oldest of which is {oldest}"
    return "it is next"


def _behind_failing(first: Delivery) -> str:
    return f"behind event {first.message.id}, which waits for a retry"


def _attempts(history: Sequence[PastAttempt], spent: Sequence[SpentAttempt]) -> list[FateAttempt]:
    """The attempts that an event has spent are stored with it too, and outlast the history."""
    attempts = [
        FateAttempt(at, seconds, status, answer, outcome == "delivered", bool(replay))
        for _, _, at, outcome, status, answer, seconds, replay in map(
            msgspec.structs.astuple, history
        )
    ]
    known = {each.time for each in attempts}
    attempts += [
        FateAttempt(each.time, each.seconds, each.status, each.answer, delivered=False)
        for each in spent
        if each.time not in known
    ]
    return sorted(attempts, key=lambda each: each.time)


def _is_same(parked: Message, message: Message) -> bool:
    return (parked.id, parked.source) == (message.id, message.source)
