"""The one follower of the log that a replica has. Everything that reads new events uses it.

    brokers --one fetch each--> follower --decode once, route by feed--> subscriptions
                                   ^                                          |
                                   '------ catch-up, for those left behind <--'

The follower stays at the end of each partition, its *head*. A subscription that has no room for
an event is left behind, and holds only an offset. When it has room again, a catch-up read serves
it and everyone near it, until it is back at the head.
"""

from bridge.log.follower.event_stream import EventStream
from bridge.log.follower.follower import Follower
from bridge.log.follower.places import Copied, Expired, Holds, Recreated, check_place
from bridge.log.follower.stretch import (
    MESSAGE_BYTES,
    Anchor,
    Logged,
    Stretch,
    decoder_of,
    origin_of,
)
from bridge.log.follower.subscription import Subscription, comes_too_early
from bridge.log.follower.topic import Head, LogFault

__all__ = [
    "MESSAGE_BYTES",
    "Anchor",
    "Copied",
    "EventStream",
    "Expired",
    "Follower",
    "Head",
    "Holds",
    "LogFault",
    "Logged",
    "Recreated",
    "Stretch",
    "Subscription",
    "check_place",
    "comes_too_early",
    "decoder_of",
    "origin_of",
]
