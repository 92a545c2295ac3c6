"""One event on a quiet feed, from its announcement to a `read_committed` consumer.

All systems run, and are warmed by a steady trickle. Then they take turns event by event, in
shuffled order, with one event under way at a time. A random pause before each round keeps events
from falling into step with tuned Connect's interval.

The clock starts before the call that makes the simulator announce the event, so the systems also
pay for that call and for the poll's answer. The yardstick pays for neither: it is one aiokafka
transaction of one such record, from its beginning until the same consumer has it.
"""

import asyncio
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection

import click
import uvloop
from aiokafka import AIOKafkaProducer

from benchmarks.bench import Bench
from benchmarks.connect import INTERVAL_SECONDS
from benchmarks.consumer import Watcher
from benchmarks.records import record_of
from benchmarks.report import (
    DEFAULT_CONNECT,
    NO_COSTLIER,
    TUNED_CONNECT,
    Figure,
    Sample,
    at_most,
    percentile,
)
from benchmarks.rig import Rig, create_topic, rigs
from bridge.simulator.events import make_event, numbered_note
from bridge.simulator.settings import Settings

BARE = "bare transaction"
EVENTS = 150  # of each system in a run
WARM_EVENTS, WARM_RATE = 2_000, 200
REST_SECONDS = 0.005  # for the broker to finish the transaction before
TARGETS = at_most(1, DEFAULT_CONNECT), at_most(1, TUNED_CONNECT), at_most(1.5, BARE), NO_COSTLIER
DELAYS = {each: Figure(f"Quiet feed to a consumer, p{each}", "ms", *TARGETS) for each in (50, 99)}

Send = Callable[[], None]


@contextmanager
def announcer(rig: Rig) -> Iterator[Send]:
    """On a connection that stays open, so that the call adds little."""
    with closing(HTTPConnection(rig.simulator.address, timeout=30)) as connection:

        def send() -> None:
            connection.request("POST", "/simulator/accounts/acme/events")
            connection.getresponse().read()

        yield send


@contextmanager
def bare_transactions(bootstrap: str, topic: str) -> Iterator[Send]:
    note, thread = numbered_note(0)
    _, body = make_event("note.updated", note, thread, Settings().padding)
    key, _value, headers = record_of(body, "notes", 1)

    async def start() -> AIOKafkaProducer:
        producer = AIOKafkaProducer(bootstrap_servers=bootstrap, transactional_id=topic)
        await producer.start()
        return producer

    async def transact() -> None:
        async with producer.transaction():
            await producer.send(topic, body, key, partition=0, headers=[*headers.items()])

    with closing(uvloop.new_event_loop()) as loop:
        producer = loop.run_until_complete(asyncio.wait_for(start(), 60))
        try:
            yield lambda: loop.run_until_complete(transact())
        finally:
            loop.run_until_complete(producer.stop())


def measure(bench: Bench) -> Iterator[Sample]:
    with rigs(bench, bench.publishers()) as running, ExitStack() as stack:
        topics = {rig.system: rig.topic for rig in running} | {BARE: bench.new_name()}
        create_topic(bench.bootstrap, topics[BARE])
        watcher = stack.enter_context(closing(Watcher(bench.bootstrap, topics.values())))
        _warm_up(running, watcher, bench.sized(WARM_EVENTS))
        senders = {rig.system: stack.enter_context(announcer(rig)) for rig in running}
        senders[BARE] = stack.enter_context(bare_transactions(bench.bootstrap, topics[BARE]))

        def milliseconds(system: str) -> float:
            time.sleep(REST_SECONDS)
            started = time.perf_counter()
            senders[system]()
            if watcher.next().topic() != topics[system]:
                raise click.ClickException(f"a stray record came while {system} was timed")
            return 1000 * (time.perf_counter() - started)

        for system in senders:
            milliseconds(system)  # opens its connections
        for _ in range(bench.runs):
            delays = defaultdict(list)
            for _ in range(max(2, bench.sized(EVENTS))):
                time.sleep(random.uniform(0, INTERVAL_SECONDS))
                for system in random.sample(list(senders), len(senders)):
                    delays[system].append(milliseconds(system))
            for system in senders:
                for share, figure in DELAYS.items():
                    yield figure.sample(system, percentile(delays[system], share))
        for rig in running:
            rig.audit()


def _warm_up(running: list[Rig], watcher: Watcher, events: int) -> None:
    def trickle(rig: Rig) -> None:
        rig.simulator.control("/accounts/acme/traffic", {"rate": WARM_RATE, "count": events})

    with ThreadPoolExecutor() as threads:
        list(threads.map(trickle, running))
    for _ in range(events * len(running)):
        watcher.next()
