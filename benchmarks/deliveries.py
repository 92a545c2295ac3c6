"""One timed, audited run of a sender of webhooks. All senders get the same kind of work.

A sender is already running, connected and idle. Its backlog is written to its topics in one
transaction, in the gateway's own record format, so all of it appears at the commit and the sender
spends nothing on publishing. The clock runs from just before that commit to the receiver's last
answer. CPU is the whole process's, user and system, over all its threads but a JVM's compilers.

A run fails if an event is lost, doubled, unknown, or out of its subject's order, or if a sampled
request has the wrong body or headers, or a signature that Standard Webhooks' own library refuses.
"""

import itertools
import time
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import click
import orjson
import psutil
from confluent_kafka import Producer
from standardwebhooks import Webhook

from benchmarks import camel
from benchmarks.bench import Bench, cpu_seconds, run_gateway
from benchmarks.records import ACCOUNT, Record, partition_of, record_of
from benchmarks.report import CAMEL, RELEASE
from benchmarks.rig import create_topic
from bridge.simulator.events import make_event, numbered_note
from bridge.simulator.settings import Settings
from dev import stage
from dev.audit import WebhookVerdict, judge_webhooks
from dev.leash import Leashed
from dev.receiver import Arrival

T = TypeVar("T")

SUBJECTS = 1_000


class Run(NamedTuple):
    per_second: float
    per_cpu_second: float
    refused_percent: float  # of the requests to the endpoint that refused the largest share
    machine_percent: float  # of all cores


class Route(NamedTuple):
    """Where a feed's records go, and the receiver's names that get them."""

    topic: str
    partition: int
    endpoints: Sequence[str]


class Sender(NamedTuple):
    system: str
    process: Leashed
    routes: Mapping[str, Route]  # by feed


