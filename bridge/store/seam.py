"""What the gateway needs of a store. Nothing above this seam knows which store it has.

Every call ends within a bounded time, and raises nothing but a `StoreError`.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple, Protocol

import msgspec

from bridge.events import Headers, Record


class StoreError(Exception):
    """The message names the cause and, where there is one, the remedy. It holds no secret."""


class Unavailable(StoreError):
    """The store did not answer, or not in time. Waiting may help."""


class Refused(StoreError):
    """Trying again fails the same way until a person acts: rights, settings, a record's size."""


class Fenced(StoreError):
    """The shard was opened again, here or elsewhere, or its transaction timed out."""


class PositionLost(StoreError):
    """A position is before the start of its partition or after the end."""

    def __init__(self, partition: "Partition") -> None:
        super().__init__(f"the position in {partition.topic}[{partition.number}] no longer exists")
        self.partition = partition


class Partition(NamedTuple):
    topic: str
    number: int


class Topic(NamedTuple):
    partitions: int
    max_record_bytes: int  # compare with `Record.size()`
    id: str = ""  # differs once a topic has been created anew. Empty if the store does not tell
    retention: float = math.inf  # seconds that a record stays; if compacted, one that was replaced


class Extent(NamedTuple):
    """The offsets that a partition holds. `end` counts open transactions too."""

    first: int
    end: int


class Entry(msgspec.Struct, frozen=True, gc=False):
    """A committed record as it is read back."""

    offset: int
    time: float  # of publication, in seconds since the epoch
    key: bytes
    value: bytes | None
    headers: Headers


class Chunk(NamedTuple):
    """Consecutive entries. Offsets have holes, so there may be none while `position` moves."""

    partition: Partition
    entries: Sequence[Entry]
    position: int  # where reading goes on


class Reader(Protocol):
    was_interrupted: bool  # by an error that it got over. A topic may have been recreated then

    async def read(self, wait: float) -> Sequence[Chunk]:
        """The next committed entries, about a megabyte a partition at most.

        Returns as soon as a position moves, or nothing after `wait` seconds. Cancelling it loses
        nothing. Raises `PositionLost` instead of skipping.
        """


class Log(Protocol):
    """Reads topics, and changes nothing. A topic that does not exist has no partitions."""

    async def extents(self, topic: str) -> Mapping[Partition, Extent]: ...

    async def offsets_at(self, topic: str, time: float) -> Mapping[Partition, int]:
        """For each partition, where the records published at or after `time` begin."""

    def reader(self, positions: Mapping[Partition, int]) -> AbstractAsyncContextManager[Reader]: ...

    async def fetch(self, partition: Partition, position: int, sought: bytes = b"") -> Chunk:
        """One read that does not wait, and opens no connection of its own. It may be empty.

        After its first entry, it may leave out those that do not contain the bytes `sought`.
        """

    async def open_transactions(self, topic: str) -> Mapping[Partition, int]:
        """Where the oldest open transaction of a partition begins. No reader gets past it."""


class Throttle(NamedTuple):
    """The store is slowing a shard's commits down, as a Kafka quota does."""

    transaction_bytes: int  # larger transactions would take too long
    cause: str  # names the remedy


class Shard(Protocol):
    """The single writer of one partition of the state topic."""

    async def commit(self, records: Mapping[Partition, Sequence[Record]]) -> Throttle | None:
        """Append all of the records or none. One call at a time.

        It waits for as long as a quota demands, and tells if that has happened lately.

        After any error, or a cancellation, the outcome is unknown and the shard is of no further
        use: open it again and read its state.
        """


class Host(Protocol):
    """What runs shards on a replica. Ownership tells it which."""

    def busy(self) -> Set[int]:
        """The shards on which its configuration has tasks. These are spread evenly first."""

    def own(self, shards: Set[int]) -> None:
        """Run these, and bring the others to an orderly end."""

    async def released(self) -> None:
        """Wait until it runs no shard that it does not own."""

    def abandon(self) -> None:
        """Stop every shard at once, with no last commit: others may own them by now."""


class Ownership(Protocol):
    """Decides who should work. Only fencing decides who can write."""

    async def run(self, host: Host) -> None:
        """Share the shards with the other replicas until cancelled, then leave them.

        It waits out a store that is away, and raises only `Refused`.
        """

    def holds(self) -> bool:
        """Whether what the host was last given is certain to be its own still. It is cheap."""

    async def confirm(self) -> None:
        """Wait until the store has said, after this call began, that the host's shards hold."""


class Store(Protocol):
    """`shard_count`, `created_at` and `secret` hold once `prepare` has returned."""

    log: Log
    shard_count: int
    created_at: float  # when the state began: older events came from a state that was lost
    secret: bytes  # random, and the same for every replica for as long as the state lasts

    async def prepare(self) -> None:
        """Create or verify the gateway's own topics. May be called again at any time."""

    async def topic(self, name: str, *, fresh: bool = False) -> Topic:
        """Describe a topic. One that is not the gateway's own is created or verified for events.

        The answer is remembered until `prepare`, or a call with `fresh`.
        """

    async def topic_ids(self, names: Collection[str]) -> Mapping[str, str]:
        """The IDs that these topics have now. One that does not exist is left out."""

    async def is_in_use(self) -> bool:
        """Whether a gateway in another process runs on it."""

    async def erase(self, unwanted: Callable[[str, Entry], bool]) -> bool:
        """Remove records from the topics that are not compacted. False if the store cannot."""

    async def post(self, partition: Partition, record: Record) -> None:
        """Append one record without owning a shard. It may be appended twice."""

    def ownership(self, replica: str) -> Ownership:
        """`replica` names this process among those alive, and is the same after a restart."""

    def keep(self, holder: str, positions: Mapping[Partition, int] | None) -> None:
        """Ask retention to spare what `holder` has yet to read: with None, everything.

        It lasts until the holder's next call, in this process. Kafka cannot grant it.
        """

    def open_shard(self, number: int) -> AbstractAsyncContextManager[Shard]:
        """Fence the shard's previous writer, and settle its open transaction.

        From then on, the shard's partition of the state topic read to the end of its extent is
        the shard's whole state.
        """
