"""A backlog into Kafka: speed, CPU and memory of the gateway and of Connect, judged alike.

Each system starts once and drains backlogs for at least `WARM_SECONDS` and `WARM_EVENTS`, which
warms its JVM and the broker. Then they take turns, the others idle. A backlog is sized to last the
system about `RUN_SECONDS`. The simulator holds it back until it is whole, so that making events is
not timed.

The clock runs from that release until a `read_committed` consumer could read the last event. To
take little CPU, the benchmark only asks for the last stable offsets meanwhile; the audit afterwards
tells which answer first covered the last event. CPU is the whole process's, user and system, and
memory is its highest resident size. The broker's CPU is shown beside, and charged to nobody.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import click
import psutil

from benchmarks import bare_loop
from benchmarks.report import (
    DEFAULT_CONNECT,
    GATEWAY,
    TUNED_CONNECT,
    Bench,
    Figure,
    Sample,
    at_least,
    at_most,
)
from benchmarks.rig import Rig, record_of, rigs
from dev import stage
from dev.audit import committed

WARM_SECONDS, WARM_EVENTS = 10, 500_000
RUN_SECONDS = 3
FIRST_BACKLOG, LARGEST_BACKLOG = 50_000, 600_000
HELD_SECONDS = 600  # by the simulator's clock, which the release moves on
LOOK_SECONDS = 0.02
STILL_SECONDS = 0.5
BARE_POSTS, BARE_CONCURRENCY = 20_000, 16

ONE, MANY = "Backlog, one feed, pages of 100", "Backlog, 100 feeds, pages of 10"
SPEED = Figure(ONE, "events/s", at_least(5, DEFAULT_CONNECT), at_least(2, TUNED_CONNECT))
COST = Figure("CPU per published event", "µs", at_most(1 / 8, bare_loop.BARE_LOOP))
MEMORY = Figure("Memory under load, one feed", "MiB", at_most(1 / 4, TUNED_CONNECT), at_most(150))


class Look(NamedTuple):
    time: float
    offsets: dict[int, int]
    cpu: list[float]  # seconds so far: the system's, the simulator's and the broker's
    mib: float


class Run(NamedTuple):
    events: int
    seconds: float
    cpu: float
    simulator_cpu: float
    broker_cpu: float
    mib: float

    def samples(self, workload: str, system: str) -> Iterator[Sample]:
        thrift = Figure(workload, "events/CPU-s", at_least(2, TUNED_CONNECT))
        yield thrift.sample(system, self.events / self.cpu)
        busy = {"system": self.cpu, "simulator": self.simulator_cpu, "broker": self.broker_cpu}
        for who, cpu in busy.items():
            figure = Figure(f"{workload}: the {who} is busy", "% of a core")
            yield figure.sample(system, 100 * cpu / self.seconds)


class Backlogs:
    def __init__(self, bench: Bench, rig: Rig) -> None:
        self.rig = rig
        self._bench = bench
        self._size = bench.sized(FIRST_BACKLOG)
        pids = rig.replicas[0].pid, rig.simulator.pid, bench.cluster.nodes[0].pid
        self._processes = [psutil.Process(pid) for pid in pids]

    def warm_up(self) -> None:
        seconds, events = WARM_SECONDS * self._bench.scale, self._bench.sized(WARM_EVENTS)
        while seconds > 0 or events > 0:
            run = self.run()
            seconds, events = seconds - run.seconds, events - run.events

    def run(self) -> Run:
        run = self.drain(self._size)
        lasting = round(RUN_SECONDS * run.events / run.seconds)
        self._size = self._bench.sized(min(lasting, LARGEST_BACKLOG))
        return run

    def drain(self, size: int) -> Run:
        rig, each = self.rig, max(1, size // len(self.rig.feeds))
        events = each * len(rig.feeds)
        rig.empty_topic()
        rig.simulator.emit("acme", each)
        stage.until(rig.is_polling)
        start = self._look()
        rig.simulator.control("/clock", {"seconds": HELD_SECONDS})
        looks = list(self._watch(sum(start.offsets.values()) + events))
        last = rig.audit()
        end = next(look for look in looks if all(look.offsets[n] > last[n] for n in last))
        cpu, simulator, broker = (b - a for a, b in zip(start.cpu, end.cpu, strict=True))
        mib = max(look.mib for look in looks)
        return Run(events, end.time - start.time, cpu, simulator, broker, mib)

    def _watch(self, least: int) -> Iterator[Look]:
        """Commit markers take offsets too, so go on past `least` until the log stands still."""
        moved = self._look()
        while True:
            time.sleep(LOOK_SECONDS)
            yield (look := self._look())
            if look.offsets != moved.offsets:
                moved = look
            patience = STILL_SECONDS if sum(look.offsets.values()) >= least else 60
            if look.time - moved.time > patience and self.rig.is_polling():
                return
            if look.time - moved.time > stage.PATIENCE_SECONDS:
                raise click.ClickException(f"{self.rig.system} has stopped publishing")

    def _look(self) -> Look:
        offsets = self.rig.stable_offsets()
        cpu = [sum(each.cpu_times()[:2]) for each in self._processes]
        return Look(time.monotonic(), offsets, cpu, self._processes[0].memory_info().rss / 2**20)


@contextmanager
def warmed(bench: Bench, feeds: int, page_size: int) -> Iterator[list[Backlogs]]:
    kept = bench.sized(LARGEST_BACKLOG) // feeds + BARE_POSTS
    options = f"--page-size={page_size}", f"--settle={HELD_SECONDS}", f"--keep-events={kept}"
    with rigs(bench.bootstrap, bench.folder, feeds=feeds, options=options) as running:
        systems = [Backlogs(bench, rig) for rig in running]
        for each in systems:
            each.warm_up()
        yield systems


def one_feed(bench: Bench) -> Iterator[Sample]:
    with warmed(bench, feeds=1, page_size=100) as systems, stage.receiver(bench.folder) as receiver:
        for number in range(bench.runs):
            for each in systems:
                run, system = each.run(), each.rig.system
                yield SPEED.sample(system, run.events / run.seconds)
                yield from run.samples(ONE, system)
                yield MEMORY.sample(system, run.mib)
                if system == GATEWAY:
                    yield COST.sample(system, 1e6 * run.cpu / run.events)
                    yield COST.sample(
                        bare_loop.BARE_LOOP, _bare_post(bench, each, receiver, f"b{number}")
                    )


def many_feeds(bench: Bench) -> Iterator[Sample]:
    with warmed(bench, feeds=100, page_size=10) as systems:
        for _ in range(bench.runs):
            for each in systems:
                run, system = each.run(), each.rig.system
                yield Figure(MANY, "events/s").sample(system, run.events / run.seconds)
                yield from run.samples(MANY, system)


def _bare_post(bench: Bench, source: Backlogs, receiver: stage.Receiver, name: str) -> float:
    """Microseconds of CPU for one POST of a published event."""
    events = source.drain(BARE_POSTS).events
    url = receiver.endpoint(name)["url"]
    records = map(record_of, committed(bench.bootstrap, source.rig.topic))
    post_all = bare_loop.prepare(records, url, BARE_CONCURRENCY)
    used = time.process_time()
    post_all()
    cpu = time.process_time() - used
    if (count := receiver.count(name)) != (events,) * 3:
        raise click.ClickException(f"the bare loop was to deliver {events} events: {count}")
    return 1e6 * cpu / events
