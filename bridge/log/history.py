"""What each endpoint did with each event, in the topic `<name>.history`.

An endpoint adds to it with each checkpoint, in the same commit. Its successes are ranges of
offsets, so that they cost next to nothing. Every other attempt has an entry of its own.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterator, Set
from contextlib import aclosing, suppress
from itertools import groupby
from operator import itemgetter

import msgspec
import structlog

from bridge.events import Message, Record
from bridge.log.append import Records
from bridge.store.scan import scan
from bridge.store.seam import Entry, Extent, Partition, Refused, Store, StoreError

RECHECK_SECONDS = 60.0  # whether the topic may be used by now
_ATTEMPTS_IN_A_RECORD = 20  # each with up to a kilobyte of an answer
_RANGES_IN_A_RECORD = 500

_Success = tuple[Partition, int | None, int, float]  # with its status, its offset and its time


class PastAttempt(msgspec.Struct, frozen=True, array_like=True):
    source: str
    event_id: str
    time: float
    outcome: str
    status: int | None
    answer: str
    seconds: float | None  # None for a success that is known from a range
    replay: str | None = None


class Range(msgspec.Struct, frozen=True, array_like=True):
    """Consecutive offsets that were delivered within one checkpoint's time."""

    partition: Partition
    first: int
    last: int
    status: int | None
    time: float


class HistoryRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """Its key is the endpoint's name."""

    ranges: list[Range] = []
    attempts: list[PastAttempt] = []

    def attempts_at(self, message: Message, partition: Partition, offset: int) -> list[PastAttempt]:
        """Those at one event, given with its place in the log."""
        source, id_ = message.source, message.id
        return [
            *(
                each
                for each in self.attempts
                if each.source == source
                and id_ in (each.event_id, each.event_id.rpartition("~")[0])
            ),
            *(
                PastAttempt(source, id_, each.time, "delivered", each.status, "", None)
                for each in self.ranges
                if each.first <= offset <= each.last and each.partition == partition
            ),
        ]


_decode = msgspec.json.Decoder(HistoryRecord).decode


def record_of(entry: Entry) -> HistoryRecord:
    """Empty for what someone else wrote."""
    try:
        return _decode(entry.value or b"")
    except msgspec.DecodeError:
        return HistoryRecord()


class History:
    """The replica's way to the topic. Without it, everything else goes on."""

    def __init__(self, store: Store, topic: str, seconds: float | None) -> None:
        self.seconds = seconds  # for which it is kept. None: not at all
        self.partition = Partition(topic, 0)
        self.is_kept = False
        self.refusal: str | None = None  # why it is not kept although it is wanted, and the remedy
        self._store = store

    async def open(self) -> None:
        if self.seconds is not None:
            try:
                await self._store.topic(self.partition.topic)
                self.is_kept, self.refusal = True, None
            except Refused as error:
                if self.refusal is None:
                    structlog.get_logger().warning(str(error))
                self.is_kept, self.refusal = False, str(error)

    async def run(self) -> None:
        while True:
            await asyncio.sleep(RECHECK_SECONDS)
            with suppress(StoreError):
                await self.open()

    def journal(self, endpoint: str, account: str | None) -> "Journal":
        return Journal(self, endpoint, account)

    async def since(
        self, moment: float, endpoints: Set[str]
    ) -> AsyncGenerator[tuple[str, HistoryRecord]]:
        """What these endpoints have added from then on, the oldest first. Use `aclosing`."""
        if not (self.is_kept and self.seconds):
            return
        log, topic = self._store.log, self.partition.topic
        starts = await log.offsets_at(topic, max(moment, time.time() - self.seconds))
        extents = await log.extents(topic)
        unread = {each: Extent(starts[each], extents[each].end) for each in starts.keys() & extents}
        keys = {name.encode() for name in endpoints}
        async with aclosing(scan(log, unread)) as chunks:
            async for chunk in chunks:
                for entry in chunk.entries:
                    if entry.key in keys:
                        yield entry.key.decode(), record_of(entry)


class Journal:
    """One endpoint's attempts since its last checkpoint."""

    __slots__ = ("_account", "_attempts", "_endpoint", "_history", "_successes", "note_delivered")

    def __init__(self, history: History, endpoint: str, account: str | None) -> None:
        self._history = history
        self._endpoint = endpoint
        self._account = account
        self._attempts: list[PastAttempt] = []
        self._successes: list[_Success] = []
        self.note_delivered = self._successes.append

    def note_attempt(
        self,
        message: Message,
        outcome: str,
        status: int | None,
        text: str,
        seconds: float,
        now: float,
    ) -> None:
        self._attempts.append(
            PastAttempt(
                message.source, message.id, now, outcome, status, text, seconds, message.replay
            )
        )

    def collect(self) -> Records:
        """The records for a checkpoint."""
        records = list(self._records()) if self._history.is_kept else []
        self._attempts.clear()
        self._successes.clear()
        return {self._history.partition: records} if records else {}

    def _records(self) -> Iterator[Record]:
        ranges, attempts = list(self._ranges()), self._attempts
        headers = [("ce_account", self._account.encode())] if self._account else []
        while ranges or attempts:
            part = HistoryRecord(ranges[:_RANGES_IN_A_RECORD], attempts[:_ATTEMPTS_IN_A_RECORD])
            ranges, attempts = ranges[_RANGES_IN_A_RECORD:], attempts[_ATTEMPTS_IN_A_RECORD:]
            yield Record(self._endpoint.encode(), msgspec.json.encode(part), headers)

    def _ranges(self) -> Iterator[Range]:
        for (partition, status), successes in groupby(self._successes, itemgetter(0, 1)):
            times = dict(map(itemgetter(2, 3), successes))
            offsets = sorted(times)
            firsts = [each for each in offsets if each - 1 not in times]
            lasts = [each for each in offsets if each + 1 not in times]
            for first, last in zip(firsts, lasts, strict=True):
                yield Range(partition, first, last, status, round(times[last], 3))
