"""What a store says of its feeds and endpoints, read without starting any of them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import msgspec
import orjson

from bridge.config import Config, Feed
from bridge.events import fingerprint
from bridge.feeds.state import KEY, FeedState
from bridge.runtime.state import read_states
from bridge.store import open_log
from bridge.task import CLAIMS

_TOKEN = "token "


@dataclass(frozen=True)
class Stored:
    feeds: Mapping[str, Mapping[str, bytes]]
    endpoints: Mapping[str, list[str]]  # the claims of each

    @cached_property
    def tokens(self) -> Mapping[str, str]:
        """By each token's fingerprint, a feed that has used it."""
        return {token: feed for feed in self.feeds for token in self.tokens_of(feed)}

    def tokens_of(self, feed: str) -> Iterator[str]:
        for claim in orjson.loads(self.feeds[feed][CLAIMS]):
            if claim.startswith(_TOKEN):
                yield claim.removeprefix(_TOKEN)

    def has_token_of(self, feed: Feed) -> bool:
        return fingerprint(feed.token.get_secret_value()) in self.tokens

    def subscription_of(self, feed: str) -> str | None:
        """The ID of the subscription that the feed reads."""
        if (value := self.feeds.get(feed, {}).get(KEY)) is None:
            return None
        current = msgspec.json.decode(value, type=FeedState).current
        return current.id if current else None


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
