"""Kafka's MirrorMaker 2, between clusters on loopback."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dev import toolchain
from dev.kafka import LIGHT_JVM, LOGGING
from dev.leash import Leashed

_MAIN = "org.apache.kafka.connect.mirror.MirrorMaker"
# Its defaults need three brokers.
_ONE_BROKER = "".join(
    f"{topic}replication.factor = 1\n"
    for topic in (
        *("", "checkpoints.topic.", "heartbeats.topic.", "offset-syncs.topic."),
        *("offset.storage.", "status.storage.", "config.storage."),
    )
)
_FEW_PARTITIONS = "offset.storage.partitions = 1\nstatus.storage.partitions = 1\n"


@contextmanager
def mirror_maker(properties: str) -> Iterator[Leashed]:
    """Runs it with the text of its configuration file."""
    with tempfile.TemporaryDirectory(prefix="mirror-maker-") as name:
        folder = Path(name)
        (file := folder / "mm2.properties").write_text(properties + _ONE_BROKER + _FEW_PARTITIONS)
        (logging := folder / "log4j2.properties").write_text(LOGGING)
        options = [*LIGHT_JVM, f"-Dlog4j2.configurationFile={logging}"]
        options += ["-cp", str(toolchain.jars("mirror-maker") / "*")]
        process = Leashed([toolchain.java(), *options, _MAIN, file], folder / "output.log")
        try:
            yield process
        finally:
            process.kill()
