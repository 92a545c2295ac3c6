"""What `check` asks of the store and of ThreadPage: only what a running gateway cannot notice.

A read with no cursor and no wait moves nothing, and does not take over a waiting poll.
"""

import asyncio
import math
import os
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from contextlib import aclosing
from typing import NamedTuple
from uuid import uuid4

from pydantic import SecretStr

from bridge.cli.left_behind import has_embedded_place, is_new_to, moving_advice
from bridge.cli.stored import Stored, read_stored
from bridge.config import Config, Feed, Limits, Source, Tls
from bridge.feeds.conditions import condition_of
from bridge.http import Pools
from bridge.metrics import Metrics
from bridge.store import open_log
from bridge.store.kafka import Finding, diagnose
from bridge.store.seam import StoreError
from bridge.store.sqlite.database import path_of
from bridge.threadpage import Client, Failure, Scheduler
from bridge.threadpage.budget import STEADY_SHARE
from bridge.threadpage.failure import UNREACHABLE
from bridge.tls import TlsError, client_context

ACCOUNTS_AT_ONCE = 16

# A feed sits these out, so its own advice is to do nothing.
_PASSING = {
    "retrying": "Check api_url and the network, then run check again.",
    "rate_limited": "Run check again later.",
}


class _Probe(NamedTuple):
    subject: str
    feed: Feed
    subscription: str | None = None


async def examine(source: Source, config: Config, tell: Callable[[Finding], None]) -> None:
    if config.kafka:
        findings = await diagnose(config.name, config.kafka, config.topics, config.history)
    else:
        findings = [await _examine_embedded(config)]
    for finding in findings:
        tell(finding)
    stored = Stored({}, {})
    try:
        if all(finding.level != "error" for finding in findings):
            stored = await read_stored(config)
            if source.path and is_new_to(stored, config) and await has_embedded_place(config):
                tell(Finding("error", moving_advice(source, config)))
    except StoreError as error:
        tell(Finding("error", f"the feeds' stored subscriptions cannot be read: {error}"))
    for name, endpoint in config.endpoints.items():
        if endpoint.tls:
            tell(_examine_tls(name, endpoint.tls))
    await _examine_accounts(config, stored, tell)


async def _examine_accounts(
    config: Config, stored: Stored, tell: Callable[[Finding], None]
) -> None:
    """Accounts have separate limits, so several are asked at once. Findings keep their order."""
    probes: dict[str, list[_Probe]] = {name: [] for name in config.accounts}
    for probe in _probes(config.feeds.values(), stored):
        probes[probe.feed.account].append(probe)
    findings = {name: asyncio.Queue[Finding](len(own)) for name, own in probes.items()}
    unasked, metrics = iter(config.accounts.items()), Metrics()

    async def ask() -> None:
        for name, account in unasked:
            async for finding in _examine_account(pools, metrics, account.limits, probes[name]):
                findings[name].put_nowait(finding)

    async with aclosing(Pools()) as pools, asyncio.TaskGroup() as group:
        for number in range(ACCOUNTS_AT_ONCE):
            group.create_task(ask(), name=f"check {number}")
        for name, own in probes.items():
            for _ in own:
                tell(await findings[name].get())


async def _examine_embedded(config: Config) -> Finding:
    folder, file = config.data_dir, path_of(config.name, config.data_dir)
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    remedy = "set data_dir to a folder that you can write to"
    if not (os.access(nearest, os.W_OK | os.X_OK) and nearest.is_dir()):
        return Finding("error", f"{nearest} is not a writable folder; {remedy}")
    if not file.exists():
        return Finding("ok", f"the embedded store will be created in {folder}")
    if not os.access(file, os.R_OK | os.W_OK):
        return Finding("error", f"{file} is not writable; change its owner, or {remedy}")
    try:
        async with open_log(config) as log:
            await log.extents(config.own_topics.state)
    except StoreError as error:
        return Finding("error", str(error))
    return Finding("ok", f"the embedded store in {folder} is usable")


def _examine_tls(endpoint: str, tls: Tls) -> Finding:
    try:
        client_context(tls)
    except TlsError as error:
        return Finding("error", f"endpoint {endpoint}: {error}")
    return Finding("ok", f"the TLS files of endpoint {endpoint} are usable")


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
) -> AsyncIterator[Finding]:
    scheduler = Scheduler(spare_limits(limits, [probe.feed.token for probe in probes]))
    unreachable = False
    for subject, feed, subscription in probes:
        client = Client(pools, scheduler, metrics, feed.account, feed.api_url, feed.token)
        if unreachable:
            yield Finding("error", f"{subject}: not checked, as ThreadPage is unreachable")
        elif hold := client.hold():
            seconds = math.ceil(hold.until - time.time())
            yield Finding("error", f"{subject}: not checked, rate limited for {seconds} s")
        else:
            answer = await client.read(subscription or str(uuid4()))
            failure = answer if isinstance(answer, Failure) else None
            unreachable = failure is not None and failure.code == UNREACHABLE
            if failure is None or (failure.code == "not_found" and not subscription):
                yield Finding("ok", f"{subject}: accepted")
            else:
                yield Finding("error", f"{subject}: {_explain(failure)}")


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
        f"{who}{_PASSING.get(condition.state, condition.advice)}",
        condition.manage_url,
        condition.diagnostic_id and f"diagnostic_id: {condition.diagnostic_id}",
    ]
    return "\n".join(filter(None, lines))
