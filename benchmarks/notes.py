"""What snapshots and the mirror cost: `python -m benchmarks.notes`.

Two accounts get the same live events under ThreadPage's real limits, and one of them also loads its
notes.
"""

import asyncio
import statistics
import tempfile
from pathlib import Path

import click

from benchmarks.limits import Traffic
from bridge.simulator import Simulator
from dev.kafka import Cluster

NOTES = 10_000


async def beside_live_events(bootstrap: str, folder: Path, feeds: int, seconds: float) -> None:
    async with Simulator() as sim:
        traffic = Traffic(sim, bootstrap, f"live-{feeds}")
        traffic.add_account("plain", feeds)
        traffic.add_account("mirroring", feeds, mirror_notes=True).library.fill(NOTES, 10)
        for name, run in (await traffic.run(folder, rate=0.5, seconds=seconds)).items():
            click.echo(
                f"{feeds} feeds, {name}: median delay {statistics.median(run.delays):.3f} s, "
                f"longest {max(run.delays):.3f} s, {run.calls_per_minute:.0f} calls a minute, "
                f"{run.refused} 429s"
            )


@click.command()
@click.option("--seconds", default=90.0, show_default=True)
def main(seconds: float) -> None:
    async def measure(bootstrap: str) -> None:
        with tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as five:
            await asyncio.gather(
                beside_live_events(bootstrap, Path(one), 1, seconds),
                beside_live_events(bootstrap, Path(five), 5, seconds),
            )

    with Cluster(full_speed=True) as cluster:
        asyncio.run(measure(cluster.bootstrap))


if __name__ == "__main__":
    main()
