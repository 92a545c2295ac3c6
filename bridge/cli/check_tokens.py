"""What `check` asks of ThreadPage: only what a running gateway cannot notice.

A read with no cursor and no wait moves nothing, and does not take over a waiting poll.
"""

import asyncio
import math
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing
from typing import NamedTuple
from uuid import uuid4

from pydantic import SecretStr

from bridge.cli.stored import Stored
from bridge.config import Account, Config, Feed, Limits
from bridge.feeds.conditions import condition_of
from bridge.http import Pools
from bridge.metrics import Metrics
from bridge.store.kafka import Finding
from bridge.threadpage import Client, Failure, Scheduler
from bridge.threadpage.budget import STEADY_SHARE
from bridge.threadpage.failure import UNREACHABLE

ACCOUNTS_AT_ONCE = 16

# A feed sits these out, so its own advice is to do nothing.
_PASSING = {
    "retrying": "Check api_url and the network, then run check again.",
    "rate_limited": "Run check again later.",
}
_NOT_THE_ACCOUNTS = ("retrying", "invalid_answer")


class _Probe(NamedTuple):
    subject: str
    feed: Feed
    subscription: str | None = None


class _Result(NamedTuple):
    finding: Finding
    is_accounts_own: bool = True  # and not due to the network, or to ThreadPage being down


async def examine_tokens(
    config: Config,
    accounts: Mapping[str, Account],
    stored: Stored,
    tell: Callable[[str, Finding, bool], None],
) -> None:
    """Accounts have separate limits, so several are asked at once. Findings keep their order."""
    probes: dict[str, list[_Probe]] = {name: [] for name in accounts}
    for probe in _probes((f for f in config.feeds.values() if f.account in accounts), stored):
        probes[probe.feed.account].append(probe)
    results = {name: asyncio.Queue[_Result](len(own)) for name, own in probes.items()}
    unasked, metrics = iter(accounts.items()), Metrics()

    async def ask() -> None:
        for name, account in unasked:
            async for result in _examine_account(pools, metrics, account.limits, probes[name]):
                results[name].put_nowait(result)

    async with aclosing(Pools()) as pools, asyncio.TaskGroup() as group:
        for number in range(ACCOUNTS_AT_ONCE):
            group.create_task(ask(), name=f"check {number}")
        for name, own in probes.items():
            for _ in own:
                tell(name, *await results[name].get())


def _probes(feeds: Iterable[Feed], stored: Stored) -> Iterator[_Probe]:
    """One for each subscription that is given or stored, and one for the other feeds of a token."""
    new: dict[SecretStr, list[Feed]] = defaultdict(list)
    for feed in feeds:
        if given := feed.subscription_id:
            yield _Probe(f"the token and subscription of feed {feed.name}", feed, given)
        elif kept := stored.subscription_of(feed.name):
            yield _Probe(f"the token and stored subscription of feed {feed.name}", feed, kept)
        else:
            new[feed.token].append(feed)
    for first, *others in new.values():
        more = f" and {len(others)} more" if others else ""
        yield _Probe(f"the token of feed {first.name}{more}", first)


async def _examine_account(
    pools: Pools, metrics: Metrics, limits: Limits, probes: Sequence[_Probe]
) -> AsyncIterator[_Result]:
    scheduler = Scheduler(spare_limits(limits, [probe.feed.token for probe in probes]))
    unreachable = False
    for subject, feed, subscription in probes:
        client = Client(
            pools,
            scheduler,
            metrics,
            feed.account,
            feed.api_url,
            feed.token,
            proxy=feed.proxy,
            tls=feed.tls,
        )
        if unreachable:
            text = f"{subject}: not checked, as ThreadPage is unreachable"
            yield _Result(Finding("error", text), is_accounts_own=False)
        elif hold := client.hold():
            seconds = math.ceil(hold.until - time.time())
            yield _Result(Finding("error", f"{subject}: not checked, rate limited for {seconds} s"))
        else:
            answer = await client.read(subscription or str(uuid4()))
            failure = answer if isinstance(answer, Failure) else None
            unreachable = failure is not None and failure.code == UNREACHABLE
            if failure is None or (failure.code == "not_found" and not subscription):
                yield _Result(Finding("ok", f"{subject}: accepted"))
            else:
                own = not unreachable and condition_of(failure).state not in _NOT_THE_ACCOUNTS
                yield _Result(Finding("error", f"{subject}: {_explain(failure)}"), own)


def spare_limits(limits: Limits, tokens: Sequence[SecretStr]) -> Limits:
    """The pace for one call with each of `tokens`.

    A few calls fit in what a busy gateway leaves of a minute; more are slowed to that share.
    """

    def share(limit: int, calls: int) -> int:
        spare = max(1, int(limit * (1 - STEADY_SHARE)))
        return limit if calls <= spare else spare

    most_on_a_token = max(Counter(tokens).values())
    return Limits(
        calls_per_minute=share(limits.calls_per_minute, len(tokens)),
        token_calls_per_minute=share(limits.token_calls_per_minute, most_on_a_token),
    )


def _explain(failure: Failure) -> str:
    condition = condition_of(failure)
    who = "The account's owner must act. " if condition.who == "owner" else ""
    lines = [
        condition.error,
        f"{who}{failure.advice or _PASSING.get(condition.state, condition.advice)}",
        condition.manage_url,
        condition.diagnostic_id and f"diagnostic_id: {condition.diagnostic_id}",
    ]
    return "\n".join(filter(None, lines))
