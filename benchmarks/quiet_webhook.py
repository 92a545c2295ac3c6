"""One event on a quiet feed, from its announcement until its webhook reaches the receiver.

The gateway is warmed by a steady trickle. Then it takes turns, event by event, with the bare
one-record transaction of `benchmarks.quiet`, which is timed until a consumer has the record.
The gateway's clock starts before the call that makes the simulator announce the event, and stops
at the receiver's own note of the arrival, so nothing polls meanwhile. Events come about 25 a
second, one at a time, so some meet the endpoint's commit of its position, as they would in use.
"""

import random
import statistics
import time
import uuid
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection

import psutil

from benchmarks.consumer import Watcher
from benchmarks.deliveries import FEED, open_scene
from benchmarks.quiet import BARE, bare_transactions
from benchmarks.report import GATEWAY, Bench, Figure, Sample, at_most
from benchmarks.rig import create_topic

NAME = "quiet"
EVENTS = 200  # in a run
WARM_EVENTS, WARM_RATE = 1_000, 200
REST_SECONDS = 0.02, 0.04  # at random between these, to stay out of step with any timer
DELAYS = {
    50: Figure("Quiet feed to its webhook, p50", "ms"),
    99: Figure("Quiet feed to its webhook, p99", "ms", at_most(3, BARE)),
}


def measure(bench: Bench) -> Iterator[Sample]:
    create_topic(bench.bootstrap, topic := f"bare-{uuid.uuid4().hex}")
    with (
        open_scene(bench) as scene,
        scene.gateway(NAME, [NAME], start="earliest") as (gateway, settings),
        closing(HTTPConnection(scene.sim.address, timeout=30)) as simulator,
        closing(Watcher(bench.bootstrap, [topic])) as watcher,
        bare_transactions(bench.bootstrap, topic) as transact,
    ):
        subscription = settings["accounts"][NAME]["feeds"][FEED]["subscription_id"]
        process, sent = psutil.Process(gateway.pid), bench.sized(WARM_EVENTS)

        def bare_seconds() -> float:
            started = time.perf_counter()
            transact()
            watcher.next()
            return time.perf_counter() - started

        scene.sim.control(f"/accounts/{NAME}/traffic", {"rate": WARM_RATE, "count": sent})
        scene.until_delivered(process, NAME, sent)
        for _ in range(bench.sized(EVENTS)):
            bare_seconds()
        for _ in range(bench.runs):
            announced, bare = [], []
            for _ in range(max(2, bench.sized(EVENTS))):
                announced.append(time.time())
                simulator.request("POST", f"/simulator/accounts/{NAME}/events")
                simulator.getresponse().read()
                time.sleep(random.uniform(*REST_SECONDS))
                scene.until_delivered(process, NAME, sent := sent + 1)
                bare.append(bare_seconds())
                time.sleep(REST_SECONDS[0] / 4)  # for the broker to finish that transaction
            scene.audit(NAME, scene.sim.ledger(subscription))
            arrivals = list(scene.receiver.arrivals(NAME))[-len(announced) :]
            ours = [each.time - at for each, at in zip(arrivals, announced, strict=True)]
            for system, delays in (GATEWAY, ours), (BARE, bare):
                cuts = statistics.quantiles(delays, n=100, method="inclusive")
                for percentile, figure in DELAYS.items():
                    yield figure.sample(system, 1_000 * cuts[percentile - 1])
