"""What grows with the number of feeds: `check`, the first start, `/metrics` and a reload.

The feeds are those of the idle measure, on Kafka. A start ends when all of them poll. A reload adds
one feed, and lasts from the file's change until that feed polls, which includes the second or two
in which the gateway lets a file come to rest. For `check`, the simulator takes 20 ms over each
call, as a network would. `--help` depends on no size. A start with full repeat windows, all on
one shard, lasts until each feed has dropped a repeat.
"""

from collections.abc import Iterator
from functools import partial

import click

from benchmarks.idle import add_feeds, until_polling
from benchmarks.wide.stopwatch import Stopwatch, Timing
from dev import stage
from dev.windows import store_windows

FULL_WINDOW = 100_000


def feeds(watch: Stopwatch, factor: int) -> Iterator[Timing]:
    if factor == 1:
        yield watch.time("`--help`", partial(watch.command, "--help"))
    count, folder = watch.bench.sized(1_000) * factor, watch.bench.new_folder()
    size, file = f"{count:,} feeds", folder / "bridge.yaml"
    with stage.simulator(folder, "--no-limits") as sim:
        settings = watch.bench.new_settings(accounts=add_feeds(sim, range(count)))
        more = settings["accounts"] | add_feeds(sim, range(count, count + 1))
        stage.write_settings(edited := folder / "edited.yaml", settings | {"accounts": more})

        def reload() -> None:
            edited.replace(file)
            until_polling(sim, count + 1)

        with watch.gateway(folder, settings) as gateway:
            yield watch.time(f"First start, {size}", partial(until_polling, sim, count), gateway)
            stage.until(lambda: gateway.metric("feed_state", state="running") == count, every=1)
            scrape = partial(stage.fetch, f"{gateway.url}/metrics")
            yield watch.time(f"`/metrics`, {size}", scrape, gateway)
            yield watch.time(f"Reload, {size}", reload, gateway)
            if gateway.metric("shard_failures_total"):
                raise click.ClickException(f"a shard failed under {size}")
        check = partial(watch.command, "check", "-c", file)
        yield watch.time(f"`check --offline`, {size}", partial(check, "--offline"))
        sim.control("/faults", {"fault": {"kind": "delay", "seconds": 0.02}, "probability": 1})
        yield watch.time(f"`check`, {size}", check)
    yield _start_with_full_windows(watch, 3 * factor)


def _start_with_full_windows(watch: Stopwatch, count: int) -> Timing:
    bench, folder = watch.bench, watch.bench.new_folder()
    names, ids = [f"feed-{number}" for number in range(count)], bench.sized(FULL_WINDOW)
    with stage.simulator(folder, "--no-limits") as sim:
        settings = bench.new_settings(accounts={"acme": sim.add_account("acme", names)})
        with watch.gateway(folder, settings) as gateway:  # takes the first cursors
            stage.until(lambda: gateway.metric("feed_state", state="running") == count)
        old = store_windows(bench.bootstrap, settings["name"], dict.fromkeys(names, "acme"), ids)
        sim.control("/accounts/acme/raw", {"id": old, "type": "note.updated"})
        with watch.gateway(folder, settings) as gateway:
            return watch.time(
                f"Start with {count} full repeat windows",
                lambda: stage.until(lambda: gateway.metric("events_repeated_total") == count, 0.1),
                gateway,
            )
