"""A backlog into Kafka: speed, CPU and memory of the gateway and of Connect, judged alike.

Each system starts once. Connect drains backlogs for at least `WARM_SECONDS` and `WARM_EVENTS`,
which warms its JVM and the broker, and a gateway drains one. Then they take turns, the others idle.
A backlog is sized to last the system about `RUN_SECONDS`. The simulator holds it back until it is
whole, so that making events is not timed.

The clock runs from that release until a `read_committed` consumer could read the last event. To
take little CPU, the benchmark only asks for the last stable offsets meanwhile; the audit afterwards
tells which answer first covered the last event. CPU is the whole process's, user and system, and
memory is its highest resident size. The broker's CPU is charged to nobody.
"""

import time
from collections.abc import Iterator
from typing import NamedTuple

import click
import psutil

from benchmarks.bench import Bench
from benchmarks.connect import Worker
from benchmarks.deliveries import in_turn
from benchmarks.records import ACCOUNT
from benchmarks.report import (
    NO_COSTLIER,
    NO_SLOWER,
    TUNED_CONNECT,
    Figure,
    Sample,
    at_least,
    at_most,
)
from benchmarks.rig import Rig, rigs
from dev import stage

WARM_SECONDS, WARM_EVENTS = 10, 500_000
RUN_SECONDS = 2
FIRST_BACKLOG, LARGEST_BACKLOG = 120_000, 400_000  # the first fills a repeat window
HELD_SECONDS = 600  # by the simulator's clock, which the release moves on
LOOK_SECONDS = 0.02
STILL_SECONDS = 0.3

ONE, MANY = "Backlog, one feed, pages of 100", "Backlog, 100 feeds, pages of 10"


class Figures(NamedTuple):
    speed: Figure
    thrift: Figure
    memory: Figure


FIGURES = {
    ONE: Figures(
        Figure(ONE, "events/s", at_least(1.5, TUNED_CONNECT, goal=2), NO_SLOWER),
        Figure(ONE, "events/CPU-s", at_least(2, TUNED_CONNECT, goal=3), NO_SLOWER),
        Figure(ONE, "MiB", at_most(1 / 4, TUNED_CONNECT), NO_COSTLIER),
    ),
    MANY: Figures(
        Figure(MANY, "events/s", NO_SLOWER),
        Figure(MANY, "events/CPU-s", at_least(1.4, TUNED_CONNECT, goal=2), NO_SLOWER),
        Figure(MANY, "MiB"),
    ),
}


class Look(NamedTuple):
    time: float
    offsets: dict[int, int]
    cpu: list[float]  # seconds so far: the system's, the simulator's and the whole machine's
    mib: float


class Run(NamedTuple):
    events: int
    seconds: float
    cpu: float
    simulator_cpu: float
    machine_cpu: float
    mib: float

    def samples(self, workload: str, system: str) -> Iterator[Sample]:
        speed, thrift, memory = FIGURES[workload]
        yield speed.sample(system, self.events / self.seconds)
        yield thrift.sample(system, self.events / self.cpu)
        yield memory.sample(system, self.mib)
        busy = {"system": self.cpu, "simulator": self.simulator_cpu, "machine": self.machine_cpu}
        for who, cpu in busy.items():
            figure = Figure(f"{workload}: the {who} is busy", "% of a core")
            yield figure.sample(system, 100 * cpu / self.seconds)


class Backlogs:
    def __init__(self, bench: Bench, rig: Rig) -> None:
        self.rig = rig
        self._bench = bench
        self._size = bench.sized(FIRST_BACKLOG)
        pids = rig.replicas[0].pid, rig.simulator.pid
        self._processes = [psutil.Process(pid) for pid in pids]

    def warm_up(self) -> None:
        seconds, events = WARM_SECONDS * self._bench.scale, self._bench.sized(WARM_EVENTS)
        while True:
            run = self.run()
            seconds, events = seconds - run.seconds, events - run.events
            if max(seconds, events) <= 0 or not isinstance(self.rig.replicas[0], Worker):
                return

    def run(self) -> Run:
        run = self.drain(self._size)
        lasting = round(RUN_SECONDS * run.events / run.seconds)
        self._size = self._bench.sized(min(lasting, LARGEST_BACKLOG))
        return run

    def drain(self, size: int) -> Run:
        rig, each = self.rig, max(1, size // len(self.rig.feeds))
        events = each * len(rig.feeds)
        rig.empty_topic()
        rig.simulator.emit(ACCOUNT, each)
        stage.until(rig.is_polling)
        start = self._look()
        rig.simulator.control("/clock", {"seconds": HELD_SECONDS})
        looks = list(self._watch(sum(start.offsets.values()) + events))
        last = rig.audit()
        end = next(look for look in looks if all(look.offsets[n] > last[n] for n in last))
        cpu, simulator, machine = (b - a for a, b in zip(start.cpu, end.cpu, strict=True))
        mib = max(look.mib for look in looks)
        return Run(events, end.time - start.time, cpu, simulator, machine, mib)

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
        machine = psutil.cpu_times()
        cpu.append(sum(machine) - machine.idle - machine.iowait)
        return Look(time.monotonic(), offsets, cpu, self._processes[0].memory_info().rss / 2**20)


def one_feed(bench: Bench) -> Iterator[Sample]:
    return _compare(bench, ONE, feeds=1, page_size=100)


def many_feeds(bench: Bench) -> Iterator[Sample]:
    return _compare(bench, MANY, feeds=100, page_size=10)


def _compare(bench: Bench, workload: str, feeds: int, page_size: int) -> Iterator[Sample]:
    kept = bench.sized(LARGEST_BACKLOG) // feeds + 1
    options = f"--page-size={page_size}", f"--settle={HELD_SECONDS}", f"--keep-events={kept}"
    with rigs(bench, bench.publishers(), feeds, options) as running:
        systems = [Backlogs(bench, rig) for rig in running]
        for each in systems:
            each.warm_up()
        for number in range(bench.runs):
            for each in in_turn(systems, number):
                system, pid = each.rig.system, each.rig.replicas[0].pid
                with bench.profiled(system, pid, f"backlog-of-{feeds}"):
                    run = each.run()
                yield from run.samples(workload, system)
