"""What one customer's events cost the others.

`behind` times 500 customers at 200 events a second, three times: while a further endpoint is
current, while it is down with a million events owed, and while it catches up as fast as the
gateway can send. Its receiver is instant, and a process of its own.

`state_writes` counts the records that 50 endpoints among 200 accounts write to the state topic,
first while only the other 150 accounts have events, and then while all have.
"""

import time
from collections.abc import Iterator

import click

from benchmarks.bench import Bench
from benchmarks.fleet.scene import SETTLE_SECONDS, Fleet, open_fleet
from benchmarks.fleet.traffic import LIMIT_MIB, SECONDS, warm_gateway
from benchmarks.report import GATEWAY, Figure, Sample, at_most, percentile
from dev import stage
from dev.audit import committed
from dev.receiver import Mood

RATE = 200
OWED = 1_000_000
ALL_CURRENT = "Gateway with none behind"


def behind(bench: Bench) -> Iterator[Sample]:
    owed, seconds = bench.sized(OWED), SECONDS * bench.scale
    down, catching_up = (
        Figure(f"Others' p99 while an endpoint {how}", "ms", at_most(2, ALL_CURRENT))
        for how in (f"is down, {owed:,} events behind", "catches up on them")
    )
    memory = Figure("Memory with that endpoint", "MiB", at_most(LIMIT_MIB))
    with open_fleet(bench, 500) as fleet, stage.receiver(bench.new_folder()) as receiver:
        others = fleet.add("customer", 500)
        [late] = fleet.add("late", 1, endpoints=False)
        late.url = receiver.endpoint(late.name)["url"]

        def p99() -> float:
            return percentile(fleet.audit(fleet.traffic(others, RATE, seconds)), 99)

        with warm_gateway(fleet) as gateway:
            fleet.audit(fleet.traffic(others, RATE, seconds=1))
            usual = p99()
            yield memory.sample(ALL_CURRENT, stage.peak_mib(gateway.pid))
            receiver.set(late.name, Mood(down=True))
            fleet.upstream.page_size = 1_000
            fleet.emit([late], owed)
            time.sleep(1)  # for its waiting poll to end
            fleet.until_polled([late])
            time.sleep(SETTLE_SECONDS)
            yield down.sample(GATEWAY, p99())
            yield down.sample(ALL_CURRENT, usual)

            receiver.set(late.name, Mood())
            gateway.admin(f"endpoints/{late.name}/retry", {})
            stage.until(lambda: receiver.count().events > owed // 100)
            with bench.profiled(GATEWAY, gateway.pid, "fleet-behind"):
                before, started = receiver.count().events, time.monotonic()
                yield catching_up.sample(GATEWAY, p99())
                after, ended = receiver.count().events, time.monotonic()
            if after >= owed:
                raise click.ClickException("the endpoint caught up before the timing ended")
            yield catching_up.sample(ALL_CURRENT, usual)
            speed = Figure("That endpoint meanwhile", "deliveries/s")
            yield speed.sample(GATEWAY, (after - before) / (ended - started))
            yield memory.sample(GATEWAY, stage.peak_mib(gateway.pid))


def state_writes(bench: Bench) -> Iterator[Sample]:
    for system in bench.gateways():
        with open_fleet(bench, 50) as fleet:
            receiving, others = fleet.add("customer", 50), fleet.add("other", 150, endpoints=False)
            with fleet.gateway(system):
                fleet.greet(receiving)
                time.sleep(SETTLE_SECONDS)
                before = _writes(fleet)
                fleet.traffic(others, RATE, seconds=5)
                between = _writes(fleet)
                delivered = len(fleet.audit(fleet.traffic(fleet.customers, RATE, seconds=5)))
                after = _writes(fleet)
        name = "50 endpoints' state writes"
        idle = Figure(f"{name} for 1,000 events of other accounts", "records", at_most(0))
        yield idle.sample(system, between[0] - before[0])
        shared = Figure("The shards' own writes meanwhile", "records")
        yield shared.sample(system, between[1] - before[1])
        own = Figure(f"{name} for each delivery", "records")
        yield own.sample(system, (after[0] - between[0]) / delivered)


def _writes(fleet: Fleet) -> tuple[int, int]:
    """The records in the state topic so far: the endpoints', and the shards' own."""
    records = committed(fleet.bench.bootstrap, f"{fleet.settings['name']}.state")
    kinds = [(record.key() or b"").partition(b"/")[0] for record in records]
    return kinds.count(b"endpoint"), kinds.count(b"shard")
