"""The oldest Kafka that the gateway supports: one broker, with the ZooKeeper that it needs."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dev import toolchain
from dev.kafka import HOST, LIGHT_JVM, TEST_SETTINGS, free_ports, wait_for_output, write_properties
from dev.leash import Leashed


@contextmanager
def old_broker() -> Iterator[str]:
    """Gives its bootstrap address."""
    zookeeper_port, port = free_ports(2)
    java: list[str | Path] = [toolchain.java(), *LIGHT_JVM]
    java += ["-cp", toolchain.jars("old-kafka") / "*"]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="old-kafka-")))

        def start(main: str, settings: Mapping[str, object], ready: bytes) -> None:
            file, log = folder / f"{main}.properties", folder / f"{main}.log"
            write_properties(file, settings)
            process = Leashed([*java, main, file], log)
            stack.callback(process.kill)
            wait_for_output(process, log, ready)

        zookeeper = {
            "dataDir": folder / "zookeeper",
            "clientPort": zookeeper_port,
            "clientPortAddress": HOST,
            "admin.enableServer": False,
        }
        start("org.apache.zookeeper.server.ZooKeeperServerMain", zookeeper, b"binding to port")
        broker = {
            "zookeeper.connect": f"{HOST}:{zookeeper_port}",
            "log.dirs": folder / "data",
            "listeners": f"PLAINTEXT://{HOST}:{port}",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.num.partitions": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            **TEST_SETTINGS,
        }
        start("kafka.Kafka", broker, b"] started")
        yield f"{HOST}:{port}"
