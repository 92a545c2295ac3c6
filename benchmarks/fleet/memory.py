"""The most memory that one replica holds under each of several loads, and under all at once.

A load adds its customers to a fleet, and gives back what to do to them once the gateway runs.
Every webhook is audited afterwards, so a gateway cannot save memory by dropping work.
"""

import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from typing import NamedTuple

import orjson
from confluent_kafka import Producer

from benchmarks.bench import Bench
from benchmarks.fleet.scene import SETTLE_SECONDS, Customer, Fleet, open_fleet
from benchmarks.fleet.traffic import LIMIT_MIB, REMEMBERED
from benchmarks.report import GATEWAY, Figure, Sample, at_most
from bridge.simulator import Garbage
from dev import stage
from dev.kafka import HOST
from dev.windows import shard_of

BURST_EVENTS = 20_000  # of 350 bytes
WINDOWS, FULL_WINDOW = 20, 100_000
UNREAD_POLLS, UNREAD_SECONDS = 600, 6
READER_TOKEN = "for-a-reader-on-loopback"
MOST_ENDPOINTS = 800  # of all loads together


class Load(NamedTuple):
    strike: Callable[[stage.Gateway], object]
    windows: tuple[Sequence[Customer], int] = (), 0  # who starts with how many IDs


def burst(fleet: Fleet, endpoints: int) -> Load:
    customers = fleet.add(f"burst-of-{endpoints}", endpoints)
    return Load(lambda _: fleet.emit(customers, BURST_EVENTS // endpoints))


def everyday_traffic(fleet: Fleet) -> Load:
    customers = fleet.add("customer", 500)
    return Load(lambda _: fleet.traffic(customers, 50, seconds=10), (customers, REMEMBERED))


def restarts(fleet: Fleet) -> Load:
    customers = fleet.add("window", WINDOWS)
    return Load(lambda _: [*_restart_feeds(fleet, customers)], (customers, FULL_WINDOW))


def unread_polls(fleet: Fleet) -> Load:
    [customer] = fleet.add("polled", 1, endpoints=False)
    customer.reader, bearer = READER_TOKEN, f"Bearer {READER_TOKEN}"
    path = f"/api/integrations/v1/subscriptions/{customer.name}/events"

    def strike(gateway: stage.Gateway) -> None:
        cursor = orjson.loads(stage.fetch(gateway.url + path, token=READER_TOKEN))["cursor"]
        fleet.emit([customer], 2_000, size=1_000)  # more than an answer's megabyte
        stage.until(
            lambda: gateway.metric("events_published_total", feed=customer.name) >= 2_000, 1
        )
        head = f"GET {path}?after={cursor} HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: {bearer}"
        with ExitStack() as stack:
            for _ in range(UNREAD_POLLS):
                poll = stack.enter_context(socket.socket())
                poll.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4_096)
                poll.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1_400)  # as on a network
                poll.connect((HOST, gateway.port))
                poll.sendall(f"{head}\r\n\r\n".encode())
            time.sleep(UNREAD_SECONDS)

    return Load(strike)


def huge_pages(fleet: Fleet) -> Load:
    customers = fleet.add("huge", 4)
    return Load(lambda _: fleet.emit(customers, 100, size=660_000))


def page_of_zeros(fleet: Fleet) -> Load:
    [customer] = fleet.add("zeros", 1)
    page = b'{"events":[%b0],"cursor":"none","has_more":false}' % (b"0," * 8 * 2**20)

    def strike(_: stage.Gateway) -> None:
        faults, before = fleet.upstream.faults, fleet.upstream.faults.injected
        faults.inject(Garbage(page, 200), "events", token=customer.token.secret)
        fleet.emit([customer], 1)  # ends the waiting poll, so that the next one gets the page
        stage.until(lambda: faults.injected > before)
        fleet.emit([customer], 1)

    return Load(strike)


LOADS: Mapping[str, tuple[str, Callable[[Fleet], Load], int]] = {  # each with its bound in MiB
    "burst": ("a burst of 7 MB to 50 endpoints", partial(burst, endpoints=50), 200),
    "wide-burst": ("a burst of 7 MB to 200 endpoints", partial(burst, endpoints=200), 200),
    "unread-polls": ("600 readers' polls whose answers are never read", unread_polls, LIMIT_MIB),
    "huge-pages": ("four pages of 63 MiB at once", huge_pages, LIMIT_MIB),
    "zeros": ("a page of 16 MiB of zeros", page_of_zeros, LIMIT_MIB),
}


