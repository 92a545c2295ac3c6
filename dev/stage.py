"""The simulator, gateways and receivers as processes on loopback, for benchmarks and faults."""

import base64
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import orjson
import psutil
import yaml
from prometheus_client.parser import text_string_to_metric_families

from bridge.config import Limits
from dev.kafka import HOST, free_ports
from dev.leash import Leashed
from dev.receiver import Arrival, Count, Mood, read_arrivals

T = TypeVar("T")

UNLIMITED = dict.fromkeys(Limits.model_fields, 10**9)
PATIENCE_SECONDS = 300
SIGNING_KEY = b"for receivers on loopback alone"


def until(condition: Callable[[], T | None], every: float = 0.05) -> T:
    """The condition's first true value. A server that is not up yet counts as false."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(OSError):
            if value := condition():
                return value
        time.sleep(every)
    raise TimeoutError(f"{condition} stayed false for {PATIENCE_SECONDS} s")


def fetch(url: str, body: object = None, method: str | None = None) -> bytes:
    data = None if body is None else orjson.dumps(body)
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"}, method=method)
    with urllib.request.urlopen(request, timeout=PATIENCE_SECONDS) as response:
        answer: bytes = response.read()
        return answer


class Server(Leashed):
    """A Python module that takes `--listen`."""

    def __init__(self, arguments: Sequence[str | Path], log: Path, port: int = 0) -> None:
        self.address = f"{HOST}:{port or free_ports(1)[0]}"
        self.url = f"http://{self.address}"
        super().__init__([sys.executable, "-m", *arguments, "--listen", self.address], log)
        self._stats = psutil.Process(self.pid)

    def cpu_seconds(self) -> float:
        return sum(self._stats.cpu_times()[:2])

    def memory_mib(self) -> float:
        return self._stats.memory_info().rss / 2**20


class Simulator(Server):
    @property
    def api_url(self) -> str:
        return f"{self.url}/api/integrations/v1"

    def control(self, path: str, body: object = None, method: str | None = None) -> Any:
        return orjson.loads(fetch(f"{self.url}/simulator{path}", body, method))

    def add_account(self, name: str, feeds: Sequence[str]) -> dict[str, Any]:
        """An account with a subscription for each feed, as the gateway's configuration has it."""
        self.control("/accounts", {"name": name})
        token = self.control(f"/accounts/{name}/tokens", {})["secret"]
        subscriptions = {
            feed: {"subscription_id": self.control(f"/tokens/{token}/subscriptions", {})["id"]}
            for feed in feeds
        }
        return {
            "api_url": self.api_url,
            "token": token,
            "limits": UNLIMITED,
            "feeds": subscriptions,
        }

    def emit(self, account: str, count: int) -> None:
        self.control(f"/accounts/{account}/events", {"count": count})

    def ledger(self, subscription_id: str) -> list[str]:
        return list(self.control(f"/subscriptions/{subscription_id}/ledger"))


class Gateway(Server):
    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples that have these labels."""
        lines = fetch(f"{self.url}/metrics").decode().splitlines()
        wanted = "\n".join(line for line in lines if line.startswith(f"bridge_{name}"))
        return sum(
            sample.value
            for family in text_string_to_metric_families(wanted)
            for sample in family.samples
            if sample.name == f"bridge_{name}" and labels.items() <= sample.labels.items()
        )


class Receiver(Server):
    """Any name is an endpoint's path, healthy until it is set otherwise."""

    def __init__(self, folder: Path) -> None:
        self._arrivals = folder / "arrivals.tsv"
        super().__init__(["dev.receiver", "--arrivals", self._arrivals], folder / "receiver.log")

    def endpoint(self, name: str, **settings: object) -> dict[str, Any]:
        """As the gateway's configuration has it."""
        secret = f"whsec_{base64.b64encode(SIGNING_KEY).decode()}"
        return {"url": f"{self.url}/{name}", "secret": secret, **settings}

    def set(self, name: str, mood: Mood) -> None:
        fetch(f"{self.url}/{name}", mood._asdict(), "PUT")

    def count(self, name: str) -> Count:
        return Count(*orjson.loads(fetch(f"{self.url}/{name}")))

    def arrivals(self, name: str) -> Iterator[Arrival]:
        self.count(name)  # which flushes the log
        return read_arrivals(self._arrivals, name)


@contextmanager
def receiver(folder: Path) -> Iterator[Receiver]:
    process = Receiver(folder)
    try:
        until(lambda: process.count("ready"))
        yield process
    finally:
        process.kill()


@contextmanager
def simulator(folder: Path, *options: str) -> Iterator[Simulator]:
    command = ["bridge", "simulate", "--rate=0", "--keep-events=100000000", *options]
    process = Simulator(command, folder / "simulator.log")
    try:
        until(lambda: process.control("/counters"))
        yield process
    finally:
        process.kill()


@contextmanager
def gateway(folder: Path, settings: Mapping[str, object]) -> Iterator[Gateway]:
    path = folder / "bridge.yaml"
    path.write_text(yaml.safe_dump(dict(settings)))
    process = Gateway(["bridge", "run", "-c", path], folder / "gateway.log")
    try:
        yield process
    finally:
        process.stop(30)
