"""Fills one page for a reader. Its place moves only past what it was given, or may not see."""

import random
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field

from bridge.events import Message
from bridge.log.follower import Follower, Head, Holds, Stretch, check_place, comes_too_early
from bridge.outlets.pull.cursors import ReaderPosition

PAGE_EVENTS = 1_000
PAGE_BYTES = 2**20  # a page ends with the event that passes this
STRETCHES = 16  # of one partition, that a page may pass without becoming full


class Expired(Exception):
    """The cursor is not this reader's, or the log no longer has its place."""

    def __init__(self, resync_cursor: str) -> None:
        self.resync_cursor = resync_cursor


@dataclass
class ReaderPage:
    bodies: list[bytes] = field(default_factory=list)
    size: int = 0
    has_more: bool = False
    cursor: str = ""
    is_out_of_order: bool = False  # the next events must wait for others that cannot be read yet

    def is_full(self) -> bool:
        return len(self.bodies) >= PAGE_EVENTS or self.size >= PAGE_BYTES


async def locate(follower: Follower, heads: Sequence[Head], place: ReaderPosition) -> bool:
    """Give it an offset that holds in each partition. Returns whether all that it had did."""
    holds = True
    for head in heads:
        partition = head.partition
        if partition not in place.positions:
            place.positions[partition] = await follower.offset_at(head, place.since)
            if place.positions[partition] < head.position:
                place.caught_up_at = 0.0
            continue
        offset, anchor = place.positions[partition], place.anchors.get(partition)
        verdict = await check_place(follower, head, offset, anchor)
        if not isinstance(verdict, Holds):
            place.move(partition, verdict.offset, None)
            holds = False
        elif offset == head.position and head.anchor:
            place.move(partition, offset, head.anchor)
    return holds


async def fill(
    page: ReaderPage,
    follower: Follower,
    heads: Sequence[Head],
    place: ReaderPosition,
    feeds: Set[str] | None,
    takes: Callable[[Message], bool],
) -> None:
    unread = [head for head in heads if place.positions[head.partition] < head.position]
    random.shuffle(unread)  # or a busy feed would starve the others
    for head in unread:
        for _ in range(STRETCHES):
            position = place.positions[head.partition]
            if position >= head.position or page.is_full():
                break
            stretch = await follower.stretch_at(head, position)
            if not _take(page, head, stretch, place, feeds, takes, heads):
                break
    page.has_more = any(place.positions[head.partition] < head.position for head in unread)


def _take(
    page: ReaderPage,
    head: Head,
    stretch: Stretch,
    place: ReaderPosition,
    feeds: Set[str] | None,
    takes: Callable[[Message], bool],
    heads: Sequence[Head],
) -> bool:
    """Returns whether it got to the stretch's end."""
    too_early = {
        each.offset
        for each in stretch.predecessors
        for old in heads
        if old.partition == each.partition
        and comes_too_early(each, old.topic, place.positions[old.partition])
    }
    for offset, message in stretch.between(place.positions[head.partition], stretch.end, feeds):
        is_taken = takes(message)
        if offset in too_early or (is_taken and page.is_full()):
            page.is_out_of_order = offset in too_early
            place.move(head.partition, offset, stretch.anchor_at(offset, message))
            return False
        if is_taken:
            page.bodies.append(message.body)
            page.size += len(message.body)
    place.move(
        head.partition, stretch.end, stretch.last_anchor() or place.anchors.get(head.partition)
    )
    return True
