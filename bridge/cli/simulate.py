"""The `simulate` command: a stand-in for ThreadPage that serves until it is told to stop."""

import asyncio
import shlex
from typing import TYPE_CHECKING, Any

import click

from bridge.cli.options import Between

if TYPE_CHECKING:
    from bridge.simulator import Simulator


@click.command(context_settings={"show_default": True})
@click.option("--listen", default="127.0.0.1:8090", metavar="HOST:PORT", help="Where to serve.")
@click.option("--token", default="tp_simulated", help="The token to accept.")
@click.option("--rate", type=Between(0), default=1, help="Events a second; 0 for none.")
@click.option("--notes", type=click.IntRange(0, 1_000_000), default=0, help="Notes to start with.")
@click.option("--repeats", type=Between(0, 1), default=0, help="Chance of a repeat per event.")
@click.option("--page-size", type=click.IntRange(1), default=100, help="Most events in a page.")
@click.option("--no-limits", is_flag=True, help="Switch ThreadPage's rate limits off.")
@click.option("--seed", default=0, help="Decides repeats, faults and the mix of events.")
@click.option("--settle", type=Between(0), default=0, help="Seconds until an edit is announced.")
@click.option(
    "--keep-events",
    type=click.IntRange(1),
    default=1_000_000,
    help="Most events that a feed keeps.",
)
def simulate(
    listen: str, token: str, rate: float, notes: int, no_limits: bool, **settings: Any
) -> None:
    """Run a stand-in for ThreadPage, with made-up notes that keep changing."""
    from bridge.cli.process import run_until_signal
    from bridge.config.values import parse_address
    from bridge.simulator import Limits, Simulator

    try:
        host, port = parse_address(listen)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--listen") from None
    if not token:
        raise click.BadParameter("it is empty; give one such as tp_test", param_hint="--token")
    limits = None if no_limits else Limits()
    simulator = Simulator(host=host, port=port, limits=limits, real_notes=True, **settings)
    account = simulator.add_account("default")
    account.add_token(token)
    account.library.fill(notes)
    try:
        run_until_signal(lambda stop: _serve(simulator, token, rate, stop))
    except OSError as error:
        raise click.ClickException(
            f"cannot listen on {listen}: {error.strerror}. Choose another address with --listen."
        ) from None


async def _serve(simulator: "Simulator", token: str, rate: float, stop: asyncio.Event) -> None:
    from bridge.simulator import changing_notes

    account = simulator.tokens[token].account
    async with simulator, asyncio.TaskGroup() as tasks:
        click.echo(
            f"Simulating ThreadPage at {simulator.api_url}\n"
            "Connect a gateway with:\n"
            f"  THREADPAGE_TOKEN={shlex.quote(token)} "
            f"threadpage-bridge run --api-url {shlex.quote(simulator.api_url)}\n"
            "Add a note with:\n"
            f"  curl {shlex.quote(f'{simulator.url}/simulator/accounts/default/notes')} "
            """-d '{"markdown": "Hello"}'"""
        )
        traffic = tasks.create_task(changing_notes(account, rate), name="traffic") if rate else None
        await stop.wait()
        if traffic:
            traffic.cancel()
