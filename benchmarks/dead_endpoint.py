"""The gateway's resident memory while an endpoint is down, with 100,000 and 1,000,000 events owed.

The feed's repeat window takes memory of its own until it is full and has turned over. So the feed
first publishes three windows' worth of events of a type that the endpoint does not take. The
backlog then comes through the same feed, to a receiver that hangs up. Memory is read once the
gateway reports the endpoint down, and exactly that many events waiting. The topic is audited at
the end. One gateway gives both figures, and it runs once, since it is slow and not about time.
"""

from collections.abc import Iterator

import click

from benchmarks.deliveries import EVENT_TYPE, FEED, open_scene
from benchmarks.report import GATEWAY, Bench, Figure, Sample
from bridge.config import RepeatWindow
from dev import stage
from dev.audit import Verdict, committed, judge
from dev.receiver import Mood

BACKLOGS = (100_000, 1_000_000)
TURNOVERS = 3
NAME = "dead"


def measure(bench: Bench) -> Iterator[Sample]:
    with open_scene(bench) as scene:
        scene.receiver.set(NAME, Mood(down=True))
        with scene.gateway(NAME, [NAME], event_types=[EVENT_TYPE]) as (gateway, settings):
            unwanted = {"count": TURNOVERS * RepeatWindow().ids, "type": "note.created"}
            scene.sim.control(f"/accounts/{NAME}/events", unwanted)
            owed = 0

            def is_behind() -> bool:
                down = gateway.metric("endpoint_state", state="down")
                return bool(down) and gateway.metric("endpoint_backlog_events") == owed

            for backlog in map(bench.sized, BACKLOGS):
                scene.sim.emit(NAME, backlog - owed)
                owed = backlog
                stage.until(is_behind, every=0.5)
                figure = Figure(f"{backlog:,} events behind a dead endpoint", "MiB")
                yield figure.sample(GATEWAY, gateway.memory_mib())
        sent = scene.sim.ledger(settings["accounts"][NAME]["feeds"][FEED]["subscription_id"])
    records = committed(bench.bootstrap, f"{settings['name']}.events")
    if (verdict := judge(sent, ((each.key() or b"").decode() for each in records))) != Verdict():
        raise click.ClickException(f"the audit of the topic failed: {verdict}")
