"""Signed webhooks from a backlog, to four kinds of receiver and to all four at once.

The gateway has its defaults, so it finds each endpoint's concurrency itself. Camel needs a number,
and is tried with several. A backlog is sized to last about three seconds if its sender does as well
as it could. `benchmarks.deliveries` times and audits each run.

Each sender starts once. Its warm-up begins with events of three subjects, which a sender that
ignores order fails. Camel's goes on for at least 200,000 events, and until three rounds of 20,000
gain under 3% per CPU-second. The gateway's first backlog for each receiver is shown apart, since
it includes the search for the concurrency. Where waiting and not CPU sets the rate, one run does.

`many_endpoints` compares one gateway with 100 endpoints on one feed and another with one, over
the same number of deliveries to an instant receiver.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple

import click

from benchmarks.bench import Bench
from benchmarks.camel import USUAL_CONCURRENCY, Camel
from benchmarks.deliveries import Run, Scene, Sender, in_turn, open_scene
from benchmarks.report import (
    GATEWAY,
    NO_HISTORY,
    NO_SLOWER,
    RELEASE,
    Figure,
    Sample,
    Target,
    at_least,
    at_most,
)
from dev.receiver import Mood

RECEIVERS = {
    "instant": Mood(),
    "5ms": Mood(delay=0.005),
    "200ms": Mood(delay=0.2),
    "small": Mood(delay=0.02, workers=4, queue=32),
}
SMALL_CAPACITY = RECEIVERS["small"].workers / RECEIVERS["small"].delay
MIX = {"instant": 8_000, "5ms": 8_000, "200ms": 1_000, "small": 400}  # events
RUN_SECONDS, LARGEST_BACKLOG, SMALL_BACKLOG = 3, 50_000, 1_000
MOST_REFUSED_PERCENT = 1
GATEWAY_MOST_REQUESTS = 256
WARM_UP_EVENTS = 20_000
CAMEL_WARM_UP_ROUNDS = range(10, 30)
USUAL_CAMEL = f"Camel at {USUAL_CONCURRENCY}"

ENDPOINTS = 100
DELIVERIES_TO_MANY = 60_000
ONE_ENDPOINT = "Gateway with one endpoint"


class Workload(NamedTuple):
    name: str
    settings: Sequence[int]  # that Camel is tried with
    speed: Sequence[Target]
    thrift: Sequence[Target] = ()
    is_cpu_bound: bool = False


WORKLOADS = {
    "instant": Workload(
        "Instant receiver",
        (16, 64),
        [NO_SLOWER, at_least(0.9, NO_HISTORY)],
        [at_least(1.2, USUAL_CAMEL, goal=2), NO_SLOWER, at_least(0.9, NO_HISTORY)],
        is_cpu_bound=True,
    ),
    "5ms": Workload(
        "5 ms receiver",
        (16, 128, 256),
        [at_least(3, USUAL_CAMEL), NO_SLOWER],
        [NO_SLOWER],
        is_cpu_bound=True,
    ),
    "200ms": Workload("200 ms receiver", (16, 256, 1_000), [at_least(8, USUAL_CAMEL), NO_SLOWER]),
    "small": Workload(
        "Receiver with 4 workers and a queue of 32", (16,), [at_least(0.9 * SMALL_CAPACITY)]
    ),
    "mix": Workload(
        "All four receivers at once",
        (36, 256),  # all that the small receiver can hold, and the gateway's most
        [at_least(1, "Camel at 36", goal=2), at_least(1, "Camel at 256")],
    ),
}


class Entrant(NamedTuple):
    name: str
    sender: Sender
    concurrency: int  # at most


def measure(bench: Bench, workloads: Sequence[str] = (*WORKLOADS,)) -> Iterator[Sample]:
    with open_scene(bench) as scene, ExitStack() as stack:
        for name, mood in RECEIVERS.items():
            scene.receiver.set(name, mood)
        endpoints = {name: [name] for name in RECEIVERS}
        senders = [
            stack.enter_context(scene.gateway(system, endpoints))
            for system in bench.gateways(history=True)
        ]
        if bench.has_peers:
            senders.append(stack.enter_context(scene.camel([*RECEIVERS])))
        for sender in senders:
            _warm_up(bench, scene, sender)
        for workload in workloads:
            yield from _compare(bench, scene, senders, workload)


def many_endpoints(bench: Bench) -> Iterator[Sample]:
    name = f"{ENDPOINTS} endpoints on one feed"
    cost = Figure(name, "deliveries/CPU-s", at_least(0.5, ONE_ENDPOINT), NO_SLOWER)
    speed = Figure(name, "deliveries/s", NO_SLOWER)
    many = {"notes": [f"one-of-many-{number}" for number in range(ENDPOINTS)]}
    with open_scene(bench) as scene, ExitStack() as stack:
        senders = {
            each: stack.enter_context(scene.gateway(each, many)) for each in bench.gateways()
        }
        senders[ONE_ENDPOINT] = stack.enter_context(scene.gateway(GATEWAY, {"notes": ["alone"]}))
        for sender in senders.values():
            scene.deliver(sender, {"notes": 50})  # opens the connections
        for run in range(bench.runs):
            for system in in_turn([*senders], run):
                endpoints = len(senders[system].routes["notes"].endpoints)
                backlog = {"notes": bench.sized(DELIVERIES_TO_MANY // endpoints)}
                with bench.profiled(system, senders[system].process.pid, "many-endpoints"):
                    result = scene.deliver(senders[system], backlog)
                yield cost.sample(system, result.per_cpu_second)
                yield speed.sample(system, result.per_second)


def _warm_up(bench: Bench, scene: Scene, sender: Sender) -> None:
    def one_round() -> Run:
        return scene.deliver(sender, {"instant": bench.sized(WARM_UP_EVENTS)})

    scene.deliver(sender, {"instant": 1_000}, subjects=3)
    one_round()
    if isinstance(sender.process, Camel):
        _until_compiled(one_round)


def _until_compiled(one_round: Callable[[], Run]) -> None:
    rates: list[float] = []
    while len(rates) < CAMEL_WARM_UP_ROUNDS.stop:
        rates.append(one_round().per_cpu_second)
        if len(rates) >= CAMEL_WARM_UP_ROUNDS.start and max(rates[-3:]) < 1.03 * max(rates[:-3]):
            break
    click.echo(f"Camel's warm-up, deliveries/CPU-s: {[round(each) for each in rates]}", err=True)


def _compare(bench: Bench, scene: Scene, senders: Sequence[Sender], key: str) -> Iterator[Sample]:
    def deliver(entrant: Entrant) -> Run:
        if isinstance(process := entrant.sender.process, Camel):
            process.set_concurrency(entrant.concurrency)
        sizes = MIX if key == "mix" else {key: _backlog(RECEIVERS[key], entrant.concurrency)}
        backlogs = {feed: bench.sized(size) for feed, size in sizes.items()}
        with bench.profiled(entrant.name, process.pid, f"webhooks-{key}"):
            return scene.deliver(entrant.sender, backlogs)

    workload = WORKLOADS[key]
    entrants = [each for sender in senders for each in _entrants(sender, key)]
    if key in ("5ms", "200ms", "small"):
        first = workload._replace(name=f"{workload.name}, first backlog", speed=(), thrift=())
        yield from _samples(first, key, GATEWAY, deliver(entrants[0]))
    for number in range(bench.runs if workload.is_cpu_bound else 1):
        for entrant in in_turn(entrants, number):
            yield from _samples(workload, key, entrant.name, deliver(entrant))


def _entrants(sender: Sender, key: str) -> list[Entrant]:
    if isinstance(sender.process, Camel):
        return [Entrant(f"Camel at {each}", sender, each) for each in WORKLOADS[key].settings]
    if sender.system == RELEASE:
        return [] if key == "mix" else [Entrant(RELEASE, sender, USUAL_CONCURRENCY)]
    if sender.system == NO_HISTORY and key != "instant":
        return []
    return [Entrant(sender.system, sender, GATEWAY_MOST_REQUESTS)]


def _backlog(mood: Mood, concurrency: int) -> int:
    if mood.workers:
        return SMALL_BACKLOG
    possible = RUN_SECONDS * concurrency / mood.delay if mood.delay else math.inf
    return round(min(possible, LARGEST_BACKLOG))


def _samples(workload: Workload, key: str, system: str, run: Run) -> Iterator[Sample]:
    name = workload.name
    yield Figure(name, "deliveries/s", *workload.speed).sample(system, run.per_second)
    if workload.is_cpu_bound:
        yield Figure(name, "deliveries/CPU-s", *workload.thrift).sample(system, run.per_cpu_second)
        yield Figure(name, "% of the machine in use").sample(system, run.machine_percent)
    if key in ("small", "mix"):
        refused = Figure(name, "% refused by the small receiver", at_most(MOST_REFUSED_PERCENT))
        yield refused.sample(system, run.refused_percent)
