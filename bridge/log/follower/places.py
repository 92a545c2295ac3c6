"""Whether a stored place in a partition still means what it meant, and if not, where to go on."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from bridge.log.follower.stretch import Anchor
from bridge.log.follower.topic import Head

if TYPE_CHECKING:
    from bridge.log.follower.follower import Follower

_CLOCK_SKEW_SECONDS = 5.0  # between the replicas that write to one partition


@dataclass(frozen=True)
class Holds:
    pass


@dataclass(frozen=True)
class Expired:
    """Retention has passed the place."""

    offset: int


@dataclass(frozen=True)
class Copied:
    """The topic is a copy, in which the same records have other offsets. Nothing is missing."""

    offset: int


@dataclass(frozen=True)
class Recreated:
    """The topic no longer has the anchor. From `offset` on it has all that is as new or newer."""

    offset: int


Verdict = Holds | Expired | Copied | Recreated


async def check_place(
    follower: "Follower", head: Head, offset: int, anchor: Anchor | None, *, exact: bool = True
) -> Verdict:
    """`anchor` is the record at `offset`, or one before it: with `exact`, the last one before it.

    Raises a `StoreError`.
    """
    if not head.extent.first <= offset <= max(head.position, head.extent.end):
        await follower.look_at(head)
    first, end = head.extent.first, max(head.position, head.extent.end)
    if anchor is None or anchor.offset < first:
        if offset > end:
            return await _find_again(follower, head, anchor, offset)
        return Expired(first) if offset < first else Holds()
    if offset <= end and head.anchor and _is(anchor, head.anchor.offset, head.anchor.key):
        return Holds()
    if offset > end or anchor.offset >= end:
        return await _find_again(follower, head, anchor, offset)
    stretch = await follower.stretch_at(head, anchor.offset)
    key = stretch.key_at(anchor.offset)
    if head.topic.compacted and key is None:
        return Holds()
    if not _is(anchor, anchor.offset, key):
        return await _find_again(follower, head, anchor, offset)
    if exact and anchor.time and stretch.has_record_between(anchor.offset + 1, offset):
        return Copied(anchor.offset + 1)  # a copy has no transaction markers
    return Holds()


async def _find_again(
    follower: "Follower", head: Head, anchor: Anchor | None, offset: int
) -> Copied | Recreated:
    """By time and key. A copy keeps both."""
    if not (anchor and anchor.time):
        return Recreated(head.extent.first)
    position = await follower.offset_at(head, anchor.time - 0.001)
    while position < head.position:
        stretch = await follower.stretch_at(head, position)
        for found, message in stretch.between(position, stretch.end, None):
            if abs(message.time - anchor.time) < 0.002 and _is(anchor, None, stretch.key_at(found)):
                return Copied(found if anchor.offset >= offset else found + 1)
        last = stretch.last_anchor()
        if last and last.time > anchor.time + _CLOCK_SKEW_SECONDS:
            break
        position = stretch.end
    return Recreated(await follower.offset_at(head, anchor.time - _CLOCK_SKEW_SECONDS))


def _is(anchor: Anchor, offset: int | None, key: bytes | None) -> bool:
    return offset in (None, anchor.offset) and key is not None and key.endswith(anchor.key)
