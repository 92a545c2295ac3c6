"""The state that an endpoint is in, and who must do what."""

from datetime import UTC, datetime
from http import HTTPStatus
from itertools import islice

from bridge.delivery.delivery import Delivery
from bridge.delivery.queue import DeliveryQueue
from bridge.delivery.tally import Tally
from bridge.task import PAUSED_BY_OPERATOR, RUNNING, Condition

LASTING_FAILURES = 3  # of one event
LASTING_SECONDS = 20.0  # until an event's next try
LASTING_LIMIT_SECONDS = 900.0  # of 429s, with nothing delivered

_DOWN = "Repair the receiver. Its events wait, and delivery resumes by itself."
_WAITING = "Nothing: it waits as long as the receiver asks."
_LIMITED = "The receiver has taken nothing for a long time. Raise its rate limit. Its events wait."


def condition_of(name: str, queue: DeliveryQueue, tally: Tally, now: float) -> Condition:
    failure, breaker = tally.last_failure, queue.breaker
    error, commands = str(failure or ""), "threadpage-bridge endpoints"
    if queue.paused:
        return PAUSED_BY_OPERATOR
    if queue.gone:
        advice = f"The receiver answered 410. Its events wait for `{commands} resume {name}`."
        return Condition("gone", "operator", advice)
    is_limited = breaker.is_open and failure and failure.status == HTTPStatus.TOO_MANY_REQUESTS
    if breaker.failed_probes and not is_limited:
        return Condition("down", "operator", (failure and failure.advice) or _DOWN, error)
    if is_limited or breaker.held_until > now:
        waits_until = max(now, breaker.held_until)
        if waits_until - (tally.failing_since or now) > LASTING_LIMIT_SECONDS:
            return Condition("rate_limited", "operator", _LIMITED, error)
        return Condition("rate_limited", None, _WAITING, error)
    lasting = next((each for each in islice(queue.failing.values(), 20) if _lasts(each, now)), None)
    remedy = (
        f"Repair the receiver, then run `{commands} retry {name}`. "
        f"Or give up the oldest failing event with `{commands} skip {name}`."
    )
    if queue.at_parked_limit():
        advice = f"So many events wait behind failing ones that no more are read. {remedy}"
        return Condition(
            "parked_limit", "operator", advice, _described(lasting) if lasting else None
        )
    if lasting:
        advice = f"{failure.advice} {remedy}" if failure and failure.advice else remedy
        return Condition("retrying", "operator", advice, _described(lasting))
    return RUNNING


def _lasts(delivery: Delivery, now: float) -> bool:
    return _failures(delivery) >= LASTING_FAILURES or delivery.due > now + LASTING_SECONDS


def _failures(delivery: Delivery) -> int:
    return max(1, len(delivery.spent), delivery.failure.count if delivery.failure else 0)


def _described(delivery: Delivery) -> str:
    last = delivery.spent[-1] if delivery.spent else None
    parts = (last.status, last.answer[:200]) if last else (HTTPStatus.TOO_MANY_REQUESTS.value,)
    answer = ": ".join(str(part) for part in parts if part)
    due = datetime.fromtimestamp(delivery.due, UTC).strftime("at %Y-%m-%d %H:%M:%S UTC")
    count = _failures(delivery)
    return (
        f"event {delivery.message.id} has failed {count} time{'s' * (count != 1)}, last with "
        f"{answer}; it is tried again {due if delivery.due else 'now'}"
    )
