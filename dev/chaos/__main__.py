"""Runs a campaign of faults and judges it. Any damage gives exit status 1, and keeps the logs."""

import asyncio
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import uvloop

from dev.chaos import campaign
from dev.chaos.campaign import Plan
from dev.chaos.cast import SMALL_WINDOWS, USUAL_WINDOWS
from dev.chaos.faults import KINDS
from dev.chaos.scene import open_scene
from dev.chaos.soak import Watch, compare, fill_windows
from dev.kafka import until_interrupted

THREADS = 32  # so that faults which wait for a process hold up no other


async def _conduct(folder: Path, plan: Plan, soak: bool) -> bool:
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(THREADS))
    brokers, replicas, windows = (1, 2, USUAL_WINDOWS) if soak else (3, 3, SMALL_WINDOWS)
    async with open_scene(
        folder, brokers=brokers, replicas=replicas, seed=plan.seed, windows=windows
    ) as scene:
        if soak:
            await fill_windows(scene)
        watch = Watch(scene)
        try:
            async with asyncio.TaskGroup() as group:
                if soak:
                    group.create_task(watch.run(plan.seconds), name="watch")
                findings = await campaign.run(scene, plan)
        finally:
            for node in scene.cluster.nodes:
                shutil.copy(node.log, folder / f"broker-{node.number}.log")
    click.echo(f"\nFaults: {scene.faults.total()}, seed {plan.seed}")
    for kind in plan.kinds:
        click.echo(f"{scene.faults[kind.name]:6}  {kind.name}")
    growth, flat = compare(watch.samples) if soak else ([], True)
    click.echo("\n".join([str(findings), *growth]))
    return findings.sound and flat


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--seed", default=1)
@click.option("--faults", type=click.IntRange(0), default=310)
@click.option("--events", type=click.IntRange(1), show_default="1000000, or 200000 with --soak")
@click.option("--duration", type=click.IntRange(10), default=1_230, help="In seconds.")
@click.option("--only", default="", metavar="TEXT", help="Only faults whose name holds this.")
@click.option("--soak", is_flag=True, help="Kill nothing, and watch two replicas for growth.")
def main(seed: int, faults: int, events: int | None, duration: int, only: str, soak: bool) -> None:
    kinds = [kind for kind in KINDS if only in kind.name and not (soak and kind.deadly)]
    if not kinds:
        raise click.BadParameter(
            "no fault has it in its name: see docs/chaos.md", None, None, "--only"
        )
    plan = Plan(seed, kinds, faults, events or (200_000 if soak else 1_000_000), duration)
    folder = Path(tempfile.mkdtemp(prefix="chaos-"))
    click.echo(f"Logs are in {folder}")
    sound = False
    with until_interrupted():
        sound = uvloop.run(_conduct(folder, plan, soak))
    if not sound:
        raise SystemExit(f"FAILED. The logs stay in {folder}")
    shutil.rmtree(folder)
    click.echo("No damage.")


if __name__ == "__main__":
    main()
