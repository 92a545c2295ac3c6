"""Notices a gateway that is about to start on Kafka and leave its embedded store behind."""

import shlex

from bridge.cli.stored import Stored, read_stored
from bridge.config import Config, Source
from bridge.store.seam import StoreError


async def has_embedded_place(config: Config) -> bool:
    """Whether a configuration with Kafka has a feed with a place in its embedded store."""
    if not config.kafka:
        return False
    try:
        stored = await read_stored(config.embedded())
    except StoreError:  # a replica on Kafka needs no usable data folder
        return False
    return any(name in stored.feeds or stored.has_token_of(f) for name, f in config.feeds.items())


def is_new_to(stored: Stored, config: Config) -> bool:
    return stored.feeds.keys().isdisjoint(config.feeds)


def moving_advice(source: Source, config: Config) -> str:
    file = shlex.quote(str(source.path))
    flags = f" --kafka {shlex.quote(source.kafka)}" if source.kafka else ""
    flags += f" --data-dir {shlex.quote(str(source.data_dir))}" if source.data_dir else ""
    first = "write the flags' settings into the file, then run " if flags else ""
    return (
        f"{source.path}: its feeds have their place in the embedded store in {config.data_dir}, "
        "and none in Kafka, so they would skip every event since they last ran.\n"
        f"To go on from that place: {first}`threadpage-bridge migrate --from {file} --to {file}`\n"
        f"To skip them on purpose: `threadpage-bridge run -c {file}{flags} --start-from-now`"
    )
