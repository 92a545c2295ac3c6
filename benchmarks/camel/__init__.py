"""The peer for webhooks: Apache Camel, tuned for the job that an endpoint does.

The route reads with `read_committed`, sends the record's body and headers with a Standard Webhooks
signature over pooled connections, and retries until it is delivered. A plain Camel route sends a
partition's records one at a time, and one feed is one partition, so `Lanes.java` adds what Camel
lacks: parallel subjects, each in order, with a commit each second of what has been delivered.
One route serves all customers of a topic, and looks up each event's URL by its source.
The JVM has the throughput collector and a heap that is touched at the start and never resized.
"""

import base64
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import click

from dev import stage, toolchain
from dev.kafka import HOST, free_ports
from dev.leash import Leashed

JVM = ("-Xms512m", "-Xmx512m", "-XX:+AlwaysPreTouch", "-XX:+UseParallelGC")
USUAL_CONCURRENCY = 16


class Destination(NamedTuple):
    """Where one feed's events go. Each topic has a route, and a consumer group of its name."""

    topic: str
    feed: str
    url: str


class Camel(Leashed):
    def __init__(
        self, folder: Path, bootstrap: str, destinations: Iterable[Destination], jvm: Sequence[str]
    ) -> None:
        java, classes = toolchain.java().resolve(), folder / "camel-classes"
        class_path = f"{classes}:{toolchain.jars('camel') / '*'}"
        sources = Path(__file__).parent.glob("*.java")
        javac = java.with_name("javac")
        subprocess.run([javac, "-cp", class_path, "-d", classes, *sources], check=True)
        routes = folder / "routes.txt"
        routes.write_text("".join(f"{to.topic} /feeds/{to.feed} {to.url}\n" for to in destinations))
        [self._port] = free_ports(1)
        properties = {
            "brokers": bootstrap,
            "routes": routes,
            "port": self._port,
            "concurrency": USUAL_CONCURRENCY,
            "key": base64.b64encode(stage.SIGNING_KEY).decode(),
            "org.slf4j.simpleLogger.defaultLogLevel": "warn",
        }
        options = [*JVM, *jvm, *(f"-D{name}={value}" for name, value in properties.items())]
        self.log = folder / "camel.log"
        super().__init__([java, *options, "-cp", class_path, "Webhooks"], self.log)

    def set_concurrency(self, requests: int) -> None:
        stage.until(lambda: not stage.fetch(f"http://{HOST}:{self._port}/{requests}", method="PUT"))


@contextmanager
def running(
    folder: Path, bootstrap: str, destinations: Iterable[Destination], jvm: Sequence[str] = ()
) -> Iterator[Camel]:
    process = Camel(folder, bootstrap, destinations, jvm)
    try:
        yield process
    finally:
        process.kill()
        click.echo(process.log.read_text()[:4_000], nl=False, err=True)  # its warnings, if any
