"""All dropping by age. A topic loses only its oldest records, and a compacted one only tombstones.

Each commit may drop more batches than it adds, so the file stops growing under steady traffic,
and only a few more, so that no commit waits for a backlog of expired records.
What an endpoint has yet to read is never dropped.
"""

import math
import sqlite3
from collections.abc import Callable, Collection, Mapping

from bridge.store.seam import Partition

TOMBSTONE_SECONDS = 24 * 3600.0  # for followers to see them; Kafka's default too
STEP_BATCHES = 32


def prune(
    db: sqlite3.Connection,
    now: float,
    retention_of: Callable[[str], float],
    batches_added: int,
    needs: Collection[Mapping[Partition, int] | None],
) -> None:
    limit = batches_added + STEP_BATCHES
    for (topic,) in db.execute("SELECT name FROM topics WHERE NOT compacted").fetchall():
        partition = Partition(topic, 0)
        starts = (0 if need is None else need.get(partition, math.inf) for need in needs)
        _drop_oldest(db, topic, now - retention_of(topic), min(starts, default=math.inf), limit)
    db.execute(
        "DELETE FROM batches WHERE rowid IN"
        " (SELECT rowid FROM batches WHERE tombstone AND time < ? LIMIT ?)",
        (now - TOMBSTONE_SECONDS, limit),
    )


def _drop_oldest(
    db: sqlite3.Connection, topic: str, before: float, needed: float, limit: int
) -> None:
    query = "SELECT end_offset, time FROM batches WHERE topic = ? ORDER BY end_offset LIMIT ?"
    first = 0
    for end, time in db.execute(query, (topic, limit)).fetchall():
        if time >= before or end > needed:
            break  # after the clock was set back, an expired batch may follow; it waits its turn
        first = end
    if first:
        db.execute("DELETE FROM batches WHERE topic = ? AND end_offset <= ?", (topic, first))
        db.execute("UPDATE topics SET first_offset = ? WHERE name = ?", (first, topic))
