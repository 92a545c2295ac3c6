"""What a feed stores beside its repeat window. Changing it changes the stored format."""

from typing import Literal

import msgspec

from bridge.config import Feed
from bridge.events import fingerprint

KEY = "feed"

GapReason = Literal[
    "cursor_expired",
    "start_interrupted",
    "subscription_changed",
    "state_lost",
    "topic_recreated",
    "log_behind",
    "forgotten",
]


class Creation(msgspec.Struct, frozen=True):
    """The call that creates a subscription, stored before it is made so that it can be repeated."""

    operation_id: str
    body: str
    event_types: frozenset[str]


class Subscription(msgspec.Struct, omit_defaults=True):
    id: str | None = None  # None until the creation has answered
    creation: Creation | None = None  # None for one that the configuration named
    cursor: str | None = None
    cursor_time: float = 0.0  # when the cursor was first seen
    takes_over_at: str | None = None  # the predecessor's cursor before what it left to this one

    def move_to(self, cursor: str, now: float) -> bool:
        moved = cursor != self.cursor
        if moved:
            self.cursor, self.cursor_time = cursor, now
        return moved

    def serves(self, feed: Feed) -> bool:
        if feed.subscription_id:
            return self.id == feed.subscription_id
        return self.creation is not None and self.creation.event_types == set(feed.event_types)


class Walk(msgspec.Struct, omit_defaults=True):
    """A snapshot that is under way, or that has stopped."""

    id: str
    reason: str
    began: float
    listed: bool = False  # all threads are known
    threads: int = 0
    threads_done: int = 0
    notes: int = 0
    cursor: str | None = None  # of the list that is being read
    error: str | None = None


class FeedState(msgspec.Struct, omit_defaults=True):
    topic: str
    partition: int
    sequence: int = 0  # of the last event published
    in_partition: int = 0  # how many events this partition has taken
    current: Subscription | None = None  # it always has a cursor
    next: Subscription | None = None  # being set up, to follow `current`
    opening_gap: GapReason | None = None  # to announce with the first cursor
    snapshot_due: str | None = None  # and why. It follows any that is under way
    walk: Walk | None = None
    mirrored: bool = False
    published_at: float = 0.0  # when it last published. 0 in format 1
    account: str | None = None  # None in format 1
    gap_at: float = 0.0  # when it last announced a gap
    gap_reason: str = ""  # and why
    follows: str | None = None  # for the header of its first record in a new topic
    topic_id: str | None = None  # None if unknown, as in format 1
    store_id: str | None = None  # the ID of the state topic, likewise


def subscription_claim(subscription_id: str) -> str:
    return f"subscription {subscription_id}"


def token_claim(feed: Feed) -> str:
    return f"token {fingerprint(feed.token.get_secret_value())}"


def claims_of(feed: Feed, *subscriptions: Subscription | None) -> list[str]:
    """What tells this feed from others when its name changes. The token's claim is the last."""
    ids = {feed.subscription_id, *(each.id for each in subscriptions if each)}
    return [*sorted(subscription_claim(each) for each in ids if each), token_claim(feed)]
