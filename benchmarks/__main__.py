"""Runs the measures in turn on one broker, and prints the table of all that has been measured.

A run replaces the results of its own measures alone. The table and the chart are written beside
the results, in `benchmarks/results/`.
"""

import pkgutil
import tempfile
import time
from pathlib import Path

import click
from rich.console import Console
from rich.markdown import Markdown

from benchmarks import chart, report
from dev.kafka import Cluster, until_interrupted

MEASURES = {
    "backlog": "benchmarks.backlog:one_feed",
    "many-feeds": "benchmarks.backlog:many_feeds",
    "quiet": "benchmarks.quiet:measure",
    "start": "benchmarks.recovery:start",
    "takeover": "benchmarks.recovery:takeover",
    "default-takeover": "benchmarks.recovery:default_takeover",
    "idle": "benchmarks.idle:measure",
    "wide": "benchmarks.wide:measure",
    "webhooks": "benchmarks.webhooks:measure",
    "many-endpoints": "benchmarks.webhooks:many_endpoints",
    "quiet-webhook": "benchmarks.quiet_webhook:measure",
    "dead-endpoint": "benchmarks.dead_endpoint:measure",
}
ON_REQUEST = {"default-takeover"}  # too slow for every run


def run(name: str, cluster: Cluster, runs: int, scale: float) -> None:
    measure: report.Measure = pkgutil.resolve_name(MEASURES[name])
    started, samples = time.monotonic(), []
    with tempfile.TemporaryDirectory(prefix=f"bench-{name}-") as folder:
        for each in measure(report.Bench(cluster, Path(folder), runs, scale)):
            samples.append(each)
            value = report.number(each.value)
            click.echo(f"{each.figure}: {each.system} {value} {each.unit}", err=True)
    report.save(name, samples)
    click.echo(f"{name} took {time.monotonic() - started:.0f} s", err=True)


@click.command(help=__doc__)
@click.option("--only", type=click.Choice(list(MEASURES)), multiple=True, help="Repeatable.")
@click.option("--runs", type=click.IntRange(1), default=3, show_default=True)
@click.option(
    "--scale",
    type=click.FloatRange(0, min_open=True),
    default=1.0,
    show_default=True,
    help="Multiplies the counts of events.",
)
@click.option("--report-only", is_flag=True, help="Measure nothing.")
def main(only: tuple[str, ...], runs: int, scale: float, report_only: bool) -> None:
    if not report_only:
        with until_interrupted(), Cluster(full_speed=True) as cluster:
            for name in only or [each for each in MEASURES if each not in ON_REQUEST]:
                run(name, cluster, runs, scale)
    rows = report.load(MEASURES)
    if not rows:
        raise click.ClickException("nothing has been measured yet: run `make bench`")
    table = report.markdown(rows)
    (report.RESULTS / "table.md").write_text(table)
    (report.RESULTS / "chart.svg").write_text(chart.svg(rows))
    Console().print(Markdown(table))


if __name__ == "__main__":
    main()
