"""The one writer of a migration's target."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from bridge.events import Record
from bridge.store.seam import Partition, Shard

TRANSACTION_BYTES = 2 * 2**20


class Writer:
    def __init__(self, shard: Shard) -> None:
        self.transaction_bytes = TRANSACTION_BYTES  # fewer under a quota
        self._shard = shard

    async def commit(self, records: Mapping[Partition, Sequence[Record]]) -> None:
        throttle = await self._shard.commit(records)
        self.transaction_bytes = throttle.transaction_bytes if throttle else TRANSACTION_BYTES

    async def write(self, records: Iterable[tuple[Partition, Record]]) -> None:
        """In as many commits as they need."""
        batch, size = defaultdict(list), 0
        for partition, record in records:
            batch[partition].append(record)
            if (size := size + record.size()) >= self.transaction_bytes:
                await self.commit(batch)
                batch, size = defaultdict(list), 0
        if batch:
            await self.commit(batch)
