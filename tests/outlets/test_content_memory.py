"""What a large account costs. Run it with `-m long -s` to see the figures."""

import asyncio
from collections import Counter

import psutil
import pytest
from aiohttp import web

from tests.harness import Rig
from tests.outlets.test_content_delivery import CONTENT
from tests.outlets.test_mirror import MIRROR

MIB = 2**20


async def peak_memory(rig, url, arrived, count):
    rig.account.library.fill(count)
    for note in rig.account.library.notes.values():
        note.markdown *= 40  # about a kilobyte
    endpoints = {f"e{n}": {"url": f"{url}{count}", "signed": False, **CONTENT} for n in range(5)}
    reads, peak = rig.sim.calls.by_route["note"], 0
    async with rig.process("-c", rig.write_config(MIRROR, endpoints=endpoints)) as gateway:
        process = psutil.Process(gateway.process.pid)
        async with asyncio.timeout(120 + count / 50):
            while arrived[count] < 5 * count:
                peak = max(peak, process.memory_info().rss)
                await asyncio.sleep(0.1)
        seconds = sum(process.cpu_times()[:2])
    assert rig.sim.calls.by_route["note"] - reads == count
    print(f"\n{count:,} notes to five endpoints: {peak / MIB:.0f} MiB, {seconds:.0f} CPU-seconds")
    return peak


@pytest.mark.long
@pytest.mark.timeout(2_400)
async def test_memory_stays_flat_at_ten_times_the_notes(kafka_rig, aiohttp_server):
    arrived, app, peaks = Counter(), web.Application(), []

    async def receive(request):
        await request.read()
        arrived[int(request.match_info["count"])] += 1
        return web.Response(status=204)

    app.router.add_post("/{count}", receive)
    url = (await aiohttp_server(app, access_log=None)).make_url("/")
    for count in 10_000, 100_000:
        name = f"{kafka_rig.name}-{count}"
        rig = Rig(kafka_rig.sim, kafka_rig.folder, name, kafka_rig.bootstrap)
        peaks.append(await peak_memory(rig, url, arrived, count))
    assert peaks[1] < peaks[0] + 40 * MIB
