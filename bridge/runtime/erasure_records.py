"""When accounts were erased, by the commands topic. It still knows after the state is lost."""

import asyncio
import time
from contextlib import aclosing

from bridge import commands
from bridge.store.scan import scan
from bridge.store.seam import Extent, Partition, Store


class ErasureRecords:
    def __init__(self, store: Store, topic: str) -> None:
        self._store = store
        self._topic = topic
        self._lock = asyncio.Lock()
        self._began_reading_at = float("-inf")
        self._positions: dict[Partition, int] = {}
        self._erased_at: dict[str, float] = {}

    async def erased_at(self, account: str) -> float:
        """0 if there is no record. Callers that wait together share one reading."""
        asked_at = time.monotonic()
        async with self._lock:
            if self._began_reading_at < asked_at:
                began_at = time.monotonic()
                await self._catch_up()
                self._began_reading_at = began_at
        return self._erased_at.get(account, 0.0)

    async def _catch_up(self) -> None:
        log, unread = self._store.log, {}
        for partition, extent in (await log.extents(self._topic)).items():
            position = self._positions.get(partition, extent.first)
            is_kept = extent.first <= position <= extent.end
            unread[partition] = Extent(position, extent.end) if is_kept else extent
        async with aclosing(scan(log, unread)) as chunks:
            async for chunk in chunks:
                for entry in chunk.entries:
                    match commands.from_value(entry.value):
                        case commands.Command(home=home, action=commands.EraseEnd(began=began)):
                            self._erased_at[home.task.name] = began
                self._positions[chunk.partition] = chunk.position
