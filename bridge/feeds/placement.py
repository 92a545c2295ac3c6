"""Where a feed's events go. It keeps one partition, and never starts over in silence.

A feed's state names the two topics that it was written beside: that of its events, and that of the
state. If only the first has been created anew, the events are gone. If the second has, the store is
a copy or was restored, so the state and the log may stem from different moments. The feed then
compares its sequence with the last one in the log.
"""

import time
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from bridge.config import Feed
from bridge.feeds.state import KEY, FeedState, GapReason, claims_of
from bridge.store.seam import Partition, Refused, Topic
from bridge.task import COPIED, ERASED, LOST, Context

_OVERLAP_IDS = 10_000  # more than one transaction holds: a copy may end in the middle of one
_CLOCK_SLACK_SECONDS = 3_600.0


class Placement(NamedTuple):
    state: FeedState
    gap: GapReason | None = None  # to announce at once
    logged: Sequence[bytes] = ()  # IDs in the log that the repeat window may lack


async def place(context: Context, feed: Feed, topic: Topic) -> Placement:
    """The feed's state, fitted to its topic as that is now."""
    store_id = (await context.store.topic(context.topics.state)).id
    if KEY not in context.state:
        placement = Placement(await _first_state(context, feed, topic))
    else:
        state = msgspec.json.decode(context.state[KEY], type=FeedState)
        if state.current is None:
            state.opening_gap = state.opening_gap or "start_interrupted"
        if state.topic == feed.topic:
            placement = await _verified(context, feed, state, topic, store_id)
        else:
            await _move(context, feed, state, topic)
            placement = Placement(state)
        if LOST in context.state:
            placement = placement._replace(gap="state_lost")
    state = placement.state
    if state.partition >= topic.partitions:
        state.partition, state.in_partition = _chosen(feed, topic), 0
    state.account, state.topic_id, state.store_id = feed.account, topic.id, store_id
    return placement


def _chosen(feed: Feed, topic: Topic) -> int:
    return zlib.crc32(feed.name.encode()) % topic.partitions


async def _first_state(context: Context, feed: Feed, topic: Topic) -> FeedState:
    guard = context.rename_guard
    await guard.ensure_new(context.id, claims_of(feed))
    state = FeedState(feed.topic, _chosen(feed, topic))
    state.snapshot_due = "initial" if feed.snapshot == "initial" else None
    if last := await guard.published_before_forgetting(context.id):
        state.opening_gap = None if ERASED in context.state else "forgotten"
    else:
        if LOST in context.state or COPIED in context.state:
            last = (await guard.tail(feed.topic, feed.name, 0, 0.0, 0)).last
        else:
            last = await guard.published_before_state(feed.topic, feed.name)
        state.opening_gap = "state_lost" if last or LOST in context.state else None
    if last:
        state.partition, state.sequence = last
    return state


async def _move(context: Context, feed: Feed, state: FeedState, topic: Topic) -> None:
    """Its first record there says where the earlier ones end, so that readers keep the order."""
    left = Partition(state.topic, state.partition)
    state.topic, state.partition, state.in_partition = feed.topic, _chosen(feed, topic), 0
    if state.follows is None and state.sequence:
        try:
            extent = (await context.store.log.extents(left.topic)).get(left)
        except Refused:
            extent = None  # then no endpoint of this gateway reads that topic either
        state.follows = f"{left.topic}:{left.number}:{extent.end if extent else 0}"
    elif state.follows and state.follows.startswith(f"{state.topic}:"):
        state.partition, state.follows = int(state.follows.split(":")[1]), None


async def _verified(
    context: Context, feed: Feed, state: FeedState, topic: Topic, store_id: str
) -> Placement:
    if state.sequence and state.follows is None:  # it has records in this topic
        same_store = state.store_id in (None, store_id) and LOST not in context.state
        if same_store and state.topic_id not in (None, topic.id):
            state.in_partition = 0
            return Placement(state, "topic_recreated")
        extents = await context.store.log.extents(feed.topic)
        extent = extents.get(Partition(feed.topic, state.partition))
        if same_store and extent and extent.end >= state.in_partition:
            return Placement(state)
    elif state.store_id in (None, store_id):
        return Placement(state)
    return await _compared_with_log(context, feed, state, topic, store_id)


async def _compared_with_log(
    context: Context, feed: Feed, state: FeedState, topic: Topic, store_id: str
) -> Placement:
    after, since = state.sequence - _OVERLAP_IDS, state.published_at - _CLOCK_SLACK_SECONDS
    last, ids = await context.rename_guard.tail(
        feed.topic, feed.name, after, max(since, 0.0), feed.repeat_window.ids
    )
    state.in_partition = 0  # offsets differ from one cluster to the next
    if last and last.sequence >= state.sequence:
        if last.sequence > state.sequence:
            state.published_at, state.follows = time.time(), None
        state.partition, state.sequence = last
        return Placement(state, logged=ids)
    if last:
        state.partition = last.partition
    expired = last is None and 0 < state.published_at < time.time() - topic.retention
    if expired or not state.sequence or state.follows:
        return Placement(state)
    return Placement(
        state, "topic_recreated" if state.store_id in (None, store_id) else "log_behind"
    )
