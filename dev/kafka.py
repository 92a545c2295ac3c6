"""A real Apache Kafka cluster on loopback, which leaves no process and no data behind.

`python -m dev.kafka` runs the tests' broker in the foreground.
"""

import base64
import random
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import Self

import click

from dev import toolchain
from dev.leash import Leashed
from dev.toolchain import ToolError

HOST = "127.0.0.1"
START_SECONDS = 120
STOP_SECONDS = 30

# A quick start and little memory, at the price of peak throughput.
LIGHT_JVM = ("-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData")
# What Kafka's own start script uses.
FULL_SPEED_JVM = (
    *("-Xms1g", "-Xmx1g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"),
    *("-XX:InitiatingHeapOccupancyPercent=35", "-XX:MaxInlineLevel=15"),
)

DEFAULT_BROKER = {"group.initial.rebalance.delay.ms": 3_000}  # which `Cluster` would shorten

# Housekeeping that a test would otherwise wait minutes for.
TEST_SETTINGS: Mapping[str, object] = {
    "log.cleaner.backoff.ms": 500,
    "log.initial.task.delay.ms": 500,
    "log.retention.check.interval.ms": 500,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
}

LOGGING = """\
appender.out.type=Console
appender.out.name=out
appender.out.layout.type=PatternLayout
appender.out.layout.pattern=%d %p %c{1} %m%n
rootLogger.level=WARN
rootLogger.appenderRef.out.ref=out
logger.server.name=kafka.server.KafkaRaftServer
logger.server.level=INFO
"""
STARTED = b"Kafka Server started"


def free_ports(count: int) -> list[int]:
    """Below the range that the system hands out, so that they stay free while a node is down."""
    candidates = random.SystemRandom().sample(range(20_000, 32_000), 100 + count)
    return list(islice(filter(_is_free, candidates), count))


def _is_free(port: int) -> bool:
    try:
        socket.create_server((HOST, port)).close()
    except OSError:
        return False
    return True


class Node:
    """A broker that is also a controller. Its data and ports outlast `kill` and `stop`."""

    def __init__(self, number: int, port: int, folder: Path, jvm: Sequence[str]) -> None:
        self.number = number
        self.port = port
        self.log = folder / "output.log"
        self._folder = folder
        self._jvm = jvm
        self._process: Leashed | None = None

    @property
    def pid(self) -> int:
        return self._running().pid

    def start(self) -> None:
        """Returns once it serves clients, which takes a majority of the cluster's nodes."""
        self.launch()
        self.wait_until_serving()

    def stop(self) -> None:
        """Shut down in order, handing leadership over."""
        self._running().stop(STOP_SECONDS)

    def kill(self) -> None:
        if self._process:
            self._process.kill()

    def launch(self) -> None:
        if self._process and self._process.status() is None:
            raise ToolError(f"Kafka node {self.number} is already running")
        self._java("kafka.Kafka", self._folder / "node.properties")

    def wait_until_serving(self) -> None:
        wait_for_output(self._running(), self.log, STARTED)

    def format(self, settings: Mapping[str, object], options: Sequence[str]) -> None:
        self._folder.mkdir()
        (self._folder / "log4j2.properties").write_text(LOGGING)
        file = self._folder / "node.properties"
        write_properties(file, {"log.dirs": self._folder / "data", **settings})
        self._java("kafka.tools.StorageTool", "format", "--config", file, *options)
        if self._running().wait(START_SECONDS):
            raise _failure(f"Kafka node {self.number} refused its settings", self.log)

    def _java(self, *arguments: str | Path) -> None:
        logging = f"-Dlog4j2.configurationFile={self._folder / 'log4j2.properties'}"
        options = [*self._jvm, logging]
        self.log.write_bytes(b"")
        self._process = Leashed([toolchain.java(), *options, *arguments], self.log)

    def _running(self) -> Leashed:
        if self._process is None:
            raise ToolError(f"Kafka node {self.number} was never started")
        return self._process


