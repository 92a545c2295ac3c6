"""Whether an endpoint has missed events that the log no longer has, and how it is told."""

import asyncio
import time
from typing import Literal

from bridge.delivery.state import EndpointState, Position
from bridge.events import GAP, Message, endpoint_source, own_event, source_of
from bridge.log.follower import Follower, Head
from bridge.task import Context, TaskId

GapReason = Literal["retention", "topic_recreated", "topic_deleted"]

REMOVAL_SECONDS = 24 * 3_600.0  # for which a compacted topic keeps a tombstone


def gap_message(
    endpoint: str, account: str | None, position: Position, reason: GapReason
) -> Message:
    topic, number = position.partition
    data = {"endpoint": endpoint, "reason": reason, "topic": topic}
    gap = own_event(GAP, data, data, number, position.first_needed, repr(position.last))
    return Message(
        gap.id.decode(),
        GAP,
        endpoint_source(endpoint),
        None,
        None,
        time.time(),
        gap.body,
        None,
        account,
    )


async def note_starting_sequences(context: Context, state: EndpointState) -> None:
    """What its feeds had published before the endpoint took them up is not its to miss."""
    for feed in state.feeds:
        source = source_of(feed).decode()
        if source not in state.sequences:
            last = await context.rename_guard.last_published(feed)
            is_earlier = last and 0 < last.time < state.added.get(feed, state.since)
            state.sequences[source] = last.sequence if last and is_earlier else 0


async def may_have_missed(context: Context, state: EndpointState, heads: list[Head]) -> bool:
    """After retention has passed its position. A feed numbers its events, so a hole shows."""
    if not state.feeds:
        return True
    for feed in state.feeds:
        source = source_of(feed).decode()
        seen = state.sequences.get(source, 0)
        last = await context.rename_guard.last_published(feed, fresh=True)
        if last is None:
            if not context.rename_guard.is_configured(TaskId("feed", feed)):
                return True
        elif last.sequence != seen:
            oldest = context.common.get(_OldestSequences, _OldestSequences)
            first = await oldest.find(context.follower, heads, source)
            if last.sequence < seen or first is None or first > seen + 1:
                return True
    return False


class _OldestSequences:
    """The oldest event that the log still has of each source. The endpoints share one reading."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._found: dict[Head, tuple[int, int, dict[str, int]]] = {}  # read from, and up to

    async def find(self, follower: Follower, heads: list[Head], source: str) -> int | None:
        async with self._lock:
            found = [await self._find_in(follower, head, source) for head in heads]
        return min(filter(None, found), default=None)

    async def _find_in(self, follower: Follower, head: Head, source: str) -> int | None:
        await follower.look_at(head)
        first, position, oldest = self._found.get(head, (-1, 0, {}))
        if first != head.extent.first:
            first, position, oldest = head.extent.first, head.extent.first, {}
        while source not in oldest and position < head.extent.end:
            stretch = await follower.stretch_at(head, position)
            for _, message in stretch.between(position, stretch.end, None):
                oldest.setdefault(message.source, int(message.sequence or 0))
            position = stretch.end
        self._found[head] = first, position, oldest
        return oldest.get(source)
