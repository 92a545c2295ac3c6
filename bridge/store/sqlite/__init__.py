"""The embedded store: one SQLite file, one writing process, one shard, one partition a topic."""

from bridge.store.sqlite.log import open_log
from bridge.store.sqlite.store import open_store

__all__ = ["open_log", "open_store"]
