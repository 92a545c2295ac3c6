"""What grows with the events: publishing a backlog, `tail` and a replay, on both stores.

Small events have about 350 bytes, and large ones 50 KB of random hexadecimal digits. The backlog
waits while its feed is paused, and is timed from `feeds resume` until the last event is committed.
`tail` must print every event, and the replay must bring every one to an instant receiver.
"""

import os
import tempfile
import uuid
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import yaml

from benchmarks.bench import Bench
from benchmarks.wide.stopwatch import Timing, command, timed
from dev import stage

LARGE_BYTES = 50_000
TOKEN = "for-a-gateway-on-loopback"


def announce(sim: stage.Simulator, event_id: str, padding: int) -> None:
    note = {"note": {"id": event_id}}
    filler = os.urandom(padding // 2).hex()
    event = {"id": event_id, "type": "note.updated", "data": note, "padding": filler}
    sim.control(f"/accounts/acme/raw?id={event_id}", event)


def timings(bench: Bench, factor: int) -> Iterator[Timing]:
    for embedded in True, False:
        yield from _timings(bench, bench.sized(10_000) * factor, embedded, large=False)
        yield from _timings(bench, bench.sized(200) * factor, embedded, large=True)


def _timings(bench: Bench, events: int, embedded: bool, large: bool) -> Iterator[Timing]:
    kind = f"{'embedded store' if embedded else 'Kafka'}, {'50 KB' if large else 'small'}"
    size = f"{events:,} events"
    with (
        tempfile.TemporaryDirectory(dir=bench.folder) as temporary,
        stage.simulator(folder := Path(temporary), "--no-limits") as sim,
        stage.receiver(folder) as receiver,
    ):
        file = folder / "bridge.yaml"
        settings = bench.new_settings(accounts={"acme": sim.add_account("acme", ["notes"])})
        settings |= {"admin_token": TOKEN, "data_dir": temporary}
        if embedded:
            del settings["kafka"]

        with stage.gateway(folder, settings) as gateway:
            remote = "-c", file, "--url", gateway.url

            def publish() -> None:
                command("feeds", "resume", "notes", *remote)
                stage.until(lambda: gateway.metric("events_published_total") == events)

            def replay() -> None:
                command("endpoints", "replay", "hook", "--since=1h", "--no-wait", *remote)
                stage.until(lambda: receiver.count("hook").events == events)

            stage.until(lambda: gateway.metric("feed_state", state="running"))
            command("feeds", "pause", "notes", *remote)
            if large:
                for _ in range(events):
                    announce(sim, str(uuid.uuid4()), LARGE_BYTES)
            else:
                sim.emit("acme", events)
            yield timed(f"Publish: {kind}", size, publish, gateway)
            tail = partial(command, "tail", "--no-follow", "-c", file, lines=events)
            yield timed(f"`tail`: {kind}", size, tail)

            endpoints = {"endpoints": {"hook": receiver.endpoint("hook")}}
            file.write_text(yaml.safe_dump(settings | endpoints))
            stage.until(lambda: gateway.metric("endpoint_state", state="running"))
            yield timed(f"Replay: {kind}", size, replay, gateway)
