"""Writes records in Kafka's batch format."""

from collections.abc import Iterator, Sequence

from aiokafka.producer.message_accumulator import BatchBuilder

from bridge.events import Record


def pack(records: Sequence[Record], max_bytes: int, time_ms: int) -> Iterator[BatchBuilder]:
    """Batches of up to `max_bytes`, which only a lone record can exceed.

    `send_batch` checks no size, and `create_batch` knows no topic's limit. The compiled builder
    is called directly, since the wrapper around it costs as much as the work.
    """
    packed = 0
    while packed < len(records):
        batch = BatchBuilder(max_bytes, 0, is_transactional=1)
        append, count = batch._builder.append, 0
        for index in range(packed, len(records)):
            record = records[index]
            if append(count, time_ms, record.key, record.value, [*record.headers]) is None:
                break
            count += 1
        batch._relative_offset = count
        packed += count
        yield batch
