"""How many requests each endpoint delivered and failed lately, for the console's chart.

Every replica works this out from the counts in the endpoints' status, so it costs no request.
"""

from array import array
from collections.abc import Mapping

import msgspec

BUCKET_SECONDS = 30
BUCKETS = 60
_COUNTS = ("delivered_events", "failed_attempts")
_LARGEST = 2**32 - 1


class Bucket(msgspec.Struct, frozen=True):
    time: float  # of its start
    delivered: int
    failed: int


class Activity:
    __slots__ = ("_newest", "_rings", "_totals")

    def __init__(self) -> None:
        self._totals: list[int] | None = None
        self._newest = 0  # the number of the newest bucket
        self._rings: list[array[int]] = []  # one for each count, made when one first rises

    def note(self, time: float, figures: Mapping[str, float]) -> None:
        """The first counts are only a baseline. One that falls has started again from zero."""
        if _COUNTS[0] not in figures:
            return
        before, totals = self._totals, [int(figures.get(name, 0)) for name in _COUNTS]
        self._totals = totals
        if before is None or before == totals:
            return
        self._rings = self._rings or [array("I", [0]) * BUCKETS for _ in _COUNTS]
        number = max(int(time // BUCKET_SECONDS), self._newest)
        for ring, old, new in zip(self._rings, before, totals, strict=True):
            for skipped in range(max(self._newest, number - BUCKETS), number):
                ring[(skipped + 1) % BUCKETS] = 0
            rise = new - old if new >= old else new
            ring[number % BUCKETS] = min(ring[number % BUCKETS] + rise, _LARGEST)
        self._newest = number

    def buckets(self, now: float) -> list[Bucket]:
        """Oldest first."""
        last = int(now // BUCKET_SECONDS)
        return [self._bucket(number) for number in range(last - BUCKETS + 1, last + 1)]

    def _bucket(self, number: int) -> Bucket:
        held = self._rings and self._newest - BUCKETS < number <= self._newest
        delivered, failed = [ring[number % BUCKETS] for ring in self._rings] if held else (0, 0)
        return Bucket(number * BUCKET_SECONDS, delivered, failed)
