"""Writes records in Kafka's batch format, version 2. It is the gateway's only encoder.

A batch is a header and its records. A record is its length, then attributes, the deltas of its time
and offset, its key, its value and its headers. Lengths and deltas are zigzag varints. A page of
events is encoded a column at a time, since a call for each event would cost more than the work.
"""

import struct
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import accumulate, repeat
from operator import add
from typing import Any, NamedTuple

import google_crc32c
from aiokafka import codec

from bridge.events import (
    CONTENT_TYPE,
    SEQUENCE,
    SPEC_VERSION,
    EventRecords,
    Header,
    Record,
    parts_of,
)

_MOST_RECORDS = 4096  # of a batch
_LEAD_BYTES = 9  # the most that a record's length, attributes and offset delta take
_TIME_BYTES = 10  # the most that its time delta takes
_UNCHECKED = struct.Struct(">qiibI")  # base offset, length, leader epoch, version, checksum
_CHECKED = struct.Struct(">hiqqqhii")  # see `Batch.seal`
_HEADER_BYTES = _UNCHECKED.size + _CHECKED.size
_TRANSACTIONAL = 0x10
_CODECS: dict[str, tuple[int, Callable[[bytes], Any]]] = {
    "none": (0, bytes),
    "gzip": (1, partial(codec.gzip_encode, compresslevel=6)),
    "snappy": (2, codec.snappy_encode),
    "lz4": (3, partial(codec.lz4_encode, level=1)),
    "zstd": (4, codec.zstd_encode),
}


class Batch(NamedTuple):
    """All of a batch but its producer, which is known only when it is sent."""

    records: bytes
    count: int  # type: ignore[assignment]
    codec: int
    first_time_ms: int
    latest_time_ms: int

    @property
    def size(self) -> int:
        return _HEADER_BYTES + len(self.records)

    def seal(self, producer_id: int, epoch: int, base_sequence: int) -> bytes:
        times, last_offset = (self.first_time_ms, self.latest_time_ms), self.count - 1
        producer = producer_id, epoch, base_sequence
        head = _CHECKED.pack(
            self.codec | _TRANSACTIONAL, last_offset, *times, *producer, self.count
        )
        checksum = google_crc32c.extend(google_crc32c.value(head), self.records)
        return _UNCHECKED.pack(0, self.size - 12, -1, 2, checksum) + head + self.records


def encode(
    records: Sequence[Record], max_bytes: int, time_ms: int, compression: str = "none"
) -> Iterator[Batch]:
    """Batches of up to `max_bytes` before compression, which only a lone record can exceed."""
    contents: list[bytes] = []  # of each record, from its key on
    own_times: dict[int, int] = {}
    for part in parts_of(records):
        if isinstance(part, EventRecords):
            contents += _contents_of_events(part)
            continue
        for record in part:
            if record.time is not None:
                own_times[len(contents)] = round(record.time * 1000)
            contents.append(_content(record))
    lead = _LEAD_BYTES + (_TIME_BYTES if own_times else 1)
    ends = list(accumulate(map(add, map(len, contents), repeat(lead)), initial=0))
    start = 0
    while start < len(contents):
        fitting = bisect_right(ends, ends[start] + max_bytes - _HEADER_BYTES) - 1
        stop = min(max(fitting, start + 1), start + _MOST_RECORDS)
        times = [own_times.get(n, time_ms) for n in range(start, stop)] if own_times else [time_ms]
        yield _batch(contents[start:stop], times, compression)
        contents[start:stop] = repeat(b"", stop - start)  # a large page is not held twice
        start = stop


def _batch(contents: list[bytes], times: list[int], compression: str) -> Batch:
    """`times` has one for each record, or one for all."""
    leads = _LEADS[: len(contents)]
    if len(times) > 1:
        leads = [b"\0" + _varint(time - times[0]) + _varint(n) for n, time in enumerate(times)]
    pieces = [b""] * (3 * len(contents))
    pieces[0::3] = map(_VARINTS.__getitem__, map(add, map(len, leads), map(len, contents)))
    pieces[1::3], pieces[2::3] = leads, contents
    plain = b"".join(pieces)
    number, compress = _CODECS[compression]
    if len(packed := bytes(compress(plain))) >= len(plain):  # it must stay within its limit
        number, packed = 0, plain
    return Batch(packed, len(contents), number, times[0], max(times))


def _content(record: Record) -> bytes:
    headers = [*map(_header, record.headers)]
    return b"".join([_field(record.key), _field(record.value), _VARINTS[len(headers)], *headers])


def _contents_of_events(records: EventRecords) -> Iterable[bytes]:
    """The same bytes as `_content` gives for each of its records."""
    events, sizes, first = records.events, _VARINTS, records.first_sequence
    without_subject, with_subject, to_sequence, to_subject = _constants(
        records.source, records.account
    )
    types = {type_: _header(("ce_type", type_)) + to_sequence for type_ in set(events.types)}
    join, numbers = b"".join, range(first, first + len(events))
    return [
        join(
            (
                key := sizes[len(event_id)] + event_id,
                sizes[len(body)],
                body,
                with_subject if subject else without_subject,
                key,
                types[type_],
                SEQUENCE % sequence,
                to_subject,
                _SUBJECTS[len(subject)],
                subject,
            )
        )
        for event_id, type_, subject, body, sequence in zip(
            events.ids, events.types, events.subjects, events.bodies, numbers, strict=True
        )
    ]


@lru_cache(maxsize=1024)
def _constants(source: bytes, account: str | None) -> tuple[bytes, bytes, bytes, bytes]:
    """What stands between the fields of a source's records. The first two count the headers."""
    last = [CONTENT_TYPE, *([("ce_account", account.encode())] if account else [])]
    to_id = _header(SPEC_VERSION) + _field(b"ce_id")
    to_sequence = _header(("ce_source", source)) + _field(b"ce_sequence")
    return (
        _varint(5 + len(last)) + to_id,
        _varint(6 + len(last)) + to_id,
        to_sequence + _varint(len(SEQUENCE % 0)),
        b"".join(map(_header, last)),
    )


def _header(header: Header) -> bytes:
    return _field(header[0].encode()) + _field(header[1])


def _field(value: bytes | None) -> bytes:
    return _VARINTS[-1] if value is None else _VARINTS[len(value)] + value


def _varint(number: int) -> bytes:
    rest, encoded = (number << 1) ^ (number >> 63), bytearray()
    while rest > 0x7F:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


class _Varints(dict[int, bytes]):
    def __missing__(self, number: int) -> bytes:
        return _varint(number)


_VARINTS = _Varints({number: _varint(number) for number in range(-1, _MOST_RECORDS)})
_LEADS = [b"\0\0" + _VARINTS[offset] for offset in range(_MOST_RECORDS)]
_SUBJECTS = [b"", *(_field(b"ce_subject") + _VARINTS[size] for size in range(1, _MOST_RECORDS))]
