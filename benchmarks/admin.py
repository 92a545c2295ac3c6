"""The commands against 1,000 feeds and 100,000 dead letters: `python -m benchmarks.admin`."""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

import click

from bridge.config import Config
from bridge.log.dead_letters import Letter, to_records
from bridge.store import open_store
from bridge.store.seam import Partition
from dev import stage
from dev.kafka import Cluster

TOKEN = "for-a-gateway-on-loopback"
FEEDS_PER_ACCOUNT = 10
COMMIT_BYTES = 4 * 2**20


async def bury(settings: Mapping[str, object], letters: int, size: int) -> None:
    """Write dead letters as a feed would have."""
    config, body = Config.model_validate(settings), os.urandom(size // 2).hex().encode()
    partition, step = (
        Partition(config.own_topics.dead_letters, 0),
        COMMIT_BYTES // (size + 300),
    )
    async with open_store(config) as store:
        await store.prepare()
        async with store.open_shard(0) as shard:
            for start in range(0, letters, step):
                batch = (
                    Letter("feed/feed-0", "feed-0", f"event-{number}", "invalid", time.time(), size)
                    for number in range(start, min(start + step, letters))
                )
                records = [record for each in batch for record in to_records(each, body, 2**20)]
                await shard.commit({partition: records})


def timed(url: str, *command: str) -> float:
    arguments = [sys.executable, "-m", "bridge", *command, "--url", url]
    start = time.monotonic()
    ran = subprocess.run(
        arguments, env=os.environ | {"BRIDGE_ADMIN_TOKEN": TOKEN}, capture_output=True
    )
    if b"feed-0" not in ran.stdout:
        raise click.ClickException(f"{command[0]} failed: {ran.stderr.decode()}")
    return time.monotonic() - start


def measure(bootstrap: str | None, feeds: int, letters: int, size: int, runs: int) -> None:
    with (
        tempfile.TemporaryDirectory() as temporary,
        stage.simulator(folder := Path(temporary), "--no-limits") as sim,
    ):
        names = [f"feed-{number}" for number in range(feeds)]
        accounts = {
            f"account-{at}": sim.add_account(f"account-{at}", names[at : at + FEEDS_PER_ACCOUNT])
            for at in range(0, feeds, FEEDS_PER_ACCOUNT)
        }
        settings = {
            "name": f"bench-{uuid.uuid4().hex[:8]}",
            "data_dir": temporary,
            "admin_token": TOKEN,
            "accounts": accounts,
        } | ({"kafka": {"bootstrap_servers": bootstrap}} if bootstrap else {})
        asyncio.run(bury(settings, letters, size))
        with stage.gateway(folder, settings) as gateway:
            stage.until(lambda: gateway.metric("feed_state", state="running") == feeds, every=1)
            stage.until(lambda: gateway.metric("feed_dead_letters") == letters, every=1)
            for command in ["status"], ["dead-letters", "list"]:
                times = [timed(gateway.url, *command) for _ in range(runs)]
                figure = f"{statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})"
                click.echo(f"{size:>7,}-byte bodies  {' '.join(command):18}{figure}")
            click.echo(f"{size:>7,}-byte bodies  {'memory':18}{gateway.memory_mib():.0f} MiB")


@click.command(context_settings={"show_default": True})
@click.option("--feeds", default=1_000)
@click.option("--letters", default=100_000)
@click.option("--size", "sizes", multiple=True, default=[200, 5_000], help="Of a body, in bytes.")
@click.option("--runs", default=5)
@click.option("--store", type=click.Choice(["kafka", "sqlite"]), default="kafka")
def main(feeds: int, letters: int, sizes: tuple[int, ...], runs: int, store: str) -> None:
    """Print the median and range of whole commands' times, and the gateway's memory."""
    with Cluster(full_speed=True) if store == "kafka" else nullcontext() as cluster:
        for size in sizes:
            measure(cluster.bootstrap if cluster else None, feeds, letters, size, runs)


if __name__ == "__main__":
    main()
