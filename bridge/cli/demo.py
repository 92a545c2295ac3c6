"""`demo`: its count compares the simulator's ledger with what a consumer and a receiver got."""

from __future__ import annotations

import asyncio
import secrets
from collections import Counter
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from bridge.cli.demo_tally import Tally
from bridge.cli.options import Between

if TYPE_CHECKING:
    from bridge.cli.demo_receiver import Receiver
    from bridge.config import Config
    from bridge.delivery import Attempt
    from bridge.events import Message
    from bridge.log.follower import EventStream
    from bridge.simulator import Account, Simulator, Subscription

FEED = "demo"
REPEATS = 0.3
RETRY_SCHEDULE = ("250ms", "1s", "5s")
START_SECONDS = 60.0
DRAIN_SECONDS = 30.0
LIMITED_RATE = 100  # events a second that fit into ThreadPage's limits, with their repeats
_NO_LIMITS = {"calls_per_minute": 100_000, "token_calls_per_minute": 100_000}


@click.command(context_settings={"show_default": True})
@click.option("--kafka", metavar="HOST:PORT", help="Publish to this Kafka, not the embedded store.")
@click.option("--seconds", type=Between(0), metavar="N", help="End after N seconds of traffic.")
@click.option("--rate", type=Between(0, 5_000, min_open=True), default=2, help="Events a second.")
@click.option("--listen", metavar="HOST:PORT", help="Where to serve the console and metrics.")
def demo(kafka: str | None, seconds: float | None, rate: float, listen: str | None) -> None:
    """Watch simulated events pass through the gateway. Needs no token."""
    from bridge.cli.process import configure_logging, run_until_signal
    from bridge.concurrency import first_cause

    settings = {"kafka": kafka and {"bootstrap_servers": kafka}, "listen": listen}
    given: dict[str, object] = {key: value for key, value in settings.items() if value is not None}
    configure_logging()
    with TemporaryDirectory(prefix="threadpage-bridge-") as folder:
        given["data_dir"] = folder
        try:
            tally = run_until_signal(lambda stop: _demo(given, rate, seconds, stop))
        except ExceptionGroup as errors:
            raise first_cause(errors) from None  # click ends quietly on a bare BrokenPipeError
    click.echo(str(tally))
    if not tally.clean:
        raise click.exceptions.Exit(1)


async def _demo(
    settings: dict[str, object], rate: float, seconds: float | None, stop: asyncio.Event
) -> Tally:
    from bridge.cli.demo_receiver import Receiver
    from bridge.cli.service import serve
    from bridge.concurrency import race
    from bridge.log.follower import EventStream, Follower
    from bridge.simulator import Limits, Simulator
    from bridge.store import open_log

    limited = rate <= LIMITED_RATE
    receiver = Receiver()
    async with (
        Simulator(repeats=REPEATS, limits=Limits() if limited else None) as simulator,
        receiver.listening() as url,
    ):
        token = simulator.add_account().add_token()
        subscription = token.subscribe()
        account = {
            "api_url": simulator.api_url,
            "token": token.secret,
            "limits": {} if limited else _NO_LIMITS,
            "feeds": {FEED: {"subscription_id": subscription.id}},
        }
        endpoint = {
            "url": url,
            "secret": receiver.secret,
            "start": "earliest",
            "retry_schedule": RETRY_SCHEDULE,
        }
        config = _configure(settings | {"accounts": {FEED: account}, "endpoints": {FEED: endpoint}})
        click.echo(_introduction(config, rate, limited))
        show, finished = _Show(simulator, subscription, receiver), asyncio.Event()

        async with open_log(config) as log:
            follower = Follower(log, config.own_topics)
            stream = EventStream(follower, [config.feeds[FEED].topic], None)
            async with asyncio.TaskGroup() as tasks:
                following = tasks.create_task(follower.run(), name="follower")
                serving = tasks.create_task(serve(config, finished, _show_attempt), name="gateway")
                reading = race(show.receive(stream, follow=True), finished.wait())
                tasks.create_task(reading, name="reader")
                await race(show.send(token.account, rate, seconds), stop.wait())
                await show.wait_for_the_rest()
                finished.set()
                await asyncio.wait([serving])
                if subscription.started:  # a double could be in the gateway's last commit
                    await show.receive(stream, follow=False)
                following.cancel()
        return Tally.of(subscription.ledger, show.received, receiver)


class _Show:
    """The two ends of the demo: what is sent to the gateway, and what comes out of it."""

    def __init__(
        self, simulator: Simulator, subscription: Subscription, receiver: Receiver
    ) -> None:
        self.received: Counter[str] = Counter()
        self._simulator = simulator
        self._subscription = subscription
        self._receiver = receiver

    async def send(self, account: Account, rate: float, seconds: float | None) -> None:
        from bridge.simulator import steady_traffic

        try:  # a feed begins at its first cursor, so earlier events would be nobody's to publish
            await self._simulator.until(lambda: self._subscription.waiting, START_SECONDS)
        except TimeoutError:
            raise click.ClickException("the gateway did not start; its log says why") from None
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await steady_traffic(account, rate)

    async def receive(self, stream: EventStream, *, follow: bool) -> None:
        async for batch in stream.batches(follow=follow):
            self.received.update(message.id for message in batch)
            click.echo("".join(map(_line, batch)), nl=False)

    async def wait_for_the_rest(self) -> None:
        """Until every event is in at both ends, and the gateway has fetched the last repeats."""

        def all_in() -> bool:
            arrived = min(len(self.received), len(self._receiver.accepted))
            return arrived >= sent and bool(self._subscription.waiting)

        if sent := self._subscription.heard:
            with suppress(TimeoutError):
                await self._simulator.until(all_in, DRAIN_SECONDS)


def _configure(settings: dict[str, object]) -> Config:
    from pydantic import ValidationError

    from bridge.config import Config

    try:
        return Config.model_validate({"name": f"demo-{secrets.token_hex(4)}", **settings})
    except ValidationError as error:  # only --kafka and --listen come from the user
        fault = error.errors()[0]
        advice = fault["msg"].removeprefix("Value error, ")
        raise click.BadParameter(advice, param_hint=f"--{fault['loc'][0]}") from None


def _introduction(config: Config, rate: float, limited: bool) -> str:
    where = "a temporary embedded store"
    if config.kafka:
        where = f"the Kafka topic {config.feeds[FEED].topic}"
    return (
        f"A simulated ThreadPage{'' if limited else ' without rate limits'} sends {rate:g} events "
        "a second, and repeats some.\n"
        f"The gateway publishes them to {where}.\n"
        "It also delivers them to a receiver that verifies signatures and sometimes fails.\n"
        "A line is an event as a read_committed consumer receives it, or an attempt at its "
        "webhook.\nCtrl-C ends the demo.\n"
    )


def _line(message: Message) -> str:
    return f"{int(message.sequence or 0):>6}  {message.type:<14}  {message.id}\n"


def _show_attempt(attempt: Attempt) -> None:
    message, answer = attempt.message, attempt.answer
    result = "delivered" if answer.outcome == "delivered" else "failed, will be retried"
    with suppress(BrokenPipeError):  # the reader's next line ends the demo
        click.echo(
            f"{int(message.sequence or 0):>6}  {'  webhook':<14}  {message.id}  "
            f"{answer.status or answer.text} {result}"
        )
