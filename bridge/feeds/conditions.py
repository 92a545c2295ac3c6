"""What each of ThreadPage's errors means for a feed: its state, and who must do what."""

import msgspec

from bridge.backoff import Backoff
from bridge.task import Condition
from bridge.threadpage import Failure
from bridge.threadpage.failure import INVALID_ANSWER

RETRY = Backoff(first=0.25, longest=30.0)  # for what passes by itself
PROBE = Backoff(first=5.0, longest=60.0)  # for what waits for a person

_RATE_LIMITED = Condition("rate_limited", advice="Nothing: it waits as long as ThreadPage asks.")
DISPLACED = Condition(
    "displaced",
    "operator",
    "Another reader is polling this subscription. Stop it, or give each its own.",
)
_RETRYING = Condition("retrying", advice="Nothing yet: ThreadPage is not answering properly.")
_REJECTED = Condition(
    "rejected", "operator", "ThreadPage refuses the call. Check api_url and event_types."
)
_PLAN = Condition("plan_required", "owner", "Pull feeds need the Pro plan with Sync turned on.")

# The HTTP status of several of these is unknown, so the code alone decides.
_BY_CODE = {
    "subscription_paused": Condition(
        "paused",
        "operator",
        "Run `threadpage-bridge feeds resume NAME`. ThreadPage keeps the events.",
    ),
    "paused_by_owner": Condition(
        "paused_by_owner", "owner", "Only the owner can resume the feed, in ThreadPage."
    ),
    "connection_paused": Condition(
        "connection_paused", "owner", "Resume the connection in ThreadPage."
    ),
    "token_expired": Condition(
        "token_expired", "owner", "Renew the token in ThreadPage. The same token then works again."
    ),
    "invalid_token": Condition(
        "token_invalid", "operator", "Get a new token from the owner, and configure it."
    ),
    "reconnect_required": Condition(
        "reconnect_required", "owner", "Reconnect the integration in ThreadPage."
    ),
    "read_not_allowed": Condition(
        "not_allowed", "owner", "Give the connection a level that may read, in ThreadPage."
    ),
    "pro_required": _PLAN,
    "cloud_required": _PLAN,
    "entitlement_required": _PLAN,
    "not_found": Condition(
        "not_found",
        "operator",
        "ThreadPage has no such subscription for this token. Restore the token that made it, or "
        "start anew, with a gap: `threadpage-bridge feeds forget NAME`.",
    ),
    "quota_exhausted": Condition(
        "quota_exhausted", "owner", "The month's quota is used up. Wait, or change the plan."
    ),
    INVALID_ANSWER: Condition(
        "invalid_answer",
        advice="The answer is not ThreadPage's. Check api_url and any proxy.",
    ),
}


_TOKEN_REPLACED = Condition(
    "not_found",
    "operator",
    "The feed's token was replaced, and the new one cannot read the subscription that holds the "
    "feed's place. To go on from there, put the old token back. To start from now with the new "
    "one, with a gap, run `threadpage-bridge feeds forget NAME`. If the new token is another "
    "project's, give that project a store of its own instead.",
)


def condition_of(failure: Failure, feed: str = "NAME", token_replaced: bool = False) -> Condition:
    known = _BY_CODE.get(failure.code) or _by_status(failure.status)
    if token_replaced and known.state == "not_found":
        known = _TOKEN_REPLACED
    return msgspec.structs.replace(
        known,
        advice=failure.advice or (known.advice or "").replace("NAME", feed),
        error=f"{failure.code}: {failure.message}",
        manage_url=failure.manage_url,
        diagnostic_id=failure.diagnostic_id,
    )


def lasting(condition: Condition) -> Condition:
    """The same once it has gone on for too long to pass by itself."""
    if condition.who or condition.state == _RATE_LIMITED.state:
        return condition
    cause = condition.advice
    if cause == _RETRYING.advice:
        cause = "Check api_url, the network and whether ThreadPage is down."
    advice = f"Every call to ThreadPage has failed for over a minute. {cause}"
    return msgspec.structs.replace(condition, who="operator", advice=advice)


def held_by(code: str) -> Condition:
    return _BY_CODE.get(code, _RATE_LIMITED)


def throttled(cause: str) -> Condition:
    return Condition("throttled", "operator", f"Events flow, but late: {cause}", cause)


def snapshot_stopped(feed: str, error: str) -> Condition:
    advice = (
        "Events flow, but ThreadPage answered a list in a way that the gateway does not know. "
        f"Try again with `threadpage-bridge feeds snapshot {feed}`."
    )
    return Condition("snapshot_stopped", "operator", advice, error)


def pause_after(failure: Failure, failures: int) -> float:
    if failure.retry_after:
        return failure.retry_after
    return (PROBE if condition_of(failure).who else RETRY).after(failures)


def _by_status(status: int | None) -> Condition:
    if status == 429:
        return _RATE_LIMITED
    return _RETRYING if status is None or status == 408 or status >= 500 else _REJECTED
