"""What a store says of its feeds and endpoints, read without starting any of them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import msgspec
import orjson

from bridge.config import Config, Feed
from bridge.config.customers import token_fingerprint
from bridge.config.roster import Trace, Traces
from bridge.feeds.state import KEY, Subscription
from bridge.runtime.state import read_states
from bridge.store import open_log
from bridge.task import CLAIMS

_TOKEN = "token "


class _FeedSummary(msgspec.Struct):
    """The part of a `FeedState` that matters here."""

    account: str | None = None
    current: Subscription | None = None


@dataclass(frozen=True)
class Stored:
    feeds: Mapping[str, Mapping[str, bytes]]
    endpoints: Mapping[str, list[str]]  # the claims of each

    @cached_property
    def _feeds_by_token(self) -> Mapping[str, list[str]]:
        feeds: dict[str, list[str]] = {}
        for feed, state in self.feeds.items():
            for claim in orjson.loads(state[CLAIMS]):
                if claim.startswith(_TOKEN):
                    feeds.setdefault(claim.removeprefix(_TOKEN), []).append(feed)
        return feeds

    @property
    def traces(self) -> Traces:
        """State of format 1 names no account. It is no customer's, and the rename guard has it."""
        urls: dict[str, set[str]] = defaultdict(set)
        for endpoint, claims in self.endpoints.items():
            if ":" in endpoint:
                urls[endpoint.partition(":")[0]].update(c.removeprefix("URL ") for c in claims)
        traces: dict[str, Trace] = {}
        for token, feeds in self._feeds_by_token.items():
            for state in map(self._state_of, feeds):
                if account := state.account:
                    so_far = traces.get(
                        account, Trace(frozenset(), frozenset(urls[account]), False)
                    )
                    has_read = so_far.has_read or state.current is not None
                    traces[account] = Trace(so_far.tokens | {token}, so_far.destinations, has_read)
        return traces

    def has_token_of(self, feed: Feed) -> bool:
        return token_fingerprint(feed.token) in self._feeds_by_token

    def subscription_of(self, feed: str) -> str | None:
        """The ID of the subscription that the feed reads."""
        current = self._state_of(feed).current
        return current.id if current else None

    def _state_of(self, feed: str) -> _FeedSummary:
        return msgspec.json.decode(self.feeds.get(feed, {}).get(KEY, b"{}"), type=_FeedSummary)


async def read_stored(config: Config) -> Stored:
    """Raises `StoreError`. A store that does not exist holds nothing."""
    async with open_log(config) as log:
        shards = await read_states(log, await log.extents(config.own_topics.state), (CLAIMS, KEY))
    tasks = [each for states in shards.values() for each in states.items() if CLAIMS in each[1]]
    return Stored(
        {task.name: state for task, state in tasks if task.kind == "feed"},
        {
            task.name: orjson.loads(state[CLAIMS])
            for task, state in tasks
            if task.kind == "endpoint"
        },
    )


async def read_traces(config: Config) -> Traces:
    return (await read_stored(config)).traces
