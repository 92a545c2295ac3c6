"""What long-lived replicas hold, early against late. Medians even out the moves of shards."""

import asyncio
from collections.abc import Sequence
from functools import partial
from statistics import median
from typing import NamedTuple

import psutil

from dev.chaos.cast import BUSY, NAME, QUIET, USUAL_WINDOWS
from dev.chaos.replica import Replica
from dev.chaos.scene import Scene
from dev.chaos.waiting import eventually
from dev.windows import store_windows

SAMPLES = 240  # over the planned duration
TOLERATED_GROWTH = 1.1
FEWEST_SAMPLES = 15


class Sample(NamedTuple):
    memory_mib: float
    tasks: float
    descriptors: float  # other than the next
    webhook_connections: float


async def fill_windows(scene: Scene) -> None:
    """So that nothing has a reason to grow. A feed that forgets its window publishes a stray ID."""
    for replica in scene.replicas:
        await replica.stop()
    for feeds, ids in zip((BUSY, QUIET), USUAL_WINDOWS, strict=True):
        accounts = {feed.name: feed.account for feed in feeds}
        old = await asyncio.to_thread(store_windows, scene.cluster.bootstrap, NAME, accounts, ids)
        for feed in feeds:
            repeat = {"id": old, "type": feed.event_type}
            await scene.control(f"/accounts/{feed.account}/raw?type={feed.event_type}", repeat)
    for replica in scene.replicas:
        await replica.start(as_new=False)
    await eventually(scene.all_feeds_poll)
    await eventually(scene.all_endpoints_run)


class Watch:
    def __init__(self, scene: Scene) -> None:
        self._replicas, self._sample = scene.replicas, partial(_sample, scene.receiver.port)
        self.samples: list[list[Sample]] = []  # by time, then by replica

    async def run(self, seconds: float) -> None:
        for _ in range(SAMPLES):
            await asyncio.sleep(seconds / SAMPLES)
            if not any(replica.turn.locked() for replica in self._replicas):  # none is frozen
                samples = [await asyncio.to_thread(self._sample, each) for each in self._replicas]
                self.samples.append(samples)


def compare(rows: Sequence[Sequence[Sample]]) -> tuple[list[str], bool]:
    """The second fifth of the samples against the last, and whether the sums stayed flat."""
    if len(rows) < FEWEST_SAMPLES:
        return [f"Only {len(rows)} samples fell between faults: soak longer, or with fewer"], False
    series = {f"replica-{number}": each for number, each in enumerate(zip(*rows, strict=True))}
    series["together"] = tuple(Sample(*map(sum, zip(*row, strict=True))) for row in rows)
    fifth, lines = len(rows) // 5, []
    early, late = slice(fifth, 2 * fifth), slice(-fifth, None)
    for name, samples in series.items():
        medians = zip(Sample._fields, _median(samples[early]), _median(samples[late]), strict=True)
        changes = (f"{what} {old:.0f} to {new:.0f}" for what, old, new in medians)
        lines.append(f"Early to late, {name}: {', '.join(changes)}")
    sums = series["together"]
    # A burst leaves connections open for a minute, so these grow only if they never fall back.
    most = max(each.webhook_connections for each in sums[early])
    fewest = min(each.webhook_connections for each in sums[late])
    before = _median(sums[early])._replace(webhook_connections=most)
    after = _median(sums[late])._replace(webhook_connections=fewest)
    return lines, all(new <= old * TOLERATED_GROWTH for old, new in zip(before, after, strict=True))


def _sample(receiver_port: int, replica: Replica) -> Sample:
    process, stats = replica.process, psutil.Process(replica.process.pid)
    peers = (each.raddr for each in stats.net_connections("tcp"))
    webhooks = sum(peer[1] == receiver_port for peer in peers if peer)
    others = stats.num_fds() - webhooks
    return Sample(process.memory_mib(), process.metric("asyncio_tasks"), others, webhooks)


def _median(samples: Sequence[Sample]) -> Sample:
    return Sample(*map(median, zip(*samples, strict=True)))
