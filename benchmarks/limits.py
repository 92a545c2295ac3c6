"""The delay that users feel under ThreadPage's real limits: `python -m benchmarks.limits`."""

import asyncio
import random
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import click

from bridge.config import Config
from bridge.events import feed_of
from bridge.simulator import Account, Simulator
from bridge.store import open_log
from dev import stage
from dev.kafka import Cluster

FEEDS = (1, 5, 10, 20)  # one account of each size, each with one token


async def announce(account: Account, rate: float, seconds: float, times: dict[str, float]) -> None:
    end, chance = time.monotonic() + seconds, random.Random(account.name)
    while time.monotonic() < end:
        [event_id] = account.emit()
        times[event_id] = time.monotonic()
        await asyncio.sleep(chance.expovariate(rate))


async def measure(bootstrap: str, folder: Path, rate: float, seconds: float) -> None:
    async with Simulator() as sim:
        tokens = {size: sim.add_account(f"of-{size}").add_token() for size in FEEDS}
        accounts = {
            token.account.name: {
                "api_url": sim.api_url,
                "token": token.secret,
                "feeds": {f"{size}-{number}": {} for number in range(size)},
            }
            for size, token in tokens.items()
        }
        settings = {"kafka": {"bootstrap_servers": bootstrap}, "accounts": accounts}
        announced: dict[str, float] = {}
        delays: dict[int, list[float]] = defaultdict(list)
        with stage.gateway(folder, settings):
            feeds = [each.subscriptions for each in tokens.values()]
            await sim.until(
                lambda: sum(s.started for each in feeds for s in each) == sum(FEEDS), 300
            )
            started = sim.clock.now()
            async with (
                open_log(Config.model_validate(settings)) as log,
                asyncio.TaskGroup() as group,
            ):
                traffic = [
                    group.create_task(announce(token.account, rate, seconds, announced))
                    for token in tokens.values()
                ]
                async with log.reader(
                    dict.fromkeys(await log.extents("threadpage.events"), 0)
                ) as r:
                    while not all(task.done() for task in traffic) or any(
                        len(delays[size]) < size * tokens[size].account.emitted for size in FEEDS
                    ):
                        for entry in (each for chunk in await r.read(1) for each in chunk.entries):
                            size = int((feed_of(dict(entry.headers)) or "").split("-")[0])
                            delays[size].append(time.monotonic() - announced[entry.key.decode()])
        calls = Counter(call.token for call in sim.calls if 0 <= call.time - started < seconds)
        refused = Counter(call.token for call in sim.calls if call.status == 429)

    click.echo("feeds  events  median s  longest s  calls a minute  429s")
    for size, token in tokens.items():
        click.echo(
            f"{size:5}{len(delays[size]):8}{statistics.median(delays[size]):10.3f}"
            f"{max(delays[size]):11.3f}{calls[token.secret] * 60 / seconds:16.0f}"
            f"{refused[token.secret]:6}"
        )


@click.command()
@click.option("--rate", default=1.0, show_default=True, help="Events a second on each feed.")
@click.option("--seconds", default=120.0, show_default=True)
def main(rate: float, seconds: float) -> None:
    """From an event's announcement to a `read_committed` consumer, with default limits."""
    with Cluster(full_speed=True) as cluster, tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(cluster.bootstrap, Path(folder), rate, seconds))


if __name__ == "__main__":
    main()
