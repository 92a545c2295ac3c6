"""Tuned Connect and Camel together, set up for many customers at the least cost.

Connect runs all accounts in one task, so that they share ten transactions a second. Camel has one
consumer and one pool of connections for all customers. Their topic has a single partition, which
is the cheapest for both.

They are to run as they would after days. So the JVMs compile early, the warm-up has as many
transactions as Connect can make, and the CPU time of the compilers is not counted.
"""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import camel
from benchmarks.connect import TUNED_CONNECTOR, Worker
from benchmarks.fleet.scene import Fleet
from benchmarks.rig import create_topic
from dev import toolchain

PEERS = "Connect and Camel"
WARM_UP_EVENTS, WARM_UP_RATE = 20_000, 600
EARLY_COMPILING = "-XX:CompileThresholdScaling=0.2"
MANY_TRANSACTIONS = {"transaction.boundary.interval.ms": 1}
PASSWORD = "changeit"  # of a file that holds only a public certificate


@contextmanager
def running(fleet: Fleet, remembered: int) -> Iterator[None]:
    bench, customers = fleet.bench, fleet.customers
    name, jvm = bench.new_name(), [EARLY_COMPILING, *_trusting(Path(fleet.authority))]
    create_topic(bench.bootstrap, topic := f"{name}.events", partitions=1)
    destinations = [camel.Destination(topic, each.name, str(each.url)) for each in customers]
    with camel.running(bench.folder, bench.bootstrap, destinations, jvm) as route:
        worker = Worker(name, bench.bootstrap, bench.folder, len(customers), jvm=jvm)
        try:
            fleet.senders = [worker, route]
            worker.add_connector(
                fleet.configuration(customers)["accounts"], topic, 1, MANY_TRANSACTIONS
            )
            fleet.until_polled(customers)
            fleet.greet(customers)
            fleet.traffic(customers, WARM_UP_RATE, bench.sized(WARM_UP_EVENTS) / WARM_UP_RATE)
            fleet.audit()
            worker.reassign({**TUNED_CONNECTOR, "remembered": remembered})
            fleet.until_polled(customers)
            fleet.greet(customers)
            yield
        finally:
            worker.kill()


def _trusting(authority: Path) -> list[str]:
    """The JVM options that make it trust this authority."""
    keytool, store = toolchain.java().resolve().with_name("keytool"), authority.with_suffix(".p12")
    files = "-file", str(authority), "-keystore", str(store)
    command = [str(keytool), "-importcert", "-noprompt", *files, "-storepass", PASSWORD]
    subprocess.run(command, check=True, capture_output=True)
    return [f"-Djavax.net.ssl.trustStore={store}", f"-Djavax.net.ssl.trustStorePassword={PASSWORD}"]
