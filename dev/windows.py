"""Stores repeat windows in Kafka's state topic, since filling them by single events takes hours."""

import time
import uuid
import zlib
from collections.abc import Mapping

from confluent_kafka import Producer

from dev.stage import PATIENCE_SECONDS

SHARDS = 16  # the gateway's default
CHUNK_IDS = 16  # in one stored record, as pages of one event leave them


def shard_of(account: str) -> int:
    return zlib.crc32(f"account/{account}".encode()) % SHARDS


def store_windows(bootstrap: str, name: str, accounts: Mapping[str, str], ids: int) -> str:
    """For the gateway `name`, which has run and is stopped. `accounts` has each feed's account.

    Gives one of the older UUIDs. Announce it again to prove that a feed has loaded its window.
    """
    producer = Producer(
        {"bootstrap.servers": bootstrap, "queue.buffering.max.messages": 0, "log_level": 0}
    )
    window, stamp = [str(uuid.uuid4()) for _ in range(ids)], str(int(time.time()))
    for number, at in enumerate(range(0, ids, CHUNK_IDS)):
        chunk = "\n".join([stamp, *window[at : at + CHUNK_IDS]])
        for feed, account in accounts.items():
            key = f"feed/{feed}/seen/{number}"
            producer.produce(f"{name}.state", chunk, key, shard_of(account))
    if producer.flush(PATIENCE_SECONDS):
        raise TimeoutError("the repeat windows could not be stored")
    return window[ids // 10]
