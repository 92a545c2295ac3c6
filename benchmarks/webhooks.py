"""What a delivery costs, and what a dead endpoint costs: `python -m benchmarks.webhooks`."""

import statistics
import tempfile
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.bare_loop import post_topic
from dev import stage
from dev.audit import judge_webhooks
from dev.kafka import Cluster
from dev.receiver import Mood

CONCURRENCY = 16
BACKLOGS = (100_000, 1_000_000)


class Run(NamedTuple):
    gateway_per_second: float
    gateway_per_cpu_second: float
    bare_loop_per_second: float
    bare_loop_per_cpu_second: float
    percent_of_bare_loop_per_cpu_second: float
    receiver_busy_percent: float


class Bench:
    """One feed on Kafka, and a receiver."""

    def __init__(
        self, bootstrap: str, folder: Path, sim: stage.Simulator, receiver: stage.Receiver
    ) -> None:
        self._bootstrap, self._folder, self._sim, self._receiver = bootstrap, folder, sim, receiver
        self._name = f"bench-{uuid.uuid4().hex[:8]}"
        self._account = sim.add_account("acme", ["notes"])

    def publish(self, events: int) -> None:
        with self._gateway() as gateway:
            self._sim.emit("acme", events)
            stage.until(lambda: gateway.metric("events_published_total") >= events, every=0.5)

    def compare(self, run: int) -> Run:
        """Deliver all that is published to a new endpoint, then with the bare loop."""
        receiver, ours, bare = self._receiver, f"gateway-{run}", f"bare-{run}"
        sent = self._sim.ledger(self._account["feeds"]["notes"]["subscription_id"])
        with self._gateway(ours) as gateway:
            early = stage.until(lambda: receiver.count(ours).events)
            start = time.monotonic(), gateway.cpu_seconds(), receiver.cpu_seconds()
            stage.until(lambda: receiver.count(ours).events >= len(sent))
            end = time.monotonic(), gateway.cpu_seconds(), receiver.cpu_seconds()
        seconds, cpu, receiver_cpu = (b - a for a, b in zip(start, end, strict=True))
        bare_seconds, bare_cpu = post_topic(
            self._bootstrap, f"{self._name}.events", receiver.endpoint(bare)["url"], CONCURRENCY
        )
        for name in ours, bare:
            verdict = judge_webhooks(sent, receiver.arrivals(name))
            if verdict.lost or verdict.redelivered or (name == ours and not verdict.sound):
                raise click.ClickException(f"the audit of {name} failed: {verdict}")
        timed = len(sent) - early
        rate, bare_rate = timed / cpu, len(sent) / bare_cpu
        return Run(
            timed / seconds,
            rate,
            len(sent) / bare_seconds,
            bare_rate,
            100 * rate / bare_rate,
            100 * receiver_cpu / seconds,
        )

    def memory_behind_dead_endpoint(self, backlogs: Sequence[int]) -> Iterator[tuple[int, float]]:
        """One gateway's MiB, as its backlog reaches each size."""
        self._receiver.set("dead", Mood(down=True))
        with self._gateway("dead") as gateway:
            emitted = 0

            def is_behind() -> bool:
                down = gateway.metric("endpoint_state", state="down")
                return bool(down) and gateway.metric("endpoint_backlog_events") >= emitted

            for backlog in backlogs:
                self._sim.emit("acme", backlog - emitted)
                emitted = backlog
                stage.until(is_behind, every=0.5)
                yield backlog, gateway.memory_mib()

    @contextmanager
    def _gateway(self, *endpoints: str) -> Iterator[stage.Gateway]:
        settings = {
            "name": self._name,
            "kafka": {"bootstrap_servers": self._bootstrap},
            "accounts": {"acme": self._account},
            "endpoints": {
                name: self._receiver.endpoint(name, start="earliest", concurrency=CONCURRENCY)
                for name in endpoints
            },
        }
        with stage.gateway(self._folder, settings) as gateway:
            stage.until(lambda: gateway.metric("feed_state", state="running"))
            yield gateway


@contextmanager
def bench(bootstrap: str) -> Iterator[Bench]:
    with (
        tempfile.TemporaryDirectory() as temporary,
        stage.simulator(folder := Path(temporary), "--no-limits") as sim,
        stage.receiver(folder) as receiver,
    ):
        yield Bench(bootstrap, folder, sim, receiver)


def report_speed(bootstrap: str, events: int, runs: int) -> None:
    with bench(bootstrap) as speed:
        speed.publish(events)
        results = [speed.compare(run) for run in range(runs)]
    for figure, values in zip(Run._fields, zip(*results, strict=True), strict=True):
        median, low, high = statistics.median(values), min(values), max(values)
        click.echo(f"{figure.replace('_', ' '):36}{median:>8,.0f}  ({low:,.0f} to {high:,.0f})")


def report_memory(bootstrap: str) -> None:
    with bench(bootstrap) as memory:
        for backlog, mib in memory.memory_behind_dead_endpoint(BACKLOGS):
            click.echo(f"{f'MiB with {backlog:,} events waiting':36}{mib:>8,.1f}")


@click.command()
@click.option("--events", default=100_000, show_default=True)
@click.option("--runs", default=5, show_default=True)
def main(events: int, runs: int) -> None:
    """Print the median and the range of each speed, then the memory behind a dead endpoint."""
    with Cluster(full_speed=True) as cluster:
        report_speed(cluster.bootstrap, events, runs)
        report_memory(cluster.bootstrap)


if __name__ == "__main__":
    main()
