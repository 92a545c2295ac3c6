"""Picks the committed records out of a fetch. It relies on the internals of aiokafka 0.15.0."""

from collections.abc import Sequence
from typing import Any

from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.memory_records import MemoryRecords

from bridge.store.seam import Chunk, Entry, Partition


class _CommittedEntries(PartitionRecords):
    def _contains_abort_marker(self, next_batch: Any) -> bool:
        """The log cleaner leaves control batches without a record, on which aiokafka raises."""
        marker = next(next_batch, None)
        return marker is not None and ControlRecord.parse(marker.key) == ABORT_MARKER

    def _consumer_record(self, tp: Partition, record: Any) -> Entry:
        headers = [header if header[1] else (header[0], b"") for header in record.headers]
        key = record.key or b""
        return Entry(record.offset, record.timestamp / 1000, key, record.value, headers)


def unpack(
    partition: Partition, position: int, data: bytes, aborted: Sequence[tuple[int, int]] | None
) -> Chunk:
    """The committed part of a fetch. aiokafka's consumer is silent if only the position moves."""
    entries = _CommittedEntries(
        partition, MemoryRecords(data), aborted, position, None, None, True, READ_COMMITTED
    )
    return Chunk(partition, list(entries), entries.next_fetch_offset)
