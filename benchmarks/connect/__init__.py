"""Kafka Connect as a peer: distributed workers with exactly-once support, and a source task.

Default Connect has only the settings that it needs to run, and the JVM options of Kafka's start
script. Tuned Connect adds `TUNED_WORKER`, `TUNED_CONNECTOR` and a small heap. Both run the same
task, pass bytes through unconverted, and log only warnings.
"""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import orjson

from dev import stage, toolchain
from dev.kafka import HOST, LOGGING, free_ports
from dev.leash import Leashed

SOURCES = Path(__file__).parent
INTERVAL_SECONDS = 0.1
BYTES = "org.apache.kafka.connect.converters.ByteArrayConverter"

DEFAULT_JVM = (
    *("-Xms256m", "-Xmx2g", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"),
    *("-XX:InitiatingHeapOccupancyPercent=35", "-XX:MaxInlineLevel=15"),
)
TUNED_WORKER: Mapping[str, object] = {
    "scheduled.rebalance.max.delay.ms": 0,
    "session.timeout.ms": 6_000,  # this and the heartbeat are the gateway's
    "heartbeat.interval.ms": 250,
    "plugin.discovery": "service_load",  # no scan of the class path at the start
    "offset.storage.partitions": 1,
    "status.storage.partitions": 1,
    "producer.batch.size": 512 * 1024,
    "producer.linger.ms": 20,
}
TUNED_CONNECTOR: Mapping[str, object] = {
    "transaction.boundary": "interval",
    "transaction.boundary.interval.ms": round(1000 * INTERVAL_SECONDS),
}


def tuned_jvm(feeds: int) -> tuple[str, ...]:
    """The heap has room for each feed's IDs. On few cores, the serial collector costs least."""
    return "-Xms128m", f"-Xmx{252 + min(4 * feeds, 400 + feeds // 3)}m", "-XX:+UseSerialGC"


class Worker(Leashed):
    """A member of the Connect cluster `name`, which keeps its state in topics of that prefix."""

    def __init__(
        self,
        name: str,
        bootstrap: str,
        folder: Path,
        feeds: int,
        *,
        tuned: bool = True,
        first: bool = True,
        jvm: Sequence[str] = (),
    ) -> None:
        # Of equally idle workers, the one with the lowest address gets a task: never the first.
        self._address = f"{HOST}:{(max if first else min)(free_ports(50))}"
        self._connector = f"http://{self._address}/connectors/{name}"
        self._tuned = tuned
        settings: dict[str, object] = {
            "bootstrap.servers": bootstrap,
            "group.id": name,
            "listeners": f"http://{self._address}",
            "exactly.once.source.support": "enabled",
            **{f"{part}.converter": BYTES for part in ("key", "value", "header")},
        }
        for store in "config", "offset", "status":
            settings[f"{store}.storage.topic"] = f"{name}.{store}"
            settings[f"{store}.storage.replication.factor"] = 1
        settings.update(TUNED_WORKER if tuned else {})
        file, logging = folder / f"{self._address}.properties", folder / "log4j2.properties"
        file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        logging.write_text(LOGGING)
        command: list[str | Path] = [
            toolchain.java(),
            *(tuned_jvm(feeds) if tuned else DEFAULT_JVM),
            *jvm,
            f"-Dlog4j2.configurationFile={logging}",
            *("-cp", _class_path(folder / "classes")),
            *("org.apache.kafka.connect.cli.ConnectDistributed", file),
        ]
        super().__init__(command, folder / "connect.log")

    def add_connector(
        self,
        accounts: Mapping[str, Any],
        topic: str,
        partitions: int,
        changes: Mapping[str, object] | None = None,
    ) -> None:
        """`accounts` are as the gateway's configuration has them."""
        feeds = (
            f"{owner}={name}={feed['subscription_id']}={account['token']}"
            for owner, account in accounts.items()
            for name, feed in account["feeds"].items()
        )
        self._settings = {
            "connector.class": "peer.FeedConnector",
            "exactly.once.support": "required",
            "api.url": next(iter(accounts.values()))["api_url"],
            "remembered": 0,
            "feeds": ",".join(feeds),
            "topic": topic,
            "partitions": partitions,
            **(TUNED_CONNECTOR if self._tuned else {}),
            **(changes or {}),
        }
        stage.until(self.is_ready, 0.25)
        stage.fetch(f"{self._connector}/config", self._settings, "PUT")

    def reassign(self, changes: Mapping[str, object] | None = None) -> None:
        """Stop the connector, which deletes its task, and start it again, with any `changes`."""
        if changes:
            stage.fetch(f"{self._connector}/config", {**self._settings, **changes}, "PUT")
        stage.fetch(f"{self._connector}/stop", method="PUT")
        stage.until(lambda: not self._tasks(), 0.25)
        stage.fetch(f"{self._connector}/resume", method="PUT")

    def is_ready(self) -> bool:
        return bool(stage.fetch(f"http://{self._address}/health"))

    def is_owner(self) -> bool:
        ours = "RUNNING", self._address
        return any((each["state"], each["worker_id"]) == ours for each in self._tasks())

    def _tasks(self) -> Any:
        return orjson.loads(stage.fetch(f"{self._connector}/status"))["tasks"]


def _class_path(classes: Path) -> str:
    """Compiles the task on first use."""
    jars = toolchain.jars("connect") / "*"
    if not classes.exists():
        javac = toolchain.java().resolve().with_name("javac")
        sources = SOURCES.glob("*.java")
        command: list[str | Path] = [javac, "-proc:none", "-cp", jars, "-d", classes, *sources]
        subprocess.run(command, check=True, timeout=120)
        shutil.copytree(SOURCES / "META-INF", classes / "META-INF")
    return os.pathsep.join(map(str, (classes, jars)))
