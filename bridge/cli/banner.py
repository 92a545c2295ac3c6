"""What `run` tells the person who starts it. Anything but a terminal may be a log: no secret."""

import structlog

from bridge.cli.process import on_terminal, say
from bridge.config import Config, Source
from bridge.config.forward import stored_secret
from bridge.outlets.webhook.settings import WebhookSettings

MOST_NAMED = 10

log = structlog.get_logger()


def introduce(source: Source, config: Config) -> None:
    if not on_terminal():
        if source.forward_to:
            log.info("signing webhooks", secret_file=str(source.secret_file))
        return
    feeds = list(config.feeds)
    what = f"feed {feeds[0]}" if len(feeds) == 1 else f"{len(feeds)} feeds"
    if config.kafka:
        say(f"Publishing {what} to Kafka at {', '.join(config.kafka.bootstrap_servers)}.")
    else:
        say(f"Publishing {what} to the embedded store in {config.data_dir}.")
    if source.forward_to:
        _show_forwards(source, config)
    elif len(config.endpoints) > MOST_NAMED:
        say(f"Delivering to {len(config.endpoints)} endpoints.")
    elif config.endpoints:
        say(f"Delivering to {', '.join(config.endpoints)}.")
    say("ThreadPage announces an edit 30 s after it, so change a note and give it half a minute.")
    say("`threadpage-bridge tail`, with the same options, prints the events. Ctrl-C stops.\n")


def _show_forwards(source: Source, config: Config) -> None:
    """Their URLs were typed at this terminal, so it may show them."""
    for name, endpoint in config.endpoints.items():
        if isinstance(endpoint, WebhookSettings):
            say(f"Forwarding to {endpoint.url.get_secret_value()} as the endpoint {name}.")
    say(f"Webhooks are signed with {stored_secret(source.secret_file)}")
    say(f"That secret stays the same, and is kept in {source.secret_file}")
