"""`receive`: a sample webhook receiver. It remembers nothing, so it can run for any time."""

import asyncio
import os
import random

import click

from bridge.cli.options import Between

SECRET_VARIABLE = "WEBHOOK_SECRET"


@click.command(context_settings={"show_default": True})
@click.option("--listen", default="127.0.0.1:8091", metavar="HOST:PORT", help="Where to serve.")
@click.option("--failures", type=Between(0, 1), default=0, help="Chance of a 500 per request.")
def receive(listen: str, failures: float) -> None:
    """Run a sample receiver of webhooks signed with WEBHOOK_SECRET."""
    from pydantic import SecretStr

    from bridge.cli.process import run_until_signal
    from bridge.config.values import parse_address
    from bridge.outlets.webhook.settings import signing_key

    try:
        host, port = parse_address(listen)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--listen") from None
    try:
        key = signing_key(SecretStr(os.environ.get(SECRET_VARIABLE, "").strip()))
    except ValueError as error:
        raise click.UsageError(f"set {SECRET_VARIABLE} to the endpoint's secret: {error}") from None
    try:
        run_until_signal(lambda stop: _serve(host, port, key, failures, stop))
    except OSError as error:
        raise click.ClickException(
            f"cannot listen on {listen}: {error.strerror}. Choose another address with --listen."
        ) from None


async def _serve(host: str, port: int, key: bytes, failures: float, stop: asyncio.Event) -> None:
    from aiohttp import web

    from bridge.cli.demo_receiver import is_signed, serving

    async def answer(request: web.Request) -> web.Response:
        if not is_signed(key, request.headers, await request.read()):
            click.echo("401 bad signature")
            return web.Response(status=401, text="bad signature")
        status = 500 if random.random() < failures else 204
        click.echo(f"{status} {request.headers['webhook-id']}")
        return web.Response(status=status)

    async with serving(answer, host, port) as url:
        click.echo(f"Receiving webhooks at {url}")
        await stop.wait()
