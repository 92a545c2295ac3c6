"""How fast a backlog goes from ThreadPage into the log: `python -m benchmarks.backlog`."""

import statistics
import tempfile
import time
import uuid
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import click

from dev import stage
from dev.audit import Verdict, committed, judge
from dev.kafka import Cluster


class Run(NamedTuple):
    events_per_second: float
    events_per_cpu_second: float
    idle_mib: float
    loaded_mib: float
    simulator_busy_percent: float


def measure(bootstrap: str | None, events: int, page_size: int) -> Run:
    name = f"bench-{uuid.uuid4().hex[:8]}"
    with (
        tempfile.TemporaryDirectory() as temporary,
        stage.simulator(
            folder := Path(temporary), "--no-limits", f"--page-size={page_size}"
        ) as sim,
    ):
        account = sim.add_account("acme", ["notes"])
        settings = {"name": name, "data_dir": temporary, "accounts": {"acme": account}}
        if bootstrap:
            settings["kafka"] = {"bootstrap_servers": bootstrap}
        with stage.gateway(folder, settings) as gateway:  # takes the first cursor
            stage.until(lambda: gateway.metric("feed_state", state="running"))
            idle = gateway.memory_mib()
        sim.emit("acme", events)

        with stage.gateway(folder, settings) as gateway:
            early = stage.until(lambda: gateway.metric("events_published_total"))
            start = time.monotonic(), gateway.cpu_seconds(), sim.cpu_seconds()
            stage.until(lambda: gateway.metric("events_published_total") >= events, every=0.1)
            end = time.monotonic(), gateway.cpu_seconds(), sim.cpu_seconds()
            loaded = gateway.memory_mib()

        if bootstrap:
            keys = ((each.key() or b"").decode() for each in committed(bootstrap, f"{name}.events"))
            verdict = judge(sim.ledger(account["feeds"]["notes"]["subscription_id"]), keys)
            if verdict != Verdict():
                raise click.ClickException(f"the audit failed: {verdict}")
    seconds, cpu, simulator_cpu = (after - before for before, after in zip(start, end, strict=True))
    timed = events - early
    return Run(timed / seconds, timed / cpu, idle, loaded, 100 * simulator_cpu / seconds)


@click.command()
@click.option("--events", default=500_000, show_default=True)
@click.option("--page-size", default=100, show_default=True)
@click.option("--runs", default=5, show_default=True)
@click.option("--store", type=click.Choice(["kafka", "sqlite"]), default="kafka")
def main(events: int, page_size: int, runs: int, store: str) -> None:
    """Print the median and the range of each figure. One more run warms the broker up."""
    with Cluster(full_speed=True) if store == "kafka" else nullcontext() as cluster:
        bootstrap = cluster.bootstrap if cluster else None
        _, *results = (measure(bootstrap, events, page_size) for _ in range(runs + 1))
    for figure, values in zip(Run._fields, zip(*results, strict=True), strict=True):
        median, low, high = statistics.median(values), min(values), max(values)
        click.echo(f"{figure.replace('_', ' '):24}{median:>10,.0f}  ({low:,.0f} to {high:,.0f})")


if __name__ == "__main__":
    main()
