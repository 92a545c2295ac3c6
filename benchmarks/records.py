"""An event's record as the docs describe it, made without the gateway's code."""

import zlib
from typing import NamedTuple

import orjson

ACCOUNT = "acme"
PARTITIONS = 6  # the gateway's default


class Record(NamedTuple):
    key: bytes
    value: bytes
    headers: dict[str, bytes]


def record_of(body: bytes, feed: str, sequence: int) -> Record:
    event = orjson.loads(body)
    headers = {
        "ce_specversion": "1.0",
        "ce_id": event["id"],
        "ce_type": event["type"],
        "ce_source": f"/feeds/{feed}",
        "ce_sequence": f"{sequence:020}",
        "content-type": "application/json",
        "ce_account": ACCOUNT,
        "ce_subject": event["data"]["note"]["id"],
    }
    return Record(event["id"].encode(), body, {k: v.encode() for k, v in headers.items()})


def partition_of(feed: str, partitions: int = PARTITIONS) -> int:
    return zlib.crc32(feed.encode()) % partitions
