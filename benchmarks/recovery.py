"""How soon events flow after a start and after a SIGKILL, until a consumer has a waiting event.

These run on a broker of their own, which delays a group's first rebalance by the default 3 s.

A start is timed from the launch of the process, for a system that has run before and was stopped
cleanly, over 10 s after its first start. The others are stopped meanwhile. Idle memory is the
resident size a moment later.

A takeover is timed from the SIGKILL of the feed's owner, beside a second replica that is ready. An
event is announced just after the kill. Default Connect waits five minutes for a lost worker, unless
that one led the group, since only the leader remembers what was assigned. It is a measure of its
own, which takes each case once.
"""

import random
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace

import psutil

from benchmarks.bench import Bench
from benchmarks.connect import Worker
from benchmarks.consumer import Watcher
from benchmarks.report import (
    DEFAULT_CONNECT,
    NO_COSTLIER,
    TUNED_CONNECT,
    Figure,
    Sample,
    at_most,
)
from benchmarks.rig import Rig, rigs
from dev.chaos.takeover import SETTLING_SECONDS
from dev.kafka import DEFAULT_BROKER, Cluster
from dev.stage import until

IDLE_SECONDS = 1
START = Figure(
    "Start to first event",
    "s",
    at_most(1 / 4, DEFAULT_CONNECT),
    at_most(1 / 4, TUNED_CONNECT),
    NO_COSTLIER,
)
MEMORY = Figure("Memory when idle, one feed", "MiB", at_most(1 / 4, TUNED_CONNECT), NO_COSTLIER)
LEADER = f"{DEFAULT_CONNECT}, its leader"
TAKEOVER = Figure(
    "Takeover after SIGKILL",
    "s",
    at_most(1, TUNED_CONNECT),
    NO_COSTLIER,
    *(at_most(1 / 30, each) for each in (LEADER, DEFAULT_CONNECT)),
)


def start(bench: Bench) -> Iterator[Sample]:
    with _having_published(bench, bench.publishers()) as (running, watcher):
        for rig in running:
            rig.stop()
        for _ in range(bench.runs):
            for rig in running:
                rig.simulator.emit("acme", 1)
                launched = time.monotonic()
                process = rig.launch()
                watcher.next()
                yield START.sample(rig.system, time.monotonic() - launched)
                time.sleep(IDLE_SECONDS)
                yield MEMORY.sample(
                    rig.system, psutil.Process(process.pid).memory_info().rss / 2**20
                )
                rig.stop()


def takeover(bench: Bench) -> Iterator[Sample]:
    systems = [each for each in bench.publishers() if each != DEFAULT_CONNECT]
    with _having_published(bench, systems) as (running, watcher):
        for _ in range(bench.runs):
            for rig in running:
                until(rig.launch().is_ready, 0.25)
                yield TAKEOVER.sample(rig.system, _take_over(rig, watcher))


def default_takeover(bench: Bench) -> Iterator[Sample]:
    with _having_published(bench, [DEFAULT_CONNECT]) as ([rig], watcher):
        until(rig.launch().is_ready, 0.25)
        yield TAKEOVER.sample(LEADER, _take_over(rig, watcher))
        follower = rig.launch()
        assert isinstance(follower, Worker)
        until(follower.is_ready, 0.25)
        follower.reassign()
        until(follower.is_owner, 0.25)
        yield TAKEOVER.sample(DEFAULT_CONNECT, _take_over(rig, watcher))


def _take_over(rig: Rig, watcher: Watcher) -> float:
    time.sleep(random.uniform(*SETTLING_SECONDS))
    until(rig.is_polling)
    owner = until(lambda: next((each for each in rig.replicas if each.is_owner()), None), 0.25)
    killed = time.monotonic()
    owner.kill()
    rig.replicas.remove(owner)
    rig.simulator.emit("acme", 1)
    watcher.next()
    return time.monotonic() - killed


@contextmanager
def _having_published(bench: Bench, systems: Sequence[str]) -> Iterator[tuple[list[Rig], Watcher]]:
    """Connect stores a cursor only with a record, so each system begins by publishing one."""
    with (
        Cluster(settings=DEFAULT_BROKER, full_speed=True) as cluster,
        rigs(replace(bench, bootstrap=cluster.bootstrap), systems) as running,
        closing(Watcher(cluster.bootstrap, [rig.topic for rig in running])) as watcher,
    ):
        for rig in running:
            rig.simulator.emit("acme", 1)
            watcher.next()
        yield running, watcher
        for rig in running:
            rig.audit()
