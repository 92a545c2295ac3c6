"""Everyday traffic: single events for customers taken at random, at 50 and at 200 a second in all.

Each feed's repeat window starts with 1,000 IDs, and a page holds one event. A system starts, sends
every customer one event so that all connections are open, and is then timed at each rate. The
delay runs from the announcement to the webhook's arrival. CPU is all that the system used
meanwhile, idle polls included. Memory is the most that it held since its start.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from benchmarks.bench import Bench, cpu_seconds
from benchmarks.fleet import peers
from benchmarks.fleet.peers import PEERS
from benchmarks.fleet.scene import Fleet, open_fleet
from benchmarks.report import GATEWAY, NO_COSTLIER, Figure, Sample, at_most, percentile
from dev import stage

RATES = (50, 200)
REMEMBERED = 1_000
SECONDS = 10
POLL_PERIOD = 25  # seconds; among 5,000 accounts, most polls end for lack of events
LIMIT_MIB = 512  # the chart's
ONE_ACCOUNT, FIVE_HUNDRED = "Gateway with one account", "Gateway with 500 accounts"
YARDSTICKS = {1: (ONE_ACCOUNT, 500), 500: (FIVE_HUNDRED, 5_000)}  # each for the next size


class Run(NamedTuple):
    rate: int
    cpu_ms: float  # for each event
    delays: list[float]
    mib: float


class Figures(NamedTuple):
    cpu: Figure
    p50: Figure
    p99: Figure
    memory: Figure


def figures(accounts: int, rate: int) -> Figures:
    cpu, p99, memory = {
        1: ([NO_COSTLIER], [NO_COSTLIER], [NO_COSTLIER]),
        500: (
            [at_most(2, ONE_ACCOUNT, goal=1.2), at_most(1, PEERS, goal=0.5)],
            [at_most(250, goal=25)],
            [at_most(200, goal=120)],
        ),
        5_000: ([at_most(10, FIVE_HUNDRED)], [], [at_most(LIMIT_MIB)]),
    }[accounts]
    name = f"Fleet of {accounts:,}, {rate} events/s"
    return Figures(
        Figure(f"{name}: CPU per event", "ms", *cpu),
        Figure(f"{name}: delay, p50", "ms"),
        Figure(f"{name}: delay, p99", "ms", *p99),
        Figure(f"{name}: memory", "MiB", *memory),
    )


def measure(bench: Bench, accounts: int) -> Iterator[Sample]:
    systems = bench.gateways()
    if accounts > 1:  # the last release cannot keep up with hundreds of endpoints
        systems = [GATEWAY, PEERS] if bench.has_peers else [GATEWAY]
    for system in systems:
        for run in _runs(bench, system, accounts, POLL_PERIOD if accounts > 500 else SECONDS):
            yield from _samples(accounts, system, run)
            if system == GATEWAY and accounts in YARDSTICKS:
                name, larger = YARDSTICKS[accounts]
                yield figures(larger, run.rate).cpu.sample(name, run.cpu_ms)


@contextmanager
def warm_gateway(fleet: Fleet, system: str = GATEWAY) -> Iterator[stage.Gateway]:
    """For all customers, with IDs in their windows and their connections open."""
    with fleet.gateway(system, fleet.customers[:1]):  # creates the topics
        pass
    fleet.fill_windows(fleet.customers, REMEMBERED)
    with fleet.gateway(system) as gateway:
        fleet.repeat_remembered(fleet.customers[:100])
        fleet.greet(fleet.customers)
        yield gateway


def _runs(bench: Bench, system: str, accounts: int, seconds: float) -> Iterator[Run]:
    with open_fleet(bench, accounts) as fleet:
        customers = fleet.add("customer", accounts)
        fleet.upstream.page_size = 1
        with peers.running(fleet, REMEMBERED) if system == PEERS else warm_gateway(fleet, system):
            pids = [sender.pid for sender in fleet.senders]
            fleet.audit(fleet.traffic(customers, max(RATES), seconds=1))
            for rate in RATES * bench.runs:
                with bench.profiled(system, pids[0], f"fleet-{accounts}-at-{rate}"):
                    used = sum(map(cpu_seconds, pids))
                    announced = fleet.traffic(customers, rate, seconds * bench.scale)
                    fleet.until_delivered()
                    cpu = sum(map(cpu_seconds, pids)) - used
                delays = fleet.audit(announced)
                yield Run(rate, 1_000 * cpu / len(delays), delays, sum(map(stage.peak_mib, pids)))


def _samples(accounts: int, system: str, run: Run) -> Iterator[Sample]:
    cpu, p50, p99, memory = figures(accounts, run.rate)
    yield cpu.sample(system, run.cpu_ms)
    yield p50.sample(system, percentile(run.delays, 50))
    yield p99.sample(system, percentile(run.delays, 99))
    yield memory.sample(system, run.mib)
