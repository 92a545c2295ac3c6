"""Measures the time from a signal to a feed's owner until the simulator sees the next poll.

The feed is quiet and its owner has just begun a long poll, so the next poll is the successor's.
"""

import os
import random
import signal
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import click
import yaml

from dev import stage
from dev.kafka import DEFAULT_BROKER, Cluster, until_interrupted
from dev.stage import Gateway, fetch, until

SIGNALS = (signal.SIGTERM, signal.SIGKILL, signal.SIGSTOP)
SETTLING_SECONDS = (3, 5)  # varied, so that signals fall anywhere between two heartbeats


class Pair:
    """Two replicas. Whichever is signalled is replaced by a new one, on a new port."""

    def __init__(self, stack: ExitStack) -> None:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="takeover-")))
        cluster = stack.enter_context(Cluster(settings=DEFAULT_BROKER))
        self._stack = stack
        self._simulator = stack.enter_context(stage.simulator(folder, "--no-limits"))
        self._receiver = stack.enter_context(stage.receiver(folder))
        self._file = folder / "bridge.yaml"
        self._replicas: list[Gateway] = []
        settings = {
            "kafka": {"bootstrap_servers": cluster.bootstrap},
            "accounts": {"acme": self._simulator.add_account("acme", ["notes"])},
            "endpoints": {"hooks": self._receiver.endpoint("hooks")},
        }
        self._file.write_text(yaml.safe_dump(settings))

    def takeover_seconds(self, how: signal.Signals) -> float:
        owner = self._settle()
        signalled = time.time()
        os.kill(owner.pid, how)
        polled = until(lambda: self._first_poll_after(signalled), 0.25)
        owner.kill()
        self._replicas.remove(owner)
        return polled - signalled

    def _settle(self) -> Gateway:
        while len(self._replicas) < 2:
            replica = Gateway(["bridge", "run", "-c", self._file], self._file.with_suffix(".log"))
            self._stack.callback(replica.kill)
            self._replicas.append(replica)
        until(self._owner, 0.25)
        until(lambda: all(fetch(f"{each.url}/readyz") for each in self._replicas), 0.25)
        time.sleep(random.uniform(*SETTLING_SECONDS))
        until(self._is_polling)
        delivered = self._receiver.count("hooks").events
        self._simulator.emit("acme", 1)
        until(lambda: self._receiver.count("hooks").events > delivered and self._is_polling())
        return until(self._owner, 0.25)

    def _is_polling(self) -> bool:
        return any(each["waiting"] for each in self._simulator.control("/subscriptions"))

    def _owner(self) -> Gateway | None:
        return next((each for each in self._replicas if each.metric("feed_state")), None)

    def _first_poll_after(self, moment: float) -> float | None:
        times = (call["time"] for call in self._simulator.control("/calls"))
        return next((each for each in times if each > moment), None)


@click.command(help=__doc__)
@click.option("--runs", type=click.IntRange(1), default=5, show_default=True, help="Per signal.")
def main(runs: int) -> None:
    with until_interrupted(), ExitStack() as stack:
        pair = Pair(stack)
        for how in SIGNALS:
            times = sorted(pair.takeover_seconds(how) for _ in range(runs))
            each = " ".join(f"{seconds:.2f}" for seconds in times)
            click.echo(
                f"{how.name}: median {median(times):.2f} s, worst {times[-1]:.2f} s ({each})"
            )


if __name__ == "__main__":
    main()
