"""One timed, audited run of a sender of webhooks. All senders get the same work, and no other.

A sender is already running, connected and idle. Its backlog is written to one partition of its
topic in one transaction, in the gateway's own record format, so all of it appears at the commit
and the sender spends nothing on publishing. The clock runs from just before that commit to the
last arrival at the receiver. CPU is the whole process's, user and system, over all its threads.

A run fails if an event is lost, doubled, unknown, or out of its subject's order, or if a sampled
request has the wrong body or headers, or a signature that Standard Webhooks' own library refuses.
"""

import itertools
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import click
import orjson
import psutil
from confluent_kafka import Producer
from standardwebhooks import Webhook

from benchmarks.report import Bench
from bridge.events import Event, Record, source_of, to_records
from bridge.simulator.events import make_event, numbered_note
from bridge.simulator.settings import Settings
from dev import stage
from dev.audit import WebhookVerdict, judge_webhooks

CONCURRENCY = 16  # the gateway's default
SUBJECTS = 1_000
FEED = "notes"
EVENT_TYPE = "note.updated"


class Run(NamedTuple):
    per_second: float
    per_cpu_second: float
    receiver_percent: float  # of a core
    machine_percent: float  # of all cores


class Sender(NamedTuple):
    pid: int
    topic: str
    endpoints: Sequence[str]


def http_headers(record: Record) -> dict[str, str]:
    return {name.replace("_", "-"): value.decode() for name, value in record.headers}


class Scene:
    """A receiver, a simulator, and a producer of backlogs."""

    def __init__(self, bench: Bench, sim: stage.Simulator, receiver: stage.Receiver) -> None:
        self.sim, self.receiver = sim, receiver
        self._bench = bench
        self._made = 0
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
    def gateway(
        self, account: str, endpoints: Sequence[str], **options: object
    ) -> Iterator[tuple[stage.Gateway, dict[str, Any]]]:
        """With one feed on a new account, and default settings. Also gives its configuration."""
        settings = {
            "name": f"bench-{uuid.uuid4().hex[:8]}",
            "kafka": {"bootstrap_servers": self._bench.bootstrap},
            "accounts": {account: self.sim.add_account(account, [FEED])},
            "endpoints": {name: self.receiver.endpoint(name, **options) for name in endpoints},
        }
        (folder := self._bench.folder / account).mkdir()
        with stage.gateway(folder, settings) as gateway:
            stage.until(lambda: gateway.metric("feed_state", state="running"))
            yield gateway, settings

    def records(self, count: int, subjects: int = SUBJECTS) -> list[Record]:
        """The simulator's events, about its notes in turn."""
        events = []
        for number in range(count):
            note, thread = numbered_note(number % subjects)
            event_id, body = make_event(EVENT_TYPE, note, thread, Settings.padding)
            events.append(Event(event_id.encode(), EVENT_TYPE.encode(), note.encode(), body))
        self._made += count
        return to_records(events, source_of(FEED), self._made - count + 1)

    def deliver(self, sender: Sender, records: Sequence[Record]) -> Run:
        self._producer.begin_transaction()
        for each in records:
            self._producer.produce(sender.topic, each.value, each.key, 0, headers=[*each.headers])
        self._producer.flush(stage.PATIENCE_SECONDS)

        def commit() -> None:
            self._producer.commit_transaction(stage.PATIENCE_SECONDS)

        return self.timed(commit, sender.pid, sender.endpoints, records)

    def timed(
        self,
        begin: Callable[[], object],
        pid: int,
        endpoints: Sequence[str],
        records: Sequence[Record],
        *,
        ordered: bool = True,
    ) -> Run:
        stage.fetch(f"{self.receiver.url}/", method="DELETE")
        processes = psutil.Process(pid), psutil.Process(self.receiver.pid)
        before = [sum(each.cpu_times()[:2]) for each in processes]
        psutil.cpu_percent()  # the next call gives the share since this one
        started = time.time()
        begin()
        for name in endpoints:
            self.until_delivered(processes[0], name, len(records))
        cpu, receiver_cpu = (
            sum(each.cpu_times()[:2]) - used for each, used in zip(processes, before, strict=True)
        )
        machine = psutil.cpu_percent()
        sent = {each.key.decode(): each for each in records}
        seconds = max(self.audit(name, [*sent], ordered=ordered) for name in endpoints) - started
        for name in endpoints:
            self._verify_samples(name, sent)
        deliveries = len(records) * len(endpoints)
        # A run that is scaled down may end within one tick of the CPU clock.
        cpu = max(cpu, 0.01)
        return Run(deliveries / seconds, deliveries / cpu, 100 * receiver_cpu / seconds, machine)

    def until_delivered(self, sender: psutil.Process, endpoint: str, events: int) -> None:
        def is_delivered() -> bool:
            if sender.status() == psutil.STATUS_ZOMBIE:
                raise click.ClickException(f"the sender to {endpoint} has ended")
            return self.receiver.count(endpoint).events >= events

        stage.until(is_delivered, every=0.1)

    def audit(self, endpoint: str, sent: Sequence[str], *, ordered: bool = True) -> float:
        """Returns the time of the last arrival."""
        arrivals = list(self.receiver.arrivals(endpoint))
        verdict = judge_webhooks(sent, arrivals)
        if (verdict if ordered else replace(verdict, out_of_order=0)) != WebhookVerdict():
            raise click.ClickException(f"the audit of {endpoint} failed: {verdict}")
        return arrivals[-1].time

    def _verify_samples(self, endpoint: str, sent: Mapping[str, Record]) -> None:
        for request in orjson.loads(stage.fetch(f"{self.receiver.url}/{endpoint}/samples")):
            head, _, body = request.partition("\r\n\r\n")
            lines = (line.split(": ", 1) for line in head.split("\r\n")[1:])
            headers = {name.lower(): value for name, value in lines}
            Webhook(stage.SIGNING_KEY).verify(body, headers)
            record = sent[headers["webhook-id"]]
            if body.encode("latin-1") != record.value or (
                http_headers(record).items() - headers.items()
            ):
                raise click.ClickException(f"{endpoint} was sent {request!r} for {record}")


@contextmanager
def open_scene(bench: Bench) -> Iterator[Scene]:
    with (
        stage.simulator(bench.folder, "--no-limits") as sim,
        stage.receiver(bench.folder) as receiver,
    ):
        yield Scene(bench, sim, receiver)


def in_turn(systems: Sequence[str], run: int) -> Iterator[str]:
    """Each run starts with another system, so that none always follows the same one."""
    return itertools.islice(itertools.cycle(systems), run, run + len(systems))
