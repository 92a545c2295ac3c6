"""The shard count and the birth of the state, written once as the state topic's first record."""

import asyncio
import random
import secrets
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, aclosing, suppress

import msgspec

from bridge.events import Record
from bridge.store.scan import scan
from bridge.store.seam import Fenced, Log, Partition, Refused, Shard, Unavailable

KEY = b"layout"
FORMAT = 1
_ATTEMPTS = 8


class _Versioned(msgspec.Struct, frozen=True):
    format: int


class Layout(_Versioned, frozen=True):
    shards: int
    created_at: float
    secret: bytes


async def find_layout(log: Log, state_topic: str) -> Layout | None:
    home = Partition(state_topic, 0)
    extents = await log.extents(state_topic)
    if home not in extents:
        raise Unavailable(f"the topic {state_topic} has just been deleted")
    async with aclosing(scan(log, {home: extents[home]})) as chunks:
        async for chunk in chunks:
            for entry in chunk.entries:
                if entry.key == KEY:
                    return _decode(entry.value or b"", state_topic)
    return None


async def settle_layout(
    log: Log,
    state_topic: str,
    partitions: int,
    open_writer: Callable[[], AbstractAsyncContextManager[Shard]],
) -> Layout:
    """The stored layout, or else a new one. Replicas that race all get the same."""
    for attempt in range(_ATTEMPTS):
        if layout := await find_layout(log, state_topic):
            return layout
        with suppress(Fenced):
            async with open_writer() as writer:
                # Rivals are fenced now: one has committed already, or none of them will.
                if layout := await find_layout(log, state_topic):
                    return layout
                # In whole milliseconds like a record's time, so no later record seems older.
                layout = Layout(
                    FORMAT, partitions, int(time.time() * 1000) / 1000, secrets.token_bytes()
                )
                record = Record(KEY, msgspec.json.encode(layout))
                await writer.commit({Partition(state_topic, 0): [record]})
                return layout
        await asyncio.sleep(random.uniform(0, 0.2 * (attempt + 1)))
    raise Unavailable(f"other replicas keep interrupting the first write to {state_topic}")


def _decode(value: bytes, state_topic: str) -> Layout:
    try:
        if (found := msgspec.json.decode(value, type=_Versioned).format) > FORMAT:
            raise Refused(
                f"the topic {state_topic} has layout format {found}, and this version reads up to "
                f"{FORMAT}: run a newer threadpage-bridge"
            )
        return msgspec.json.decode(value, type=Layout)
    except msgspec.DecodeError:
        raise Refused(
            f"the topic {state_topic} holds a layout that no gateway wrote: choose another name"
        ) from None