def alone(bench: Bench, load: str) -> Iterator[Sample]:
    name, prepare, bound = LOADS[load]
    figure = Figure(f"Memory under {name}", "MiB", at_most(bound))
    for system in bench.gateways():
        yield figure.sample(system, _peak_mib(bench, system, [prepare]))


def all_at_once(bench: Bench) -> Iterator[Sample]:
    loads = [everyday_traffic, restarts, *(prepare for _, prepare, _ in LOADS.values())]
    figure = Figure("Memory under all these loads at once", "MiB", at_most(LIMIT_MIB))
    yield figure.sample(GATEWAY, _peak_mib(bench, GATEWAY, loads))


def full_windows(bench: Bench) -> Iterator[Sample]:
    """A window's size is what 20 of them add to the same gateway's resident memory, over 20."""
    loaded, restarted = (
        Figure(f"A full repeat window, {when}", "MiB", at_most(4))
        for when in ("after a start", "the most after any of four restarts of its task")
    )
    peak = Figure("Memory with 20 full windows, through those restarts", "MiB", at_most(LIMIT_MIB))
    for system in bench.gateways():
        with open_fleet(bench, WINDOWS) as fleet:
            customers = fleet.add("window", WINDOWS)
            with fleet.gateway(system) as gateway:
                fleet.greet(customers)
                empty = gateway.memory_mib()
            fleet.fill_windows(customers, FULL_WINDOW)
            with fleet.gateway(system) as gateway:
                fleet.repeat_remembered(customers)
                fleet.greet(customers)
                yield loaded.sample(system, (gateway.memory_mib() - empty) / WINDOWS)
                most = max(gateway.memory_mib() for _ in _restart_feeds(fleet, customers))
                yield restarted.sample(system, (most - empty) / WINDOWS)
                yield peak.sample(system, stage.peak_mib(gateway.pid))
                fleet.audit(repeats=True)


def _peak_mib(bench: Bench, system: str, prepare: Sequence[Callable[[Fleet], Load]]) -> float:
    with open_fleet(bench, MOST_ENDPOINTS) as fleet:
        loads = [each(fleet) for each in prepare]
        if windows := [load.windows for load in loads if load.windows[0]]:
            with fleet.gateway(system, fleet.customers[:1]):  # creates the topics
                pass
            for customers, ids in windows:
                fleet.fill_windows(customers, ids)
        with fleet.gateway(system) as gateway, ThreadPoolExecutor(len(loads)) as threads:
            fleet.greet(fleet.customers)
            list(threads.map(lambda load: load.strike(gateway), loads))
            fleet.audit(repeats=restarts in prepare)
            return stage.peak_mib(gateway.pid)


def _restart_feeds(fleet: Fleet, customers: Sequence[Customer]) -> Iterator[None]:
    """By new tokens and by failed commits in turn. Yields whenever the feeds deliver again."""
    time.sleep(SETTLE_SECONDS)
    for restart in 2 * (_rotate_tokens, _fail_commits):
        restart(fleet, customers)
        fleet.repeat_remembered(customers)
        fleet.emit(customers, 1)
        for each in customers:
            stage.until(partial(_has_received_all, fleet, each), every=0.2)
        yield


def _has_received_all(fleet: Fleet, customer: Customer) -> bool:
    return fleet.receiver.count(customer.name).events >= customer.unaudited


def _rotate_tokens(fleet: Fleet, customers: Sequence[Customer]) -> None:
    """The old tokens stop working, so the next events prove that the new ones are in use."""
    old = [each.token.secret for each in customers]
    for each in customers:
        each.token.secret += "0"
        fleet.upstream.tokens[each.token.secret] = each.token
    stage.write_settings(fleet.bench.folder / "bridge.yaml", fleet.configuration(fleet.customers))
    unused = {each.token.secret for each in customers}

    def are_in_use() -> bool:
        unused.difference_update(call.token for call in fleet.upstream.calls)
        return not unused

    stage.until(lambda: fleet.upstream.call(are_in_use), every=0.2)
    for secret in old:
        del fleet.upstream.tokens[secret]


def _fail_commits(fleet: Fleet, customers: Sequence[Customer]) -> None:
    """Takes their shards' transactional IDs, so that Kafka refuses each shard's next commit."""
    for shard in {shard_of(each.name) for each in customers}:
        settings = {
            "bootstrap.servers": fleet.bench.bootstrap,
            "transactional.id": f"{fleet.settings['name']}.shard-{shard}",
            "log_level": 0,
        }
        Producer(settings).init_transactions(stage.PATIENCE_SECONDS)
