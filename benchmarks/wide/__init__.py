"""Everything else that people wait for, once at a usual size and once at ten times that.

Each operation is timed once, by the clock and in CPU time of the gateway and of the command
together. Commands are whole processes, Python's start included. Meanwhile `/healthz` is asked every
50 ms, and its slowest answer is the longest stall of the gateway's event loop: one as long as the
lease would cost a replica its shards.
"""

from collections.abc import Callable, Iterator

from benchmarks.bench import Bench
from benchmarks.report import NO_COSTLIER, Figure, Sample, at_most
from benchmarks.wide.stopwatch import Stopwatch, Timing

LEASE_SECONDS = 5.5

Part = Callable[[Stopwatch, int], Iterator[Timing]]


def measure(bench: Bench, part: Part, name: str) -> Iterator[Sample]:
    stall = Figure(f"The event loop's longest stall, with many {name}", "s", at_most(LEASE_SECONDS))
    for system in bench.gateways():
        longest = 0.0
        for factor in 1, 10:
            targets = [NO_COSTLIER] if factor > 1 else []  # the usual size is too quick to judge
            for timing in part(Stopwatch(bench, system), factor):
                yield Figure(timing.operation, "s").sample(system, timing.seconds)
                yield Figure(timing.operation, "CPU-s", *targets).sample(system, timing.cpu)
                if timing.mib:
                    yield Figure(timing.operation, "MiB").sample(system, timing.mib)
                longest = max(longest, timing.stall)
        yield stall.sample(system, longest)
