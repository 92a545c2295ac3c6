"""What a measure yields. Met or missed is worked out from the samples, never stated.

A measure is a function from the `Bench` to samples, listed in `benchmarks/__main__.py`:

    SPEED = Figure("Backlog, one feed", "events/s", at_least(2, TUNED_CONNECT))

    def measure(bench: Bench) -> Iterator[Sample]:
        for _ in range(bench.runs):
            yield SPEED.sample(GATEWAY, 90_000)
            yield SPEED.sample(TUNED_CONNECT, 40_000)

A target compares the gateway's median with a bound, or with a multiple of another system's median
in the figure of the same name, whichever measure yielded it.
"""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

GATEWAY = "Gateway"
RELEASE = "last release"
NO_HISTORY = "Gateway without history"
DEFAULT_CONNECT = "default Connect"
TUNED_CONNECT = "tuned Connect"
CAMEL = "Camel"
RESULTS = Path(__file__).parent / "results"


class Target(NamedTuple):
    is_floor: bool
    amount: float
    times: str | None
    goal: float | None  # what is hoped for, beyond what is required


def at_least(amount: float, times: str | None = None, goal: float | None = None) -> Target:
    """A floor: in the figure's unit, or as a multiple of the system named by `times`."""
    return Target(True, amount, times, goal)


def at_most(amount: float, times: str | None = None, goal: float | None = None) -> Target:
    """A ceiling: in the figure's unit, or as a multiple of the system named by `times`."""
    return Target(False, amount, times, goal)


NO_SLOWER = at_least(0.9, RELEASE)
NO_COSTLIER = at_most(1.1, RELEASE)


class Sample(NamedTuple):
    figure: str
    unit: str
    targets: tuple[Target, ...]
    system: str
    value: float


class Figure:
    """One row of the table. Without targets it is context, such as how busy the broker was."""

    def __init__(self, name: str, unit: str, *targets: Target) -> None:
        self._heading = name, unit, targets

    def sample(self, system: str, value: float) -> Sample:
        return Sample(*self._heading, system, value)


@dataclass
class Row:
    figure: str
    unit: str
    targets: tuple[Target, ...]
    values: dict[str, list[float]] = field(default_factory=dict)

    def median(self, system: str) -> float:
        return statistics.median(self.values[system])

    def spread(self, system: str) -> str:
        values, median = self.values[system], number(self.median(system))
        if len(values) == 1:
            return median
        return f"{median} ({number(min(values))} to {number(max(values))})"

    def verdict(self, target: Target) -> str:
        wanted = f"{'at least' if target.is_floor else 'at most'} {target.amount:.3g}"
        if target.goal is not None:
            wanted += f", goal {target.goal:.3g}"
        if not {GATEWAY, target.times or GATEWAY} <= self.values.keys():
            return "not measured"
        found = self.median(GATEWAY) / (self.median(target.times) if target.times else 1)
        met = found >= target.amount if target.is_floor else found <= target.amount
        ratio = f"{number(found)} times, " if target.times else ""
        return f"{'met' if met else 'MISSED'}: {ratio}wanted {wanted}"


def percentile(values: Sequence[float], share: int) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[share - 1]


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def save(measure: str, samples: Iterable[Sample]) -> None:
    """Replace this measure's samples, and no other's."""
    encoded = msgspec.json.encode(list(samples))
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{measure}.json").write_bytes(encoded)


def load(measures: Iterable[str]) -> list[Row]:
    rows: dict[tuple[str, str], Row] = {}
    for path in filter(Path.exists, (RESULTS / f"{name}.json" for name in measures)):
        for each in msgspec.json.decode(path.read_bytes(), type=list[Sample]):
            row = rows.setdefault(
                (each.figure, each.unit), Row(each.figure, each.unit, each.targets)
            )
            row.values.setdefault(each.system, []).append(each.value)
    return list(rows.values())


def markdown(rows: Iterable[Row]) -> str:
    lines: list[tuple[str, ...]] = [
        ("Measure", "System", "Median (range)", "The gateway's target"),
        ("---",) * 4,
    ]
    lines += (line for row in rows for line in _lines(row))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _lines(row: Row) -> Iterator[tuple[str, ...]]:
    """A bound stands beside the gateway, and a ratio beside the system that it is taken to."""
    heading = f"{row.figure}, {row.unit}"
    for system in dict.fromkeys([*row.values, *(each.times or GATEWAY for each in row.targets)]):
        verdicts = (row.verdict(each) for each in row.targets if (each.times or GATEWAY) == system)
        spread = row.spread(system) if system in row.values else ""
        yield heading, system, spread, "; ".join(verdicts)
        heading = ""
