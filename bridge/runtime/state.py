"""How the tasks' state lies in the state topic: one record per key, `<kind>/<name>/<key>`.

Each shard also stores the version of this format, and one that is newer than ours is never opened.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import aclosing
from typing import cast

from bridge.commands import TaskKind
from bridge.events import Record
from bridge.store.scan import scan
from bridge.store.seam import Extent, Log, Partition, Refused
from bridge.task import Commit, TaskId

FORMAT_VERSION = 2
SHARD = TaskId("shard", "self")
_FORMAT = "format"
_OPENED = "opened"
STORE = "store"  # of a shard: the ID of the state topic in which it was last opened
CLOSED = "closed"  # of a shard: why no gateway may run on this store

States = dict[TaskId, dict[str, bytes]]


class NewerFormat(Refused):
    pass


class Closed(NewerFormat):
    """Like a newer format, it ends the process."""


def to_record(task: TaskId, key: str, value: bytes | None) -> Record:
    return Record(f"{task}/{key}".encode(), value)


def split_key(stored_key: bytes) -> tuple[TaskId, str] | None:
    """None for the store's own records, which have no task."""
    match stored_key.decode(errors="replace").split("/", 2):
        case [kind, name, key]:
            return TaskId(cast(TaskKind, kind), name), key
    return None


async def read_states(
    log: Log,
    extents: Mapping[Partition, Extent],
    only_keys: Collection[str] = (),
    only_tasks: Collection[TaskId] = (),
) -> dict[int, States]:
    """The states in these partitions, by shard."""
    suffixes = tuple(f"/{key}".encode() for key in only_keys) or b""
    prefixes = tuple(f"{task}/".encode() for task in only_tasks) or b""
    newest: dict[int, dict[bytes, bytes]] = defaultdict(dict)
    async with aclosing(scan(log, extents)) as chunks:
        async for chunk in chunks:
            values = newest[chunk.partition.number]
            for entry in chunk.entries:
                if entry.value is None:
                    values.pop(entry.key, None)
                elif entry.key.endswith(suffixes) and entry.key.startswith(prefixes):
                    values[entry.key] = entry.value
    return {shard: _by_task(values) for shard, values in newest.items()}


async def read_shard(log: Log, partition: Partition) -> States:
    extents = await log.extents(partition.topic)
    if partition not in extents:
        raise Refused(f"topic {partition.topic} has lost partition {partition.number}")
    shards = await read_states(log, {partition: extents[partition]})
    states = shards.get(partition.number, {})
    version = int(states.get(SHARD, {}).get(_FORMAT, FORMAT_VERSION))
    if version > FORMAT_VERSION:
        raise NewerFormat(
            f"the stored state has format {version}, and this release reads format "
            f"{FORMAT_VERSION}. Run the release that wrote it, or a newer one."
        )
    return states


def format_stamp() -> Commit:
    """It differs each time, so that it is always written."""
    return Commit(state={_FORMAT: b"%d" % FORMAT_VERSION, _OPENED: b"%f" % time.time()})


def _by_task(values: Mapping[bytes, bytes]) -> States:
    states: States = {}
    for stored_key, value in values.items():
        if place := split_key(stored_key):
            states.setdefault(place[0], {})[place[1]] = value
    return states
