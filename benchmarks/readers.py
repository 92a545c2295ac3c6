"""How soon 1,000 waiting readers get an event: `python -m benchmarks.readers`.

One replica on Kafka serves 1,000 readers, each with its own token and connection. The time runs
from the event's announcement until the last of them has its answer, with the client's work.
ThreadPage's limits are off, since events this close together would wait for the call budget.
"""

import asyncio
import re
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import click
import orjson
import uvloop

from bridge.simulator import Simulator
from dev import stage
from dev.kafka import HOST, Cluster


class Reader(NamedTuple):
    """The least that a client can do, so that it adds little to the time."""

    name: str
    answers: asyncio.StreamReader
    requests: asyncio.StreamWriter

    async def poll(self, after: str | None) -> tuple[str, int]:
        query = f"?after={after}&wait=25" if after else ""
        self.requests.write(
            f"GET /api/integrations/v1/subscriptions/{self.name}/events{query} HTTP/1.1\r\n"
            f"Host: {HOST}\r\nAuthorization: Bearer {self.name}\r\n\r\n".encode()
        )
        [length] = re.findall(
            rb"(?i)content-length: (\d+)", await self.answers.readuntil(b"\r\n\r\n")
        )
        page = orjson.loads(await self.answers.readexactly(int(length)))
        return page["cursor"], len(page["events"])


async def measure(bootstrap: str, folder: Path, readers: int, runs: int) -> list[float]:
    names, times = [f"reader-{number:012}" for number in range(readers)], []
    async with Simulator(limits=None) as sim:
        account = sim.add_account()
        token = account.add_token().secret
        acme = {"api_url": sim.api_url, "token": token, "limits": stage.UNLIMITED}
        settings = {
            "kafka": {"bootstrap_servers": bootstrap},
            "accounts": {"acme": acme},
            "readers": {name: {"token": name} for name in names},
        }
        with stage.gateway(folder, settings) as gateway:
            await sim.until(lambda: any(each.waiting for each in account.subscriptions))
            clients = [Reader(n, *await asyncio.open_connection(HOST, gateway.port)) for n in names]
            answers = [await each.poll(None) for each in clients]
            for _ in range(runs + 1):
                polls = asyncio.gather(
                    *(each.poll(after) for each, (after, _) in zip(clients, answers, strict=True))
                )
                await asyncio.to_thread(
                    stage.until, lambda: gateway.metric("reader_waiting_polls") == readers, 0.5
                )
                account.emit()
                started, answers = time.monotonic(), await polls
                times.append(time.monotonic() - started)
                if {count for _, count in answers} != {1}:
                    raise click.ClickException("a reader did not get exactly the one event")
    return times[1:]


@click.command()
@click.option("--readers", default=1_000, show_default=True)
@click.option("--runs", default=10, show_default=True)
def main(readers: int, runs: int) -> None:
    with Cluster(full_speed=True) as cluster, tempfile.TemporaryDirectory() as folder:
        times = uvloop.run(measure(cluster.bootstrap, Path(folder), readers, runs))
    median, low, high = (1000 * each(times) for each in (statistics.median, min, max))
    click.echo(f"the last of {readers:,} readers: {median:.0f} ms ({low:.0f} to {high:.0f})")


if __name__ == "__main__":
    main()
