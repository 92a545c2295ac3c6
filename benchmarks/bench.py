"""What every measure is given: a broker, a folder, and the choices of the command line."""

import shutil
import signal
import subprocess
import uuid
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click
import psutil
from confluent_kafka.admin import AdminClient

from benchmarks.report import DEFAULT_CONNECT, GATEWAY, NO_HISTORY, RELEASE, RESULTS, TUNED_CONNECT
from dev import release, stage

PROFILE_RATE = 250  # samples a second
PROFILE_LINES = 25


@dataclass(frozen=True)
class Bench:
    """The folder is the measure's own, and starts empty."""

    bootstrap: str
    folder: Path
    runs: int
    scale: float
    beside: Collection[str]  # what to run beside the gateway, as `--beside` names it
    profile: bool
    _prefix: str = field(default_factory=lambda: f"bench-{uuid.uuid4().hex[:6]}")

    @property
    def has_peers(self) -> bool:
        return "peers" in self.beside

    def gateways(self, *, history: bool = False) -> list[str]:
        """The gateways to compare. With `history`, the measure can show what that costs."""
        wanted = {
            GATEWAY: True,
            RELEASE: "release" in self.beside,
            NO_HISTORY: history and "no-history" in self.beside,
        }
        return [system for system, is_wanted in wanted.items() if is_wanted]

    def publishers(self) -> list[str]:
        """The gateways to compare, and Connect."""
        connects = {"peers": TUNED_CONNECT, "default-connect": DEFAULT_CONNECT}
        return self.gateways() + [connects[each] for each in connects if each in self.beside]

    def sized(self, usual: int) -> int:
        """A count of events, after `--scale`."""
        return max(1, round(usual * self.scale))

    def new_name(self) -> str:
        """For a gateway, a Connect cluster or a topic."""
        return f"{self._prefix}-{uuid.uuid4().hex[:6]}"

    def new_folder(self) -> Path:
        (folder := self.folder / uuid.uuid4().hex[:8]).mkdir()
        return folder

    def new_settings(self, **settings: object) -> dict[str, Any]:
        """Of a gateway on Kafka that has no state yet."""
        return {"name": self.new_name(), "kafka": {"bootstrap_servers": self.bootstrap}, **settings}

    def delete_topics(self) -> None:
        admin = AdminClient({"bootstrap.servers": self.bootstrap, "log_level": 0})
        topics = admin.list_topics(timeout=stage.PATIENCE_SECONDS).topics
        if ours := [topic for topic in topics if topic.startswith(self._prefix)]:
            for deletion in admin.delete_topics(ours).values():
                deletion.result()

    @contextmanager
    def profiled(self, system: str, pid: int, name: str) -> Iterator[None]:
        """With `--profile`, print where the gateway spent its time during the block."""
        if not (self.profile and system == GATEWAY):
            yield
            return
        if not (program := shutil.which("py-spy")):
            raise click.ClickException("--profile needs py-spy on PATH: pip install py-spy")
        RESULTS.mkdir(exist_ok=True)
        stacks = RESULTS / f"{name}.stacks"
        options = f"--rate={PROFILE_RATE}", "--format=raw", "--nonblocking", "--function"
        command = [program, "record", f"--pid={pid}", f"--output={stacks}", *options]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as profiler:
            try:
                yield
            finally:
                profiler.send_signal(signal.SIGINT)
        if stacks.exists():
            click.echo(_hottest(stacks), err=True)


def environment_of(system: str) -> dict[str, str]:
    return release.environment() if system == RELEASE else {}


def run_gateway(
    system: str, folder: Path, settings: Mapping[str, object], **environment: str
) -> AbstractContextManager[stage.Gateway]:
    """One of `Bench.gateways`."""
    history = {"history": "off"} if system == NO_HISTORY else {}
    return stage.gateway(folder, {**settings, **history}, environment_of(system) | environment)


def cpu_seconds(pid: int) -> float:
    """User and system time, less that of a JVM's compiler threads."""
    process, compiling = psutil.Process(pid), 0.0
    for name in Path(f"/proc/{pid}/task").glob("*/comm"):
        try:
            if "CompilerThre" in name.read_text():
                compiling += int(name.with_name("schedstat").read_text().split()[0]) / 1e9
        except OSError:
            continue  # the thread has just ended
    return sum(process.cpu_times()[:2]) - compiling


def _hottest(stacks: Path) -> str:
    own: Counter[str] = Counter()
    for line in stacks.read_text().splitlines():
        frames, _, count = line.rpartition(" ")
        own[frames.rpartition(";")[2]] += int(count)
    shares = (f"{count / own.total():6.1%}  {at}" for at, count in own.most_common(PROFILE_LINES))
    return "\n".join([f"{own.total()} samples; whole stacks are in {stacks}", *shares])
