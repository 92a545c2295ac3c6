"""The delay that users feel under ThreadPage's real limits: `python -m benchmarks.limits`."""

import asyncio
import random
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

import click

from bridge.config import Config
from bridge.events import to_message
from bridge.simulator import Account, Simulator, Token
from bridge.store import open_log
from dev import stage
from dev.kafka import Cluster

FEEDS = (1, 5, 10, 20)  # one account of each size


class Run(NamedTuple):
    delays: list[float]
    calls_per_minute: float
    refused: int


class Traffic:
    """Accounts of one token each, with default limits, that get events at the same moments."""

    def __init__(self, sim: Simulator, bootstrap: str, name: str) -> None:
        self._sim = sim
        self._topic = f"{name}.events"
        self._tokens: dict[str, Token] = {}
        self._settings: dict[str, Any] = {
            "name": name,
            "kafka": {"bootstrap_servers": bootstrap},
            "accounts": {},
        }
        self._announced: dict[str, float] = {}
        self._delays: dict[str, list[float]] = defaultdict(list)
        self._owed = 0

    def add_account(self, name: str, feeds: int, **first_feed: object) -> Account:
        token = self._tokens[name] = self._sim.add_account(name).add_token()
        self._settings["accounts"][name] = {
            "api_url": self._sim.api_url,
            "token": token.secret,
            "feeds": {f"{name}.{n}": {} if n else first_feed for n in range(feeds)},
        }
        return token.account

    async def run(self, folder: Path, rate: float, seconds: float) -> dict[str, Run]:
        sim, config = self._sim, Config.model_validate(self._settings)
        with stage.gateway(folder, self._settings):
            feeds = [token.subscriptions for token in self._tokens.values()]
            await sim.until(
                lambda: sum(s.started for f in feeds for s in f) == len(config.feeds), 300
            )
            started = sim.clock.now()
            announcing = asyncio.create_task(self._announce(rate, seconds))
            await self._receive(config, announcing)
        runs = {}
        for name, token in self._tokens.items():
            calls = [call for call in sim.calls if call.token == token.secret]
            timed = sum(0 <= call.time - started < seconds for call in calls)
            refused = sum(call.status == 429 for call in calls)
            runs[name] = Run(self._delays[name], timed * 60 / seconds, refused)
        return runs

    async def _announce(self, rate: float, seconds: float) -> None:
        end, chance = time.monotonic() + seconds, random.Random(0)
        while time.monotonic() < end:
            for token in self._tokens.values():
                self._announced[token.account.emit()[0]] = time.monotonic()
                self._owed += len(token.subscriptions)
            await asyncio.sleep(chance.expovariate(rate))

    async def _receive(self, config: Config, announcing: asyncio.Task[None]) -> None:
        async with (
            open_log(config) as log,
            log.reader(dict.fromkeys(await log.extents(self._topic), 0)) as reader,
        ):
            while self._owed or not announcing.done():
                for entry in (each for chunk in await reader.read(1) for each in chunk.entries):
                    message = to_message(entry.key, entry.value, entry.headers, entry.time)
                    if message and message.id in self._announced:
                        delay = time.monotonic() - self._announced[message.id]
                        self._delays[config.feeds[message.feed].account].append(delay)
                        self._owed -= 1


async def measure(bootstrap: str, folder: Path, rate: float, seconds: float) -> None:
    async with Simulator() as sim:
        traffic = Traffic(sim, bootstrap, "limits")
        for size in FEEDS:
            traffic.add_account(str(size), size)
        runs = await traffic.run(folder, rate, seconds)
    click.echo("feeds  events  median s  longest s  calls a minute  429s")
    for feeds, (delays, calls, refused) in runs.items():
        click.echo(
            f"{feeds:>5}{len(delays):8}{statistics.median(delays):10.3f}{max(delays):11.3f}"
            f"{calls:16.0f}{refused:6}"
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
