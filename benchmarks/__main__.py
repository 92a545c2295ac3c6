"""Runs the measures in turn on one broker, and prints their table.

A run replaces the results of its own measures alone. The table and the chart of all results are
written beside them, in `benchmarks/results/`.
"""

import resource
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click

from benchmarks import (
    backlog,
    chart,
    idle,
    quiet,
    recovery,
    report,
    webhooks,
    wide,
)
from benchmarks.bench import Bench
from benchmarks.fleet import memory, neighbours, traffic
from benchmarks.wide import events, feeds
from dev.kafka import HOST, Cluster, until_interrupted

Measure = Callable[[Bench], Iterable[report.Sample]]

GROUPS: Mapping[str, Mapping[str, Measure]] = {
    "fleet": {
        **{f"fleet-{n}": partial(traffic.measure, accounts=n) for n in (1, 500, 5_000)},
        "behind": neighbours.behind,
        "state-writes": neighbours.state_writes,
    },
    "memory": {
        "windows": memory.full_windows,
        **{load: partial(memory.alone, load=load) for load in memory.LOADS},
        "all-at-once": memory.all_at_once,
    },
    "publishing": {"backlog": backlog.one_feed, "many-feeds": backlog.many_feeds},
    "delivering": {"webhooks": webhooks.measure, "many-endpoints": webhooks.many_endpoints},
    "waiting": {
        "quiet": quiet.measure,
        "start": recovery.start,
        "takeover": recovery.takeover,
        "idle": idle.measure,
    },
    "wide": {
        f"wide-{name}": partial(wide.measure, part=part, name=name)
        for name, part in (
            ("feeds", feeds.feeds),
            ("events", events.events),
            ("notes", events.notes),
        )
    },
}
USUAL = {name: measure for group in GROUPS.values() for name, measure in group.items()}
MEASURES: Mapping[str, Measure] = USUAL | {
    "default-takeover": recovery.default_takeover,  # too slow for every run
    **{
        f"webhooks-{each}": partial(webhooks.measure, workloads=[each])
        for each in webhooks.WORKLOADS
    },
}
COMPANIONS = ("peers", "default-connect", "release", "no-history")


def run(name: str, bench: Bench) -> None:
    started, samples = time.monotonic(), []
    try:
        for each in MEASURES[name](bench):
            samples.append(each)
            value = report.number(each.value)
            click.echo(f"{each.figure}: {each.system} {value} {each.unit}", err=True)
    finally:
        bench.delete_topics()
    report.save(name, samples)
    click.echo(f"{name} took {time.monotonic() - started:.0f} s", err=True)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option(
    "--only",
    type=click.Choice([*GROUPS, *MEASURES]),
    multiple=True,
    help="A group or a measure. Repeatable.",
)
@click.option(
    "--beside",
    type=click.Choice([*COMPANIONS, "nothing"]),
    multiple=True,
    default=COMPANIONS,
    help="What to run beside the gateway: tuned Connect and Camel, default Connect, the last "
    "release, or the gateway with `history: off`. Repeatable.",
)
@click.option("--runs", type=click.IntRange(1), default=3)
@click.option(
    "--scale",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    help="Multiplies the counts of events.",
)
@click.option(
    "--broker",
    envvar="BRIDGE_TEST_KAFKA",
    metavar=f"{HOST}:PORT",
    help="Use this broker, such as that of `make kafka`, and start none.",
)
@click.option("--profile", is_flag=True, help="Show where the gateway spends its time, by py-spy.")
@click.option("--report-only", is_flag=True, help="Measure nothing.")
def main(
    only: tuple[str, ...],
    beside: tuple[str, ...],
    runs: int,
    scale: float,
    broker: str | None,
    profile: bool,
    report_only: bool,
) -> None:
    if broker and broker.rpartition(":")[0] not in (HOST, "localhost"):
        raise click.BadParameter("it must be on loopback", param_hint="--broker")
    names = [name for each in only for name in GROUPS.get(each, [each])] or [*USUAL]
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))  # a fleet takes 10,000
    if not report_only:
        with until_interrupted(), ExitStack() as stack:
            bootstrap = broker or stack.enter_context(Cluster(full_speed=True)).bootstrap
            for name in names:
                with tempfile.TemporaryDirectory(prefix=f"bench-{name}-") as folder:
                    run(name, Bench(bootstrap, Path(folder), runs, scale, beside, profile))
    rows = report.load([*USUAL, "default-takeover"])
    report.RESULTS.mkdir(exist_ok=True)
    (report.RESULTS / "table.md").write_text(report.markdown(rows))
    (report.RESULTS / "chart.svg").write_text(chart.svg(rows))
    click.echo(report.markdown(report.load(names) if only else rows))


if __name__ == "__main__":
    main()
