"""What a migration keeps in the first shard of its two stores. It is part of the stored format."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import msgspec

from bridge.events import Record
from bridge.runtime.state import CLOSED, SHARD, format_stamp, to_record
from bridge.store.seam import Partition
from bridge.task import TaskId

T = TypeVar("T")

MIGRATION = TaskId("shard", "migration")
DEPARTURE = "departure"
ARRIVAL = "arrival"
LANDING = "landing/"


class Departure(msgspec.Struct):
    """In the source, for as long as it is closed."""

    id: str
    to: str  # for people


class TopicCopy(msgspec.Struct):
    target: str
    partitions: int  # of the target, when the copy began
    next: dict[int, int]  # for each partition of the source, where the copy goes on
    records: int = 0
    ends: dict[int, int] | None = None  # of the target's partitions, once the copy is complete


class Arrival(msgspec.Struct):
    """In the target. It stays, so that a migration back knows what the source still has."""

    id: str
    origin: str  # for people
    topics: dict[str, TopicCopy] = {}  # by their names in the source
    finished: bool = False


class Landing(msgspec.Struct):
    """Where the places that endpoints refer to are among the records of one commit.

    A store tells offsets only after a commit. So places are counted from the commit's first record
    in each of the target's partitions, and `bases` is stored with the next commit.
    """

    topic: str  # of the source
    floors: dict[int, int]  # the ends of the target's partitions before the commit
    counts: dict[int, int]  # the commit's records in each
    cuts: list[tuple[int, int, dict[int, int]]] = []  # a source partition and offset, and `counts`
    records: list[tuple[int, int, int, int]] = []  # the same, a target partition and its count
    sources: list[tuple[str, int, int]] = []  # a new `ce_source`, its old and new partitions
    bases: dict[int, int] | None = None  # the offset of the commit's first record in each


def read(state: Mapping[str, bytes], key: str, kind: type[T]) -> T | None:
    return msgspec.json.decode(state[key], type=kind) if key in state else None


def record(key: str, mark: Departure | Arrival | Landing | None) -> Record:
    return to_record(MIGRATION, key, msgspec.json.encode(mark) if mark else None)


def closing(
    state_topic: str, shard_count: int, reason: str | None, marks: Sequence[Record]
) -> dict[Partition, list[Record]]:
    """One commit that closes every shard for this reason, or with None opens them."""
    values = format_stamp().state | {CLOSED: reason.encode() if reason else None}
    stamps = [to_record(SHARD, key, value) for key, value in values.items()]
    return {
        Partition(state_topic, shard): [*stamps, *(marks if shard == 0 else ())]
        for shard in range(shard_count)
    }
