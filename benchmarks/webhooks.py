"""Signed webhooks from a backlog: the gateway, Camel and a bare loop, at a concurrency of 16.

Each starts once and is warmed up. Then they take turns on the same events, of about 350 bytes and
about 1,000 subjects in turn; `benchmarks.deliveries` times and audits each run. The warm-up begins
with events of three subjects, which a sender that ignores order fails. Camel's goes on for at least
200,000 events, and until three rounds of 20,000 gain under 3% per CPU-second (30 rounds at most).

With a receiver that takes 5 ms, 16 requests at a time allow about 3,200 a second whoever sends
them. The bare loop shows that ceiling, and CPU per delivery tells the senders apart. How busy the
receiver and the whole machine were shows whether either was the limit.

`many_endpoints` compares one gateway with 100 endpoints on one feed and another with one, over
the same number of deliveries to an instant receiver.
"""

import os
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import click
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from benchmarks import bare_loop, camel
from benchmarks.bare_loop import BARE_LOOP
from benchmarks.camel import CAMEL
from benchmarks.deliveries import CONCURRENCY, Run, Scene, Sender, in_turn, open_scene
from benchmarks.report import GATEWAY, Bench, Figure, Sample, at_least
from bridge.events import Record
from dev.receiver import Mood

RECEIVERS = (("instant receiver", 0.0, 40_000), ("5 ms receiver", 0.005, 8_000))  # delay, events
WARM_UP_EVENTS = 20_000
CAMEL_WARM_UP_ROUNDS = range(10, 30)
PATHS = {GATEWAY: "gateway", CAMEL: "camel", BARE_LOOP: "bare"}

ENDPOINTS = 100
DELIVERIES_TO_MANY = 60_000
ONE_ENDPOINT = "Gateway with one endpoint"


def measure(bench: Bench) -> Iterator[Sample]:
    with (
        open_scene(bench) as scene,
        _gateway(scene, [PATHS[GATEWAY]]) as ours,
        _camel(bench, scene) as peer,
    ):
        systems: dict[str, Callable[[Sequence[Record]], Run]] = {
            GATEWAY: partial(scene.deliver, ours),
            CAMEL: partial(scene.deliver, peer),
            BARE_LOOP: partial(_bare, scene),
        }
        for deliver in systems.values():
            deliver(scene.records(1_000, subjects=3))
            deliver(scene.records(bench.sized(WARM_UP_EVENTS)))
        _until_compiled(lambda: systems[CAMEL](scene.records(bench.sized(WARM_UP_EVENTS))))
        for receiver, delay, events in RECEIVERS:
            for path in PATHS.values():
                scene.receiver.set(path, Mood(delay=delay))
            for run in range(bench.runs):
                records = scene.records(bench.sized(events))
                for system in in_turn([*systems], run):
                    yield from _samples(f"Webhooks, {receiver}", system, systems[system](records))


def many_endpoints(bench: Bench) -> Iterator[Sample]:
    name = f"{ENDPOINTS} endpoints on one feed"
    cost = Figure(name, "deliveries/CPU-s", at_least(0.5, ONE_ENDPOINT))
    speed = Figure(name, "deliveries/s")
    with (
        open_scene(bench) as scene,
        _gateway(scene, [f"one-of-many-{number}" for number in range(ENDPOINTS)]) as many,
        _gateway(scene, ["alone"]) as one,
    ):
        senders = {GATEWAY: many, ONE_ENDPOINT: one}
        events = bench.sized(DELIVERIES_TO_MANY // ENDPOINTS)
        for sender in senders.values():
            scene.deliver(sender, scene.records(50))  # opens the connections
        for run in range(bench.runs):
            for system in in_turn([*senders], run):
                count = events * ENDPOINTS // len(senders[system].endpoints)
                result = scene.deliver(senders[system], scene.records(count))
                yield cost.sample(system, result.per_cpu_second)
                yield speed.sample(system, result.per_second)


def _until_compiled(one_round: Callable[[], Run]) -> None:
    rates: list[float] = []
    while len(rates) < CAMEL_WARM_UP_ROUNDS.stop:
        rates.append(one_round().per_cpu_second)
        if len(rates) >= CAMEL_WARM_UP_ROUNDS.start and max(rates[-3:]) < 1.03 * max(rates[:-3]):
            break
    click.echo(f"Camel's warm-up, deliveries/CPU-s: {[round(each) for each in rates]}", err=True)


def _samples(name: str, system: str, run: Run) -> Iterator[Sample]:
    yield Figure(name, "deliveries/s", at_least(2, CAMEL)).sample(system, run.per_second)
    cost = Figure(name, "deliveries/CPU-s", at_least(2, CAMEL), at_least(0.7, BARE_LOOP))
    yield cost.sample(system, run.per_cpu_second)
    yield Figure(name, "receiver's % of a core").sample(system, run.receiver_percent)
    yield Figure(name, "% of the machine in use").sample(system, run.machine_percent)


@contextmanager
def _gateway(scene: Scene, endpoints: Sequence[str]) -> Iterator[Sender]:
    with scene.gateway(endpoints[0], endpoints, start="earliest") as (gateway, settings):
        yield Sender(gateway.pid, f"{settings['name']}.events", endpoints)


@contextmanager
def _camel(bench: Bench, scene: Scene) -> Iterator[Sender]:
    topic, path = f"camel-{uuid.uuid4().hex[:8]}", PATHS[CAMEL]
    # One partition: beside empty ones, Java's consumer stalls 500 ms between fetches of a backlog.
    admin = AdminClient({"bootstrap.servers": bench.bootstrap, "log_level": 0})
    admin.create_topics([NewTopic(topic, 1)])[topic].result()
    url = scene.receiver.endpoint(path)["url"]
    with camel.route(bench.folder, bench.bootstrap, topic, url, CONCURRENCY) as process:
        yield Sender(process.pid, topic, [path])


def _bare(scene: Scene, records: Sequence[Record]) -> Run:
    path = PATHS[BARE_LOOP]
    post = bare_loop.prepare(records, scene.receiver.endpoint(path)["url"], CONCURRENCY)
    return scene.timed(post, os.getpid(), [path], records, ordered=False)
