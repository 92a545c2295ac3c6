"""Everything else that people wait for, once at a usual size and once at ten times that.

Each operation is timed once, by the clock and in CPU time of the gateway and of the command
together. Commands are whole processes, Python's start included. Meanwhile `/healthz` is asked every
50 ms, and its slowest answer is the longest stall of the gateway's event loop: one as long as the
lease would cost a replica its shards. The table is written to `benchmarks/results/wide.md`.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import click

from benchmarks.bench import Bench
from benchmarks.report import GATEWAY, RESULTS, Figure, Sample, at_most, number
from benchmarks.wide import events, feeds, windows
from benchmarks.wide.stopwatch import Timing

LEASE_SECONDS = 5.5
GROWTH = Figure("Wide: the most that CPU time grows with ten times the size", "times")
STALL = Figure("Wide: the longest stall of the event loop", "s", at_most(LEASE_SECONDS))


def measure(bench: Bench) -> Iterator[Sample]:
    rows: dict[str, list[Timing]] = defaultdict(list)
    for part in feeds.timings, windows.timings, events.timings:
        for factor in 1, 10:
            for timing in part(bench, factor):
                rows[timing.operation].append(timing)
                click.echo(f"{timing.operation}: {' | '.join(_cells(timing))}", err=True)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / "wide.md").write_text(table := _table(list(rows.values())))
    click.echo(table)
    pairs = (row for row in rows.values() if len(row) == 2)
    yield GROWTH.sample(GATEWAY, max(large.cpu / max(usual.cpu, 0.01) for usual, large in pairs))
    yield STALL.sample(GATEWAY, max(each.stall or 0 for row in rows.values() for each in row))


def _table(rows: Sequence[Sequence[Timing]]) -> str:
    figures = "s", "CPU s", "Stall s"
    lines = [["Operation", "Usual size", *figures, "Ten times", *figures], ["---"] * 9]
    for row in rows:
        cells = [row[0].operation, *(cell for timing in row for cell in _cells(timing))]
        lines.append(cells + [""] * (9 - len(cells)))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _cells(timing: Timing) -> list[str]:
    figures = timing.seconds, timing.cpu, timing.stall
    return [timing.size, *("" if each is None else number(round(each, 2)) for each in figures)]
