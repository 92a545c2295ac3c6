"""What grows with the number of feeds: `check`, the first start, `/metrics` and a reload.

The feeds are those of the idle measure, on Kafka. A start ends when all of them poll. A reload adds
one feed, and lasts from the file's change until that feed polls, which includes the second or two
in which the gateway lets a file come to rest. For `check`, the simulator takes 20 ms over each
call, as a network would. `--help` depends on no size.
"""

from collections.abc import Iterator
from functools import partial

import click
import yaml

from benchmarks.bench import Bench
from benchmarks.idle import add_feeds, until_polling
from benchmarks.wide.stopwatch import Timing, command, timed
from dev import stage


def timings(bench: Bench, factor: int) -> Iterator[Timing]:
    if factor == 1:
        yield timed("`--help`", "", partial(command, "--help"))
    feeds = bench.sized(1_000) * factor
    size, file = f"{feeds:,} feeds", bench.folder / "bridge.yaml"
    with stage.simulator(bench.folder, "--no-limits") as sim:
        settings = bench.new_settings(accounts=add_feeds(sim, range(feeds)))
        more = settings["accounts"] | add_feeds(sim, range(feeds, feeds + 1))
        edited = yaml.dump(settings | {"accounts": more}, Dumper=yaml.CSafeDumper)

        def reload() -> None:
            file.write_text(edited)
            until_polling(sim, feeds + 1)

        with stage.gateway(bench.folder, settings) as gateway:
            yield timed("First start", size, partial(until_polling, sim, feeds), gateway)
            stage.until(lambda: gateway.metric("feed_state", state="running") == feeds, every=1)
            yield timed("`/metrics`", size, partial(stage.fetch, f"{gateway.url}/metrics"), gateway)
            yield timed("Reload", size, reload, gateway)
            if gateway.metric("shard_failures_total"):
                raise click.ClickException(f"a shard failed under {size}")
        yield timed("`check --offline`", size, partial(command, "check", "--offline", "-c", file))
        sim.control("/faults", {"fault": {"kind": "delay", "seconds": 0.02}, "probability": 1})
        yield timed("`check`", size, partial(command, "check", "-c", file))
