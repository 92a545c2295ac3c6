"""What a span of time holds for an endpoint, so that a replay can say what it will send."""

import asyncio
from collections.abc import Iterable
from contextlib import aclosing

from bridge.config import Config, EndpointSettings
from bridge.filters import Filter
from bridge.log.follower import decoder_of
from bridge.store.scan import scan
from bridge.store.seam import Extent, Log, Partition

COUNT_SECONDS = 30.0


async def reaches(log: Log, topics: Iterable[str], since: float) -> bool:
    """False if retention may have taken events that were published after `since`."""
    for topic in topics:
        oldest, wanted = await log.offsets_at(topic, 0), await log.offsets_at(topic, since)
        for partition, extent in (await log.extents(topic)).items():
            if extent.first > 0 and wanted.get(partition) == oldest.get(partition):
                return False
    return True


async def count(
    log: Log, config: Config, endpoint: EndpointSettings, since: float, until: float
) -> tuple[int, bool]:
    """The endpoint's events in that span, and whether there was time to count them all."""
    spans: dict[Partition, Extent] = {}
    for topic in config.topics_of(endpoint):
        starts, ends = await log.offsets_at(topic, since), await log.offsets_at(topic, until)
        spans |= {each: Extent(starts[each], ends[each]) for each in starts.keys() & ends.keys()}
    takes, total = Filter(endpoint).takes, 0
    try:
        async with asyncio.timeout(COUNT_SECONDS), aclosing(scan(log, spans)) as chunks:
            async for partition, entries, _ in chunks:
                decode = decoder_of(partition.topic, config.own_topics)
                for each in entries:
                    message = decode(each)
                    total += bool(message and each.offset < spans[partition].end and takes(message))
    except TimeoutError:
        return total, False
    return total, True