class Cluster:
    """`with Cluster() as cluster:` gives a cluster that serves at `cluster.bootstrap`.

    `settings` go to every node. Each listens on its entry of `ports`, and sends clients to its
    entry of `advertised_ports`, where a proxy may stand; nodes reach each other directly.
    `listeners` adds to a single node more listeners, as name: (security protocol, port).
    `plugins` are Java source files, whose classes the settings can then name.
    """

    def __init__(
        self,
        nodes: int = 1,
        settings: Mapping[str, object] | None = None,
        *,
        ports: Sequence[int] = (),
        advertised_ports: Sequence[int] = (),
        listeners: Mapping[str, tuple[str, int]] | None = None,
        format_options: Sequence[str] = (),
        full_speed: bool = False,
        plugins: Sequence[Path] = (),
    ) -> None:
        spare = free_ports(3 * nodes)
        self.ports = list(ports) or spare[:nodes]
        self.advertised_ports = list(advertised_ports) or self.ports
        if not len(self.ports) == len(self.advertised_ports) == nodes:
            raise ValueError(f"give one port for each of the {nodes} nodes, or none")
        self.bootstrap = ",".join(f"{HOST}:{port}" for port in self.advertised_ports)
        self.nodes: list[Node] = []
        self._internal_ports = spare[nodes : 2 * nodes]
        self._controller_ports = spare[2 * nodes :]
        self._settings = settings or {}
        self._listeners = listeners or {}
        self._format_options = format_options
        self._jvm = FULL_SPEED_JVM if full_speed else LIGHT_JVM
        self._plugins = plugins

    def __enter__(self) -> Self:
        cluster_id = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        options = [f"--cluster-id={cluster_id}", *self._format_options]
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kafka-")))
            jvm = [*self._jvm, "-cp", self._class_path(folder / "plugins")]
            self.nodes = [
                Node(number, port, folder / f"node-{number}", jvm)
                for number, port in enumerate(self.ports)
            ]
            for node in self.nodes:
                stack.callback(node.kill)
                node.format(self._settings_of(node.number), options)
                node.launch()
            for node in self.nodes:
                node.wait_until_serving()
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _class_path(self, classes: Path) -> str:
        jars = toolchain.jars("kafka") / "*"
        if self._plugins:
            javac: list[str | Path] = [toolchain.javac(), *(f"-J{flag}" for flag in LIGHT_JVM)]
            options = ["--release", str(toolchain.OLDEST_JAVA), "-proc:none", "-cp", str(jars)]
            subprocess.run([*javac, *options, "-d", classes, *self._plugins], check=True)
        return f"{jars}:{classes}"

    def _settings_of(self, number: int) -> Mapping[str, object]:
        listeners = {
            "CLIENT": ("PLAINTEXT", self.ports[number]),
            "INTERNAL": ("PLAINTEXT", self._internal_ports[number]),
            "CONTROLLER": ("PLAINTEXT", self._controller_ports[number]),
            **self._listeners,
        }
        bound = {name: port for name, (_, port) in listeners.items()}
        advertised = bound | {"CLIENT": self.advertised_ports[number]}
        replicas = min(len(self.ports), 3)
        return {
            "node.id": number,
            "process.roles": "broker,controller",
            "controller.quorum.voters": ",".join(
                f"{voter}@{HOST}:{port}" for voter, port in enumerate(self._controller_ports)
            ),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "INTERNAL",
            "listeners": _addresses(bound),
            "advertised.listeners": _addresses(advertised),
            "listener.security.protocol.map": ",".join(
                f"{name}:{protocol}" for name, (protocol, _) in listeners.items()
            ),
            "offsets.topic.replication.factor": replicas,
            "offsets.topic.num.partitions": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.num.partitions": replicas,
            "transaction.state.log.min.isr": replicas // 2 + 1,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 16 << 20,  # the default takes 128 MiB of the heap
            **self._settings,
        }


def _addresses(ports: Mapping[str, int]) -> str:
    return ",".join(f"{name}://{HOST}:{port}" for name, port in ports.items())


def wait_for_output(process: Leashed, log: Path, ready: bytes) -> None:
    deadline = time.monotonic() + START_SECONDS
    while ready not in log.read_bytes():
        if process.status() is not None or time.monotonic() > deadline:
            raise _failure("Kafka did not start", log)
        time.sleep(0.05)


def _failure(what: str, log: Path) -> ToolError:
    return ToolError(f"{what}:\n{log.read_text(errors='replace')[-4000:]}")


def write_properties(file: Path, settings: Mapping[str, object]) -> None:
    file.write_text("".join(f"{key}={_property(value)}\n" for key, value in settings.items()))


def _property(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return text.replace("\n", "\\n")


@contextmanager
def until_interrupted() -> Iterator[None]:
    """Ctrl-C and SIGTERM end the block quietly. A tool's failure ends the command."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
    except ToolError as error:
        raise SystemExit(f"Error: {error}") from None


@click.command()
@click.option("--port", default=19092, show_default=True)
def main(port: int) -> None:
    """Run a broker with the tests' settings until Ctrl-C."""
    if not _is_free(port):
        raise click.BadParameter(f"{port} is in use; choose another", param_hint="--port")
    with until_interrupted(), Cluster(settings=TEST_SETTINGS, ports=[port]) as cluster:
        click.echo(f"Kafka is up. For tests: export BRIDGE_TEST_KAFKA={cluster.bootstrap}")
        signal.pause()


if __name__ == "__main__":
    main()
