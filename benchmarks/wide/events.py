"""What grows with events and notes: publishing, `tail`, a reader, a replay and the mirror.

The events are unlike those that the gateway was tuned on. Their types are mixed, their text and
some of their notes' IDs are not ASCII, and one in ten is repeated. Small ones have up to 700 bytes,
and large ones about 50 KB. The backlog waits while its feed is paused, and is timed from
`feeds resume` until the last event is committed. `tail`, the reader and the replay must each give
every event. The mirror loads notes of such text, of which one in fifty is large, from a new start.
"""

import uuid
from collections.abc import Iterator
from functools import partial
from random import Random
from typing import Any

import click
import orjson

from benchmarks.upstream import Upstream, serving
from benchmarks.wide.stopwatch import Stopwatch, Timing
from bridge.simulator import Account
from dev import stage

STORES = ("embedded store", "Kafka")
SMALL_BYTES, LARGE_BYTES = 500, 50_000
TYPES = ("note.updated", "note.created", "note.trashed", "thread.updated")
WORDS = ("Grüße", "日本語のメモ", "заметка", "🧵", 'a "quote"', "two\nlines", "plain", "naïve")
READER_TOKEN = "for-a-reader-on-loopback"


def events(watch: Stopwatch, factor: int) -> Iterator[Timing]:
    for store in STORES:
        yield from _events(watch, store, watch.bench.sized(10_000) * factor, SMALL_BYTES)
        yield from _events(watch, store, watch.bench.sized(200) * factor, LARGE_BYTES)


def notes(watch: Stopwatch, factor: int) -> Iterator[Timing]:
    for store in STORES:
        yield _mirror(watch, store, watch.bench.sized(2_000) * factor)


def _events(watch: Stopwatch, store: str, count: int, size: int) -> Iterator[Timing]:
    kind = f"{count:,} {'large' if size == LARGE_BYTES else 'small'} events, {store}"
    file = (folder := watch.bench.new_folder()) / "bridge.yaml"
    with serving() as upstream, stage.receiver(folder) as receiver:
        account = upstream.add_account()
        settings = _settings(watch, store, upstream, account, event_types=TYPES)
        settings["readers"] = {"all": {"token": READER_TOKEN}}
        with watch.gateway(folder, settings) as gateway:
            remote = "-c", file, "--url", gateway.url

            def publish() -> None:
                gateway.admin("feeds/notes/resume", {})
                stage.until(lambda: gateway.metric("events_published_total") == count)

            def replay() -> None:
                watch.command("endpoints", "replay", "hook", "--since=1h", "--no-wait", *remote)
                stage.until(lambda: receiver.count("hook").events == count)

            stage.until(lambda: gateway.metric("feed_state", state="running"))
            cursor = _poll(gateway, "")["cursor"]
            gateway.admin("feeds/notes/pause", {})
            upstream.call(partial(_announce, account, count, size))
            yield watch.time(f"Publish {kind}", publish, gateway)
            tail = partial(watch.command, "tail", "--no-follow", "-c", file, lines=count)
            yield watch.time(f"`tail` {kind}", tail)
            yield watch.time(f"Read {kind}", partial(_read, gateway, cursor, count), gateway)

            stage.write_settings(
                file, settings | {"endpoints": {"hook": receiver.endpoint("hook")}}
            )
            stage.until(lambda: gateway.metric("endpoint_state", state="running"))
            yield watch.time(f"Replay {kind}", replay, gateway)


def _mirror(watch: Stopwatch, store: str, count: int) -> Timing:
    with serving() as upstream:
        account, chance = upstream.add_account(), Random(0)
        account.library.fill(count, per_thread=10)
        for number, note in enumerate(account.library.notes.values()):
            note.markdown = _text(chance, SMALL_BYTES if number % 50 else LARGE_BYTES)
        settings = _settings(watch, store, upstream, account, mirror_notes=True)
        with watch.gateway(watch.bench.new_folder(), settings) as gateway:

            def load() -> None:
                stage.until(lambda: gateway.metric("webhook_deliveries_total") >= count, 0.2)

            return watch.time(f"Mirror {count:,} notes, {store}", load, gateway)


def _settings(
    watch: Stopwatch, store: str, upstream: Upstream, account: Account, **feed: object
) -> dict[str, Any]:
    acme = {
        "api_url": upstream.api_url,
        "token": account.add_token().secret,
        "limits": stage.UNLIMITED,
        "feeds": {"notes": feed},
    }
    settings = watch.bench.new_settings(accounts={"acme": acme}, admin_token=stage.ADMIN_TOKEN)
    if store != "Kafka":
        del settings["kafka"]
        settings["data_dir"] = str(watch.bench.new_folder())
    return settings


def _text(chance: Random, size: int) -> str:
    return " ".join(chance.choices(WORDS, k=size // 11))


def _announce(account: Account, count: int, size: int) -> None:
    chance = Random(0)
    for number in range(count):
        type_, event_id = chance.choice(TYPES), str(uuid.uuid4())
        data = {"thread": {"id": f"thread-{number % 50}"}}
        if type_.startswith("note."):
            data["note"] = {"id": f"{chance.choice(['note', 'note', 'メモ'])}-{number % 1_000}"}
        text = _text(chance, chance.randrange(size) if size == SMALL_BYTES else size)
        body = orjson.dumps({"type": type_, "text": text, "id": event_id, "data": data})
        account.emit_raw(body, id=event_id)
        if number % 10 == 0:
            account.emit_raw(body)


def _poll(gateway: stage.Gateway, query: str) -> Any:
    url = f"{gateway.url}/api/integrations/v1/subscriptions/all/events{query}"
    return orjson.loads(stage.fetch(url, token=READER_TOKEN))


def _read(gateway: stage.Gateway, cursor: str, count: int) -> None:
    read = 0
    while read < count:
        page = _poll(gateway, f"?after={cursor}&wait=25")
        cursor, read = page["cursor"], read + len(page["events"])
        if read > count or not (page["events"] or page["has_more"]):
            raise click.ClickException(f"the reader got {read} of {count} events")
