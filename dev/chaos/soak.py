"""What long-lived replicas hold, early against late. Medians even out the moves of shards."""

import asyncio
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import psutil

from dev.chaos.replica import Replica

SAMPLES = 240  # over the planned duration
TOLERATED_GROWTH = 1.2


class Sample(NamedTuple):
    memory_mib: float
    tasks: float
    descriptors: float


class Watch:
    def __init__(self, replicas: Sequence[Replica]) -> None:
        self._replicas = replicas
        self._samples: list[list[Sample]] = []  # by time, then by replica

    async def run(self, seconds: float) -> None:
        for _ in range(SAMPLES):
            await asyncio.sleep(seconds / SAMPLES)
            if not any(replica.turn.locked() for replica in self._replicas):  # none is frozen
                samples = [await asyncio.to_thread(_sample, each) for each in self._replicas]
                self._samples.append(samples)

    def compare(self) -> tuple[list[str], bool]:
        """The second fifth of the samples against the last, and whether the sums stayed flat."""
        series = {
            replica.name: [row[number] for row in self._samples]
            for number, replica in enumerate(self._replicas)
        }
        series["together"] = [Sample(*map(sum, zip(*row, strict=True))) for row in self._samples]
        fifth = max(1, len(self._samples) // 5)
        lines, flat = [], True
        for name, samples in series.items():
            early, late = _median(samples[fifth : 2 * fifth]), _median(samples[-fifth:])
            pairs = dict(zip(Sample._fields, zip(early, late, strict=True), strict=True))
            changes = (f"{what} {old:.0f} to {new:.0f}" for what, (old, new) in pairs.items())
            lines.append(f"Early to late, {name}: {', '.join(changes)}")
            if name == "together":
                flat = all(new <= old * TOLERATED_GROWTH for old, new in pairs.values())
        return lines, flat


def _sample(replica: Replica) -> Sample:
    process = replica.process
    descriptors = psutil.Process(process.pid).num_fds()
    return Sample(process.memory_mib(), process.metric("asyncio_tasks"), descriptors)


def _median(samples: Sequence[Sample]) -> Sample:
    return Sample(*map(median, zip(*samples, strict=True)))
