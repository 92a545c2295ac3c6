"""Where a feed's events go. It keeps one partition, and never starts over in silence."""

import zlib

import msgspec

from bridge.config import Feed
from bridge.feeds.state import KEY, FeedState, GapReason, claims_of
from bridge.store.seam import Partition
from bridge.task import Context


async def place(context: Context, feed: Feed) -> tuple[FeedState, GapReason | None]:
    """The feed's state, fitted to its topic as that is now, and a gap to announce at once."""
    topic = await context.store.topic(feed.topic)
    chosen = zlib.crc32(feed.name.encode()) % topic.partitions
    if KEY not in context.state:
        state = await _first_state(context, feed, chosen)
        state.partition %= topic.partitions  # its predecessor may have had another topic
        state.snapshot_due = "initial" if feed.snapshot == "initial" else None
        return state, None

    state = msgspec.json.decode(context.state[KEY], type=FeedState)
    if state.current is None:
        state.opening_gap = state.opening_gap or "start_interrupted"
    moved = state.topic != feed.topic
    if not moved:
        extents = await context.store.log.extents(feed.topic)
        extent = extents.get(Partition(feed.topic, state.partition))
        if extent and extent.end >= state.in_partition:
            return state, None
    state.topic, state.partition, state.in_partition = feed.topic, chosen, 0
    return state, None if moved else "topic_recreated"


async def _first_state(context: Context, feed: Feed, partition: int) -> FeedState:
    await context.rename_guard.ensure_new(context.id, claims_of(feed))
    if last := await context.rename_guard.published_before_forgetting(context.id):
        return FeedState(feed.topic, last.partition, last.sequence, opening_gap="forgotten")
    if last := await context.rename_guard.published_before_state(feed.topic, feed.name):
        return FeedState(feed.topic, last.partition, last.sequence, opening_gap="state_lost")
    return FeedState(feed.topic, partition)