class Scene:
    """A receiver, and a producer of backlogs."""

    def __init__(self, bench: Bench, receiver: stage.Receiver) -> None:
        self.receiver = receiver
        self._bench = bench
        self._made: Counter[str] = Counter()  # records, by topic
        self._producer = Producer(
            {
                "bootstrap.servers": bench.bootstrap,
                "transactional.id": f"backlog-{uuid.uuid4()}",
                "queue.buffering.max.messages": 0,  # no limit
                "log_level": 0,
            }
        )
        self._producer.init_transactions(stage.PATIENCE_SECONDS)

    @contextmanager
    def gateway(self, system: str, endpoints: Mapping[str, Sequence[str]]) -> Iterator[Sender]:
        """With default settings, and these endpoints on each feed. Each feed has its own topic."""
        folder, settings = self._bench.new_folder(), self._bench.new_settings()
        routes = {
            feed: Route(f"{settings['name']}.of-{feed}", partition_of(feed), names)
            for feed, names in endpoints.items()
        }
        with stage.simulator(folder, "--no-limits") as sim:
            account = sim.add_account(ACCOUNT, [*routes])
            for feed, route in routes.items():
                account["feeds"][feed]["topic"] = route.topic
            settings["accounts"] = {ACCOUNT: account}
            settings["endpoints"] = {
                name: self.receiver.endpoint(name, feeds=[feed], start="earliest")
                for feed, names in endpoints.items()
                for name in names
            }
            with run_gateway(system, folder, settings) as gateway:
                stage.until(lambda: gateway.metric("feed_state", state="running") == len(routes))
                yield Sender(system, gateway, routes)

    @contextmanager
    def camel(self, feeds: Sequence[str]) -> Iterator[Sender]:
        """With a route for each feed, to the endpoint of the same name."""
        bench = self._bench
        routes = {feed: Route(bench.new_name(), 0, [feed]) for feed in feeds}
        for route in routes.values():
            # Beside empty partitions, Java's consumer stalls 500 ms between fetches of a backlog.
            create_topic(bench.bootstrap, route.topic, partitions=1)
        destinations = [
            camel.Destination(route.topic, feed, self.receiver.endpoint(feed)["url"])
            for feed, route in routes.items()
        ]
        with camel.running(bench.folder, bench.bootstrap, destinations) as process:
            yield Sender(CAMEL, process, routes)

    def deliver(self, sender: Sender, backlogs: Mapping[str, int], subjects: int = SUBJECTS) -> Run:
        """So many of the simulator's events for each feed, about its notes in turn."""
        self._producer.begin_transaction()
        owed: dict[str, Sequence[Record]] = {}
        for feed, count in backlogs.items():
            records = self._produce(feed, sender.routes[feed], count, subjects)
            owed |= dict.fromkeys(sender.routes[feed].endpoints, records)
        self._producer.flush(stage.PATIENCE_SECONDS)
        self.receiver.forget()
        deliveries, pid = sum(map(len, owed.values())), sender.process.pid

        def is_delivered() -> bool:
            if sender.process.status() is not None:
                raise click.ClickException(f"{sender.system} has ended")
            return self.receiver.count().events >= deliveries

        used, started = cpu_seconds(pid), time.time()
        psutil.cpu_percent()  # the next call gives the share since this one
        self._producer.commit_transaction(stage.PATIENCE_SECONDS)
        stage.until(is_delivered, every=0.05)
        # A run that is scaled down may end within one tick of the CPU clock.
        cpu, machine = max(cpu_seconds(pid) - used, 0.01), psutil.cpu_percent()
        arrivals = self.receiver.all_arrivals()
        for name, sent in owed.items():
            self._audit(sender, name, sent, arrivals[name])
        ended = max(arrival.time for name in owed for arrival in arrivals[name])
        refused = max(100 - 100 * len(sent) / len(arrivals[name]) for name, sent in owed.items())
        time.sleep(max(0, ended - time.time()))
        return Run(deliveries / (ended - started), deliveries / cpu, refused, machine)

    def _produce(self, feed: str, route: Route, count: int, subjects: int) -> list[Record]:
        records, made = [], self._made[route.topic]
        for number in range(count):
            _, body = make_event(
                "note.updated", *numbered_note(number % subjects), Settings.padding
            )
            records.append(record := record_of(body, feed, made + number + 1))
            self._producer.produce(
                route.topic, body, record.key, route.partition, headers=[*record.headers.items()]
            )
        self._made[route.topic] += count
        return records

    def _audit(
        self, sender: Sender, endpoint: str, records: Sequence[Record], arrivals: Sequence[Arrival]
    ) -> None:
        sent = {record.key.decode(): record for record in records}
        if (verdict := judge_webhooks([*sent], arrivals)) != WebhookVerdict():
            raise click.ClickException(f"{sender.system} failed the audit of {endpoint}: {verdict}")
        for request in orjson.loads(stage.fetch(f"{self.receiver.url}/{endpoint}/samples")):
            head, _, body = request.partition("\r\n\r\n")
            lines = (line.split(": ", 1) for line in head.split("\r\n")[1:])
            headers = {name.lower(): value for name, value in lines}
            Webhook(stage.SIGNING_KEY).verify(body, headers)
            record = sent[headers["webhook-id"]]
            wanted = {k.replace("_", "-"): v.decode() for k, v in record.headers.items()}
            if sender.system == RELEASE:
                del wanted["ce-account"]
            if body.encode("latin-1") != record.value or wanted.items() - headers.items():
                raise click.ClickException(f"{endpoint} was sent {request!r} for {record}")


@contextmanager
def open_scene(bench: Bench) -> Iterator[Scene]:
    with stage.receiver(bench.folder) as receiver:
        yield Scene(bench, receiver)


def in_turn(systems: Sequence[T], run: int) -> Iterator[T]:
    """Each run starts with another system, so that none always follows the same one."""
    return itertools.islice(itertools.cycle(systems), run, run + len(systems))
