"""Picks the committed records out of a fetch, with aiokafka's decoder of batches."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

from aiokafka import errors
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.memory_records import MemoryRecords

from bridge.events import Headers
from bridge.store.seam import Chunk, Entry, Partition

_UNPACKED_BYTES = 2**20  # past this, the rest is fetched again: it may have been compressed
_value_of = itemgetter(1)


def unpack(
    partition: Partition, position: int, data: bytes, aborted: Sequence[tuple[int, int]] | None
) -> Chunk:
    """`aborted` has the producer and the first offset of each aborted transaction in `data`."""
    batches: Any = MemoryRecords(data)
    to_come = sorted(aborted or (), key=lambda transaction: -transaction[1])
    aborting: set[int] = set()
    entries: list[Entry] = []
    size = 0
    while size < _UNPACKED_BYTES and batches.has_next():
        batch = batches.next_batch()
        if not batch.validate_crc():
            raise errors.CorruptRecordException(f"a batch in {partition.topic} has a bad checksum")
        while to_come and batch.producer_id is not None and to_come[-1][1] <= batch.base_offset:
            aborting.add(to_come.pop()[0])
        if batch.is_control_batch:
            if _is_abort_marker(batch):
                aborting.discard(batch.producer_id)
        elif not (batch.is_transactional and batch.producer_id in aborting):
            some = [
                Entry(
                    each.offset, each.timestamp / 1000, each.key or b"", each.value, _headers(each)
                )
                for each in batch
                if each.offset >= position
            ]
            size += sum([len(each.value or b"") for each in some])
            entries += some
        position = max(position, batch.next_offset)
    return Chunk(partition, entries, position)


def _is_abort_marker(batch: Any) -> bool:
    """The log cleaner leaves control batches without a record."""
    marker = next(batch, None)
    return marker is not None and ControlRecord.parse(marker.key) == ABORT_MARKER


def _headers(record: Any) -> Headers:
    headers: Headers = record.headers
    if all(map(_value_of, headers)):
        return headers
    return [(name, value or b"") for name, value in headers]  # another writer's may be null
