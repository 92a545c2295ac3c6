"""The simulator, gateways and receivers as processes on loopback, for benchmarks and faults."""

import base64
import re
import sys
import time
import urllib.request
from collections import defaultdict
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
ADMIN_TOKEN = "for-a-gateway-on-loopback"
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


def fetch(url: str, body: object = None, method: str | None = None, token: str = "") -> bytes:
    data = None if body is None else orjson.dumps(body)
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"}, method=method)
    if token:
        request.add_header("Authorization", f"Bearer {token}")
    with urllib.request.urlopen(request, timeout=PATIENCE_SECONDS) as response:
        answer: bytes = response.read()
        return answer


def peak_mib(pid: int) -> float:
    """The most memory that the process has ever held, as Linux counts it."""
    [kib] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kib) / 2**10


def write_settings(path: Path, settings: Mapping[str, object]) -> None:
    """In one step, so that a running gateway never reads half of the file."""
    draft = path.with_suffix(".draft")
    draft.write_text(yaml.dump(dict(settings), Dumper=yaml.CSafeDumper))
    draft.replace(path)


class Server(Leashed):
    """A Python module that takes `--listen`."""

    def __init__(
        self,
        arguments: Sequence[str | Path],
        log: Path,
        port: int = 0,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self.port = port or free_ports(1)[0]
        self.address = f"{HOST}:{self.port}"
        self.url = f"http://{self.address}"
        variables = [f"{name}={value}" for name, value in (environment or {}).items()]
        python = "env", *variables, sys.executable, "-m"
        super().__init__([*python, *arguments, "--listen", self.address], log)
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
    def admin(self, path: str, body: object = None) -> Any:
        """A GET, or with a body a POST. The gateway's `admin_token` must be `ADMIN_TOKEN`."""
        return orjson.loads(fetch(f"{self.url}/admin/v1/{path}", body, token=ADMIN_TOKEN))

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

    def __init__(self, folder: Path, *options: str) -> None:
        self._arrivals = folder / "arrivals.tsv"
        command: list[str | Path] = ["dev.receiver", "--arrivals", self._arrivals, *options]
        super().__init__(command, folder / "receiver.log")

    def endpoint(self, name: str, **settings: object) -> dict[str, Any]:
        """As the gateway's configuration has it."""
        secret = f"whsec_{base64.b64encode(SIGNING_KEY).decode()}"
        return {"url": f"{self.url}/{name}", "secret": secret, **settings}

    def set(self, name: str, mood: Mood) -> None:
        fetch(f"{self.url}/{name}", mood._asdict(), "PUT")

    def count(self, name: str = "") -> Count:
        """Of one name, or of all together."""
        return Count(*orjson.loads(fetch(f"{self.url}/{name}")))

    def arrivals(self, name: str) -> list[Arrival]:
        return self.all_arrivals()[name]

    def all_arrivals(self) -> defaultdict[str, list[Arrival]]:
        self.count()  # which flushes the log
        return read_arrivals(self._arrivals)

    def forget(self) -> None:
        fetch(f"{self.url}/", method="DELETE")


@contextmanager
def receiver(folder: Path, *options: str) -> Iterator[Receiver]:
    process = Receiver(folder, *options)
    try:
        until(process.count)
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
def gateway(
    folder: Path, settings: Mapping[str, object], environment: Mapping[str, str] | None = None
) -> Iterator[Gateway]:
    write_settings(path := folder / "bridge.yaml", settings)
    process = Gateway(["bridge", "run", "-c", path], folder / "gateway.log", 0, environment)
    try:
        yield process
    finally:
        process.stop(30)
