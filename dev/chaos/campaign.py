"""Traffic and faults, then a drain in which nothing is restarted. The seed fixes the schedule."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

import click

from dev.chaos.cast import BUSY, EXPIRING, FEEDS, QUIET
from dev.chaos.checker import Findings, examine
from dev.chaos.faults import Kind
from dev.chaos.scene import Scene

LARGEST_BURST = 170  # events; a page holds 100
DRAIN_SECONDS = 180  # three times the gateway's longest back-off


@dataclass(frozen=True)
class Plan:
    """Faults that must take turns may outlast `seconds`. Traffic then goes on at its rate."""

    seed: int
    kinds: Sequence[Kind]
    faults: int
    events: int
    seconds: float

    def schedule(self) -> list[Kind]:
        """Each kind once, and then each as often as its weight, round after round."""
        chance = Random(self.seed)
        weighted = [kind for kind in self.kinds for _ in range(kind.weight)]
        kinds = chance.sample(self.kinds, len(self.kinds))
        while len(kinds) < self.faults:
            kinds += chance.sample(weighted, len(weighted))
        return kinds[: self.faults]


async def run(scene: Scene, plan: Plan) -> Findings:
    async with asyncio.TaskGroup() as group:
        faults = group.create_task(_strike_all(scene, plan), name="faults")
        await _emit(scene, plan, faults)
    await scene.control("/faults", method="DELETE")
    for replica in scene.replicas:
        await replica.revive()
    return await _drain(scene)


async def _strike_all(scene: Scene, plan: Plan) -> None:
    async def strike(number: int, kind: Kind) -> None:
        chance = Random(f"{plan.seed}/{number}")
        await asyncio.sleep((number + chance.random()) * plan.seconds / plan.faults)
        due = time.strftime("%T")
        await kind.strike(scene, chance)
        scene.faults[kind.name] += 1
        click.echo(f"{due} to {time.strftime('%T')} {number + 1}/{plan.faults} {kind.name}")

    async with asyncio.TaskGroup() as group:
        for number, kind in enumerate(plan.schedule()):
            group.create_task(strike(number, kind), name=kind.name)


async def _emit(scene: Scene, plan: Plan, faults: asyncio.Task[None]) -> None:
    chance, started, sent = Random(plan.seed), time.monotonic(), 0
    while sent < plan.events or not faults.done():
        for feed in chance.sample(BUSY, len(BUSY)):
            await asyncio.sleep(started + plan.seconds * sent / plan.events - time.monotonic())
            burst = chance.randint(1, LARGEST_BURST)
            await scene.emit(feed, burst)
            sent += burst
            # The last customers hardly ever have an event, so they sit out faults with nothing new.
            await scene.emit(QUIET[int(len(QUIET) * chance.random() ** 3)], chance.randint(1, 3))


async def _drain(scene: Scene) -> Findings:
    """A last event on every feed must get through, with all that is before it."""
    deadline = time.monotonic() + DRAIN_SECONDS
    for feed in FEEDS:
        await scene.emit(feed, 1)
    while True:
        await asyncio.sleep(3)
        late = time.monotonic() > deadline
        findings = await asyncio.to_thread(examine, scene)
        if late or not findings.stalled:
            return findings
        if EXPIRING.name in findings.stalled:
            await scene.emit(EXPIRING, 1)  # a gap may have taken its last event
