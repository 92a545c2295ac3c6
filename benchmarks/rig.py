"""A system that publishes feeds to Kafka. Measures see each through the same few methods.

Every rig has a simulator process and a topic of its own, alike in all settings, on a shared
broker. No figure comes from a system's own metrics: only from Kafka and the operating system.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import cast

import click
import orjson
from confluent_kafka import OFFSET_END, IsolationLevel, Message, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from benchmarks.bench import Bench, environment_of
from benchmarks.connect import Worker
from benchmarks.records import ACCOUNT, PARTITIONS, Record, partition_of, record_of
from benchmarks.report import DEFAULT_CONNECT, RELEASE, TUNED_CONNECT
from dev import stage
from dev.audit import Verdict, committed, judge

STOP_SECONDS = 30
COMPARED_EVERY = 101  # the first record of a feed, and then one in so many, is compared in full


def create_topic(bootstrap: str, topic: str, partitions: int = PARTITIONS) -> None:
    admin = AdminClient({"bootstrap.servers": bootstrap, "log_level": 0})
    admin.create_topics([NewTopic(topic, partitions)])[topic].result()


class Replica(stage.Gateway):
    def is_ready(self) -> bool:
        return bool(stage.fetch(f"{self.url}/readyz"))

    def is_owner(self) -> bool:
        return bool(self.metric("feed_state"))


class Rig:
    def __init__(self, system: str, bench: Bench, simulator: stage.Simulator, feeds: int) -> None:
        self.system, self.bootstrap, self.simulator = system, bench.bootstrap, simulator
        self.feeds = [f"feed-{number}" for number in range(feeds)]
        self.replicas: list[Replica | Worker] = []
        self._name = bench.new_name()
        self.topic = f"{self._name}.events"
        self._folder = bench.new_folder()
        self._account = simulator.add_account(ACCOUNT, self.feeds)
        self._admin = AdminClient({"bootstrap.servers": bench.bootstrap, "log_level": 0})
        self._deleted = 0  # events of each feed

    def set_up(self) -> None:
        """The first start. Returns once every feed has its cursor and waits for events."""
        create_topic(self.bootstrap, self.topic)
        if isinstance(first := self.launch(), Worker):
            first.add_connector({ACCOUNT: self._account}, self.topic, PARTITIONS)
        stage.until(self.is_polling, 0.25)

    def launch(self) -> Replica | Worker:
        if self.system not in (DEFAULT_CONNECT, TUNED_CONNECT):
            file = self._folder / "bridge.yaml"
            kafka, accounts = {"bootstrap_servers": self.bootstrap}, {ACCOUNT: self._account}
            stage.write_settings(file, {"name": self._name, "kafka": kafka, "accounts": accounts})
            log, environment = file.with_suffix(".log"), environment_of(self.system)
            self.replicas.append(Replica(["bridge", "run", "-c", file], log, 0, environment))
        else:
            feeds, tuned = len(self.feeds), self.system == TUNED_CONNECT
            first = not self.replicas
            self.replicas.append(
                Worker(self._name, self.bootstrap, self._folder, feeds, tuned=tuned, first=first)
            )
        return self.replicas[-1]

    def stop(self) -> None:
        while self.replicas:
            self.replicas.pop().stop(STOP_SECONDS)

    def is_polling(self) -> bool:
        return all(each["waiting"] for each in self.simulator.control("/subscriptions"))

    def stable_offsets(self) -> dict[int, int]:
        """How far a `read_committed` consumer can read in each partition. One small request."""
        latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        asked = {TopicPartition(self.topic, n): latest for n in range(PARTITIONS)}
        found = self._admin.list_offsets(asked, isolation_level=IsolationLevel.READ_COMMITTED)
        return {where.partition: answer.result().offset for where, answer in found.items()}

    def audit(self) -> dict[int, int]:
        """Check that the topic holds the events since `empty_topic`: once, in order, and as the
        gateway's records. Gives the offset of each partition's last event."""
        received: dict[str, list[str]] = defaultdict(list)
        last: dict[int, int] = {}
        for message in committed(self.bootstrap, self.topic):
            source = cast(bytes, dict(message.headers() or ())["ce_source"])
            feed = source.decode().removeprefix("/feeds/")
            if len(ids := received[feed]) % COMPARED_EVERY == 0:
                self._compare(message, feed, self._deleted + len(ids) + 1)
            ids.append(cast(bytes, message.key()).decode())
            last[cast(int, message.partition())] = cast(int, message.offset())
        # Every feed of the account hears the same events.
        ledger = self.simulator.ledger(self._account["feeds"][self.feeds[0]]["subscription_id"])
        sent = ledger[self._deleted - self._emitted() :]
        for feed in self.feeds:
            if (verdict := judge(sent, received[feed])) != Verdict():
                raise click.ClickException(f"{self.system} failed the audit of {feed}: {verdict}")
        return last

    def empty_topic(self) -> None:
        """Delete what has been audited, which spares the disk and the next audit."""
        ends = [TopicPartition(self.topic, number, OFFSET_END) for number in range(PARTITIONS)]
        for deletion in self._admin.delete_records(ends).values():
            deletion.result()
        self._deleted = self._emitted()

    def _emitted(self) -> int:
        return int(self.simulator.control("/counters")["emitted"][ACCOUNT])

    def _compare(self, message: Message, feed: str, sequence: int) -> None:
        body = orjson.dumps(orjson.loads(message.value() or b""))  # as the simulator writes it
        record = record_of(body, feed, sequence)
        if self.system == RELEASE:
            del record.headers["ce_account"]
        expected = record, partition_of(feed)
        headers = cast(dict[str, bytes], dict(message.headers() or ()))
        found = Record(message.key() or b"", message.value() or b"", headers), message.partition()
        if found != expected:
            raise click.ClickException(f"{self.system} wrote {found} in place of {expected}")


@contextmanager
def rigs(
    bench: Bench, systems: Sequence[str], feeds: int = 1, options: Sequence[str] = ()
) -> Iterator[list[Rig]]:
    """The systems, each running as one process. `options` go to the simulators."""
    with ExitStack() as stack:
        ready = []
        for system in systems:
            simulator = stage.simulator(bench.new_folder(), "--no-limits", *options)
            rig = Rig(system, bench, stack.enter_context(simulator), feeds)
            stack.callback(rig.stop)
            rig.set_up()
            ready.append(rig)
        yield ready
