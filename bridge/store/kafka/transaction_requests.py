"""The three requests of every transaction, encoded directly. A quiet gateway does little else."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from bridge.store.kafka.connection import REQUEST_SECONDS

_INT32 = struct.Struct(">i")
_IDENTITY = struct.Struct(">qh")
_OUTCOME = struct.Struct(">4xih")  # the throttle and the error code
_ALL_REPLICAS = struct.pack(">hi", -1, REQUEST_SECONDS * 1000)  # must have a batch in this time
# What an answer has for a partition: its number and error code, and for a batch its offset.
_ADDED, _STORED_V3, _STORED_V5 = map(struct.Struct, (">ih", ">ihq8x", ">ihq16x"))


class Outcome(NamedTuple):
    throttle_time_ms: int
    error_code: int


class Outcomes(NamedTuple):
    throttle_time_ms: int
    partitions: list[tuple[str, tuple[int, ...]]]  # each with its topic


@dataclass(slots=True)
class AddPartitions:
    transactional_id: str
    identity: tuple[int, int]  # the producer's ID and epoch
    topics: Mapping[str, Sequence[int]]

    kind = 24
    versions = range(2)

    def encode(self) -> bytes:
        parts = [_text(self.transactional_id), _IDENTITY.pack(*self.identity)]
        parts.append(_INT32.pack(len(self.topics)))
        for topic, numbers in self.topics.items():
            parts += _text(topic), _INT32.pack(len(numbers)), *map(_INT32.pack, numbers)
        return b"".join(parts)

    def decode(self, answer: bytes, version: int) -> Outcomes:
        return Outcomes(_INT32.unpack_from(answer, 4)[0], _partitions(answer, 8, _ADDED)[0])


@dataclass(slots=True)
class Produce:
    transactional_id: str
    topics: Mapping[str, Sequence[tuple[int, bytes]]]  # a batch for each partition's number

    kind = 0
    versions = range(3, 8)

    def encode(self) -> bytes:
        parts = [_text(self.transactional_id), _ALL_REPLICAS, _INT32.pack(len(self.topics))]
        for topic, batches in self.topics.items():
            parts += _text(topic), _INT32.pack(len(batches))
            for number, batch in batches:
                parts += _INT32.pack(number), _INT32.pack(len(batch)), batch
        return b"".join(parts)

    def decode(self, answer: bytes, version: int) -> Outcomes:
        partitions, end = _partitions(answer, 4, _STORED_V5 if version >= 5 else _STORED_V3)
        return Outcomes(_INT32.unpack_from(answer, end)[0], partitions)


@dataclass(slots=True)
class EndTransaction:
    transactional_id: str
    identity: tuple[int, int]
    commit: bool

    kind = 26
    versions = range(2)

    def encode(self) -> bytes:
        return _text(self.transactional_id) + _IDENTITY.pack(*self.identity) + bytes([self.commit])

    def decode(self, answer: bytes, version: int) -> Outcome:
        return Outcome(*_OUTCOME.unpack_from(answer))


def _text(text: str) -> bytes:
    return len(encoded := text.encode()).to_bytes(2) + encoded


def _partitions(
    answer: bytes, start: int, row: struct.Struct
) -> tuple[list[tuple[str, tuple[int, ...]]], int]:
    """Reads a list of topics, each with a list of rows. Also returns where it ends."""
    partitions, at = [], start + 4
    for _ in range(_INT32.unpack_from(answer, start)[0]):
        name_end = at + 2 + int.from_bytes(answer[at : at + 2])
        topic = answer[at + 2 : name_end].decode()
        at = name_end + 4 + row.size * _INT32.unpack_from(answer, name_end)[0]
        partitions += [(topic, each) for each in row.iter_unpack(answer[name_end + 4 : at])]
    return partitions, at
