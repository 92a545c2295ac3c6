"""Picks the committed records out of a fetch, with aiokafka's decoder of batches."""

from collections.abc import Iterator, Sequence
from itertools import chain, islice
from operator import attrgetter, itemgetter
from typing import Any

from aiokafka import errors
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.memory_records import MemoryRecords
from msgspec.structs import replace

from bridge.store.seam import Chunk, Entry, Partition, Unavailable

_UNPACKED_BYTES = 2**20  # past this, the rest is fetched again: it may have been compressed
_headers_of, _value_of = attrgetter("headers"), itemgetter(1)


class _Entries(Sequence[Entry]):
    """Unpacked when they are first looked at. Nobody does while all readers are far behind."""

    def __init__(self, start: int) -> None:
        self.has_batches = False
        self._start = start
        self._batches: list[Any] = []
        self._entries: list[Entry] = []

    def add(self, batch: Any) -> None:
        self.has_batches = True
        self._batches.append(batch)

    def unpack_newest(self) -> int:
        """Returns the bytes that this takes."""
        known = len(self._entries)
        return sum([len(each.value or b"") for each in self._unpacked()[known:]])

    def __len__(self) -> int:
        return len(self._unpacked())

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._unpacked())

    def __getitem__(self, at: Any) -> Any:
        return self._unpacked()[at]

    def _unpacked(self) -> list[Entry]:
        if self._batches:
            batches, self._batches = self._batches, []
            try:
                entries = [
                    Entry(
                        each.offset,
                        each.timestamp / 1000,
                        each.key or b"",
                        each.value,
                        each.headers,
                    )
                    for batch in batches
                    for each in batch
                    if each.offset >= self._start
                ]
            except (errors.KafkaError, ValueError) as error:
                raise Unavailable(f"a record cannot be read ({error})") from error
            self._entries += entries if _are_whole(entries) else map(_without_nulls, entries)
        return self._entries


def unpack(
    partition: Partition,
    position: int,
    data: bytes,
    aborted: Sequence[tuple[int, int]] | None,
    sought: bytes = b"",
) -> Chunk:
    """`aborted` has the producer and the first offset of each aborted transaction in `data`."""
    batches: Any = MemoryRecords(data)
    to_come = sorted(aborted or (), key=lambda transaction: -transaction[1])
    aborting: set[int] = set()
    entries, size, is_wanted = _Entries(position), 0, sought in data
    while size < _UNPACKED_BYTES and batches.has_next():
        batch = batches.next_batch()
        if not batch.validate_crc():
            raise errors.CorruptRecordException(f"a batch in {partition.topic} has a bad checksum")
        while to_come and batch.producer_id is not None and to_come[-1][1] <= batch.base_offset:
            aborting.add(to_come.pop()[0])
        if batch.is_control_batch:
            if _is_abort_marker(batch):
                aborting.discard(batch.producer_id)
        elif batch.next_offset > position and not (
            batch.is_transactional and batch.producer_id in aborting
        ):
            if is_wanted or batch.compression_type:
                entries.add(batch)
                size += entries.unpack_newest() if batch.compression_type else 0
            elif not entries:
                entries.add(list(islice((each for each in batch if each.offset >= position), 1)))
        position = max(position, batch.next_offset)
    return Chunk(partition, entries if entries.has_batches else [], position)


def _is_abort_marker(batch: Any) -> bool:
    """The log cleaner leaves control batches without a record."""
    marker = next(batch, None)
    return marker is not None and ControlRecord.parse(marker.key) == ABORT_MARKER


def _are_whole(entries: Sequence[Entry]) -> bool:
    return all(map(_value_of, chain.from_iterable(map(_headers_of, entries))))


def _without_nulls(entry: Entry) -> Entry:
    """Another writer's header may have no value."""
    return replace(entry, headers=[(name, value or b"") for name, value in entry.headers])
