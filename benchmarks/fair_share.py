"""What one customer's flood, or hanging receivers, do to the other customers' latency.

    python -m benchmarks.fair_share [--kafka HOST:PORT]

Quiet customers get events at a steady rate. Their time from announcement to webhook is measured in
calm, and then while one more customer reads a backlog as fast as its limits allow. Last comes
the time that a new file, and its removal, take to have their effect.
"""

import argparse
import asyncio
import itertools
import os
import secrets
import statistics
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import yaml
from aiohttp import web

from bridge.cli.demo_receiver import serving
from bridge.config.customer_file import MOST_ENTRIES
from bridge.simulator import Account, Simulator, Token
from dev.kafka import free_ports

SECRET = "whsec_" + "c2VjcmV0" * 5


class Quiet:
    """The well-behaved customers, and their receiver."""

    def __init__(self, accounts: list[Account], rate: float) -> None:
        self._accounts = itertools.cycle(accounts)
        self._rate = rate
        self._sent: dict[str, float] = {}
        self._latencies: list[float] = []

    async def receive(self, request: web.Request) -> web.Response:
        if sent := self._sent.pop(request.headers["webhook-id"], None):
            self._latencies.append(time.monotonic() - sent)
        return web.Response(status=204)

    async def measure(self, seconds: float) -> list[float]:
        self._latencies, began = [], time.monotonic()
        for number in range(int(seconds * self._rate)):
            await asyncio.sleep(began + number / self._rate - time.monotonic())
            [event] = next(self._accounts).emit()
            self._sent[event] = time.monotonic()
        async with asyncio.timeout(30):
            while self._sent:
                await asyncio.sleep(0.05)
        return self._latencies


def _is_polled(token: Token) -> bool:
    return any(subscription.waiting for subscription in token.subscriptions)


async def hang(request: web.Request) -> web.Response:
    return await asyncio.Future[web.Response]()


@asynccontextmanager
async def running(*arguments: str) -> AsyncIterator[int]:
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "bridge", *arguments),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"WEBHOOK_SECRET": SECRET},
    )
    try:
        yield child.pid
    finally:
        child.kill()
        await child.wait()


async def compare(folder: Path, options: argparse.Namespace) -> None:
    listen, instant = free_ports(2)
    (accounts := folder / "accounts").mkdir()
    async with AsyncExitStack() as stack:
        sim = await stack.enter_async_context(Simulator(page_size=options.page_size))

        def add(name: str, token: Token, url: str, endpoints: int = 1) -> None:
            hooks = {f"hooks-{n}": {"url": url, "secret": SECRET} for n in range(endpoints)}
            file = {"token": token.secret, "endpoints": hooks}
            (accounts / f"{name}.yaml").write_text(yaml.safe_dump(file))

        tokens = [sim.add_account().add_token() for _ in range(options.customers + 2)]
        *others, flooding, hanging = tokens
        quiet = Quiet([token.account for token in others], options.rate)
        url = await stack.enter_async_context(serving(quiet.receive, "127.0.0.1", 0))
        for number, token in enumerate(others):
            add(f"quiet-{number}", token, url)
        add("flooding", flooding, f"http://127.0.0.1:{instant}/hooks")
        never = await stack.enter_async_context(serving(hang, "127.0.0.1", 0))
        add("hanging", hanging, never, MOST_ENTRIES)
        main = {
            "name": f"fair-{secrets.token_hex(4)}",
            "listen": f"127.0.0.1:{listen}",
            "data_dir": "data",
            "api_url": sim.api_url,
            "accounts_dir": "accounts",
            "customer_destinations": ["127.0.0.1"],
        } | ({"kafka": {"bootstrap_servers": options.kafka}} if options.kafka else {})
        (path := folder / "bridge.yaml").write_text(yaml.safe_dump(main))
        await stack.enter_async_context(running("receive", "--listen", f"127.0.0.1:{instant}"))
        gateway = psutil.Process(await stack.enter_async_context(running("run", "-c", str(path))))
        await sim.until(lambda: all(map(_is_polled, tokens)), 180)
        await quiet.measure(3)

        # What a token's limit lets it read meanwhile.
        backlog = int(1.7 * options.page_size * options.seconds)
        for phase, loud in ("calm", None), ("flood", flooding), ("hanging receivers", hanging):
            if loud:
                loud.account.emit(backlog)
            cuts = statistics.quantiles(await quiet.measure(options.seconds), n=100)
            print(
                f"{phase:<18} p50 {cuts[49] * 1e3:6.1f} ms   p99 {cuts[98] * 1e3:6.1f} ms   "
                f"{gateway.memory_info().rss / 2**20:4.0f} MiB   {gateway.num_fds()} descriptors"
            )

        newcomer, began = sim.add_account().add_token(), time.monotonic()
        add("newcomer", newcomer, url)
        await sim.until(lambda: _is_polled(newcomer), 60)
        joined = time.monotonic()
        (accounts / "newcomer.yaml").unlink()
        await sim.until(lambda: not _is_polled(newcomer), 60)
        print(f"joins in {joined - began:.1f} s, leaves in {time.monotonic() - joined:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kafka", help="default: the embedded store")
    parser.add_argument("--customers", type=int, default=200)
    parser.add_argument("--rate", type=float, default=50, help="events a second, of all the quiet")
    parser.add_argument("--seconds", type=float, default=15, help="for each phase")
    parser.add_argument("--page-size", type=int, default=100, help="events in a page of backlog")
    with TemporaryDirectory() as folder:
        asyncio.run(compare(Path(folder), parser.parse_args()))


if __name__ == "__main__":
    main()
