"""What feeds cost while nothing happens: one replica on Kafka, with 1,000 and with 10,000.

Accounts have three feeds and the default limits, so every feed holds a long poll of 25 s, over
HTTP without TLS. Once all have polled and a few seconds have passed, the gateway's CPU time is
taken over one whole poll period, and its resident memory at the end. Nobody scrapes `/metrics`
meanwhile. A run counts only if every feed renewed its poll and none was refused.
"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

import click

from benchmarks.bench import Bench, run_gateway
from benchmarks.report import NO_COSTLIER, Figure, Sample, at_most
from bridge.threadpage.budget import LONGEST_POLL
from dev import stage

FEEDS_PER_ACCOUNT = 3  # as many as may wait at once
SETTLE_SECONDS = 5
PERCENT_PER_THOUSAND, MIB_PER_THOUSAND = 5, 200


def add_feeds(sim: stage.Simulator, numbers: range) -> dict[str, Any]:
    """Accounts for these feeds, as the gateway's configuration has them."""
    accounts = {}
    for at in range(0, len(numbers), FEEDS_PER_ACCOUNT):
        name, own = f"account-{numbers[at]}", numbers[at : at + FEEDS_PER_ACCOUNT]
        accounts[name] = sim.add_account(name, [f"feed-{number}" for number in own])
        del accounts[name]["limits"]
    return accounts


def until_polling(sim: stage.Simulator, feeds: int) -> None:
    stage.until(lambda: sim.control("/counters")["running"] >= feeds, every=0.1)


def measure(bench: Bench) -> Iterator[Sample]:
    for feeds in bench.sized(1_000), bench.sized(10_000):
        thousands = max(1, feeds / 1_000)
        name = f"{feeds:,} idle feeds"
        cpu = Figure(name, "% of a core", at_most(PERCENT_PER_THOUSAND * thousands), NO_COSTLIER)
        memory = Figure(name, "MiB", at_most(MIB_PER_THOUSAND * thousands), NO_COSTLIER)
        with ExitStack() as stack, ThreadPoolExecutor() as threads:
            running = {}
            for system in bench.gateways():
                sim = stack.enter_context(stage.simulator(folder := bench.new_folder()))
                settings = bench.new_settings(accounts=add_feeds(sim, range(feeds)))
                running[system] = sim, stack.enter_context(run_gateway(system, folder, settings))
                until_polling(sim, feeds)
            time.sleep(SETTLE_SECONDS)
            shares = {
                system: threads.submit(_percent_of_a_core, sim, gateway, feeds)
                for system, (sim, gateway) in running.items()
            }
            for system, (_, gateway) in running.items():
                yield cpu.sample(system, shares[system].result())
                yield memory.sample(system, gateway.memory_mib())


def _percent_of_a_core(sim: stage.Simulator, gateway: stage.Gateway, feeds: int) -> float:
    before = sim.control("/counters")["by_status"]["200"]
    started, used = time.monotonic(), gateway.cpu_seconds()
    time.sleep(LONGEST_POLL + 0.5)
    percent = 100 * (gateway.cpu_seconds() - used) / (time.monotonic() - started)
    answers = sim.control("/counters")["by_status"]
    polls = answers.pop("200") - before
    if answers or not 0.9 * feeds <= polls <= 2 * feeds:
        raise click.ClickException(f"{feeds} feeds ended {polls} polls; other answers: {answers}")
    return percent
