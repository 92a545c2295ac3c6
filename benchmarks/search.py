"""How long `events show` searches a log of a million events: `python -m benchmarks.search`."""

import asyncio
import statistics
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

import click
import orjson

from benchmarks.admin import TOKEN, timed
from bridge.config import Config
from bridge.events import Event, Record, source_of, to_records
from bridge.store import open_store
from bridge.store.seam import Partition
from dev import stage
from dev.kafka import Cluster

PAGE = 100
PAGES_IN_A_COMMIT = 12


def event_id(number: int) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, str(number)))


def event(number: int) -> Event:
    id_, note = event_id(number), event_id(-number)
    data = {"note": {"id": note}, "thread": {"id": note}}
    body = orjson.dumps({"id": id_, "type": "note.updated", "data": data})
    return Event(id_.encode(), b"note.updated", note.encode(), body)


async def fill(settings: Mapping[str, object], events: int) -> None:
    """Write events as feeds would have, evenly over the partitions."""
    config = Config.model_validate(settings)
    async with open_store(config) as store:
        await store.prepare()
        partitions = (await store.topic(topic := config.own_topics.events)).partitions
        async with store.open_shard(0) as shard:
            for start in range(0, events, PAGE * PAGES_IN_A_COMMIT):
                records: dict[Partition, list[Record]] = defaultdict(list)
                for first in range(start, min(start + PAGE * PAGES_IN_A_COMMIT, events), PAGE):
                    page = map(event, range(first, first + PAGE))
                    partition = Partition(topic, first // PAGE % partitions)
                    records[partition] += to_records(page, source_of("feed-0"), first + 1, "acme")
                await shard.commit(records)


def measure(bootstrap: str | None, events: int, runs: int) -> None:
    with (
        tempfile.TemporaryDirectory() as temporary,
        stage.simulator(folder := Path(temporary), "--no-limits") as sim,
    ):
        settings = {
            "name": f"bench-{uuid.uuid4().hex[:8]}",
            "data_dir": temporary,
            "admin_token": TOKEN,
            "accounts": {"acme": sim.add_account("acme", ["feed-0"])},
        } | ({"kafka": {"bootstrap_servers": bootstrap}} if bootstrap else {})
        asyncio.run(fill(settings, events))
        with stage.gateway(folder, settings) as gateway:
            stage.until(lambda: gateway.metric("feed_state", state="running") == 1, every=1)
            for depth in 1, min(50_000, events), events:
                wanted = event_id(events - depth)
                times = [timed(gateway.url, "events", "show", wanted) for _ in range(runs)]
                figure = f"{statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})"
                click.echo(
                    f"{depth:>10,} from the newest  {figure}  {gateway.memory_mib():.0f} MiB"
                )


@click.command(context_settings={"show_default": True})
@click.option("--events", default=1_000_000)
@click.option("--runs", default=3)
@click.option("--store", type=click.Choice(["kafka", "sqlite"]), default="kafka")
def main(events: int, runs: int, store: str) -> None:
    """Print the median and range of the whole command's times, and the gateway's memory."""
    with Cluster(full_speed=True) if store == "kafka" else nullcontext() as cluster:
        measure(cluster.bootstrap if cluster else None, events, runs)


if __name__ == "__main__":
    main()
