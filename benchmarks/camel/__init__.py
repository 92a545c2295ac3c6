"""The peer for webhooks: Apache Camel, tuned for the job that an endpoint does.

The route reads with `read_committed`, sends the record's body and headers with a Standard Webhooks
signature over pooled connections, and retries until it is delivered. A plain Camel route sends a
partition's records one at a time, and one feed is one partition, so `Lanes.java` adds what Camel
lacks: parallel subjects, each in order, with a commit each second of what has been delivered.
The JVM has the throughput collector and a heap that is touched at the start and never resized.
"""

import base64
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from dev import toolchain
from dev.leash import Leashed
from dev.stage import SIGNING_KEY

CAMEL = "Camel"
JVM = ("-Xms512m", "-Xmx512m", "-XX:+AlwaysPreTouch", "-XX:+UseParallelGC")


@contextmanager
def route(
    folder: Path, bootstrap: str, topic: str, url: str, concurrency: int
) -> Iterator[Leashed]:
    """Its consumer group has the topic's name."""
    java, classes = toolchain.java().resolve(), folder / "classes"
    class_path = f"{classes}:{toolchain.jars('camel') / '*'}"
    sources = Path(__file__).parent.glob("*.java")
    subprocess.run(
        [java.with_name("javac"), "-cp", class_path, "-d", classes, *sources], check=True
    )
    properties = {
        "brokers": bootstrap,
        "topic": topic,
        "url": url,
        "concurrency": concurrency,
        "key": base64.b64encode(SIGNING_KEY).decode(),
        "org.slf4j.simpleLogger.defaultLogLevel": "warn",
    }
    options = [*JVM, *(f"-D{name}={value}" for name, value in properties.items())]
    log = folder / "camel.log"
    process = Leashed([java, *options, "-cp", class_path, "Webhooks"], log)
    try:
        yield process
    finally:
        process.kill()
        click.echo(log.read_text(), nl=False, err=True)  # its warnings, if any
