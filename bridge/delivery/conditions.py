"""The state that an endpoint is in, and who must do what."""

from http import HTTPStatus

from bridge.delivery.kind import Answer
from bridge.delivery.queue import DeliveryQueue
from bridge.task import PAUSED_BY_OPERATOR, RUNNING, Condition

_GONE = Condition(
    "gone",
    "operator",
    "The receiver answered 410. Its events wait for `threadpage-bridge endpoints resume`.",
)
_PARKED_LIMIT = Condition(
    "parked_limit",
    "operator",
    "So many events wait behind failing ones that no more are read. "
    "Repair the receiver, then `threadpage-bridge endpoints retry` or `skip`.",
)
_DOWN = "Repair the receiver. Its events wait, and delivery resumes by itself."
_WAITING = "Nothing: it waits as long as the receiver asks."


def condition_of(queue: DeliveryQueue, failure: Answer | None, now: float) -> Condition:
    error = str(failure or "")
    if queue.paused:
        return PAUSED_BY_OPERATOR
    if queue.gone:
        return _GONE
    limited = queue.breaker.down and failure and failure.status == HTTPStatus.TOO_MANY_REQUESTS
    if queue.breaker.confirmed_down and not limited:
        return Condition("down", "operator", _DOWN, error)
    if limited or queue.breaker.held_until > now:
        return Condition("rate_limited", None, _WAITING, error)
    return _PARKED_LIMIT if queue.at_parked_limit() else RUNNING
