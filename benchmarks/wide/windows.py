"""Opening a shard on Kafka whose feeds all have full repeat windows, as a takeover does.

The windows are written to the state topic as pages of 100 would leave them after compaction. The
time is that of a whole start, until each feed has dropped a repeat of its window's oldest ID.
"""

import asyncio
import os
import time
from collections.abc import Iterator, Mapping
from typing import Any

from benchmarks.bench import Bench
from benchmarks.wide.events import announce
from benchmarks.wide.stopwatch import Timing, timed
from bridge.config import Config, RepeatWindow
from bridge.events import Event
from bridge.feeds.repeats import Repeats
from bridge.runtime.plans import shard_of
from bridge.runtime.state import to_record
from bridge.store import open_store
from bridge.store.seam import Partition
from bridge.task import TaskId
from dev import stage

PAGE = 100


def timings(bench: Bench, factor: int) -> Iterator[Timing]:
    feeds, ids = 3 * factor, bench.sized(RepeatWindow().ids)
    window = [os.urandom(18).hex() for _ in range(ids)]  # as long as a UUID
    with stage.simulator(bench.folder, "--no-limits") as sim:
        account = sim.add_account("acme", [f"feed-{number}" for number in range(feeds)])
        settings = bench.new_settings(accounts={"acme": account})
        with stage.gateway(bench.folder, settings) as gateway:  # takes the first cursors
            stage.until(lambda: gateway.metric("feed_state", state="running") == feeds)
        asyncio.run(_fill(settings, window))
        announce(sim, window[0], padding=0)
        with stage.gateway(bench.folder, settings) as gateway:
            yield timed(
                "Start with full repeat windows",
                f"{feeds * ids:,} IDs",
                lambda: stage.until(lambda: gateway.metric("events_repeated_total") == feeds, 0.1),
                gateway,
            )


async def _fill(settings: Mapping[str, Any], window: list[str]) -> None:
    repeats, state = Repeats(RepeatWindow(), {}), dict[str, bytes | None]()
    for start in range(0, len(window), PAGE):
        page = [Event(each.encode(), b"", None, b"") for each in window[start : start + PAGE]]
        state |= repeats.admit(page, time.time())[1]
    config = Config.model_validate(settings)
    async with open_store(config) as store:
        await store.prepare()
        number = shard_of(TaskId("account", "acme"), store.shard_count)
        partition = Partition(config.own_topics.state, number)
        async with store.open_shard(number) as shard:
            for feed in config.feeds:
                records = [to_record(TaskId("feed", feed), *each) for each in state.items()]
                await shard.commit({partition: records})
