"""The secrets that signed cursors before `migrate` moved the gateway to this store."""

import asyncio
from contextlib import aclosing

import msgspec

from bridge.store.scan import scan
from bridge.store.seam import Log, Partition

KEY = b"shard/self/former_secrets"  # in the first partition of the state topic


class FormerSecrets:
    """They are read when a cursor first needs them, and do not change while a gateway runs."""

    def __init__(self, log: Log, state_topic: str) -> None:
        self._log = log
        self._partition = Partition(state_topic, 0)
        self._secrets: list[bytes] | None = None
        self._reading = asyncio.Lock()

    async def read(self) -> list[bytes]:
        async with self._reading:
            if self._secrets is None:
                self._secrets = msgspec.json.decode(await self._stored(), type=list[bytes])
            return self._secrets

    async def _stored(self) -> bytes:
        extents, stored = await self._log.extents(self._partition.topic), None
        first = {each: extent for each, extent in extents.items() if each == self._partition}
        async with aclosing(scan(self._log, first)) as chunks:
            async for chunk in chunks:
                for entry in chunk.entries:
                    stored = entry.value if entry.key == KEY else stored
        return stored or b"[]"
