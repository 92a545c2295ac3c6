"""The guarantee itself: real processes, killed at random, judged by independent readers."""

import asyncio
import json
import random
import signal

import pytest
from cloudevents.core.bindings.kafka import KafkaMessage, from_binary_event

from bridge.simulator import steady_traffic
from dev.audit import Verdict, committed, judge
from tests.harness import until

KILLS = 20


@pytest.mark.timeout(600)  # it starts 22 processes
async def test_twenty_kills_lose_double_and_reorder_nothing(each_rig):
    rig, chance = each_rig, random.Random(2)
    rig.sim.repeats, rig.sim.page_size = 0.1, 10
    path = rig.write_config()
    async with rig.process("-c", path):
        await until(lambda: rig.token.subscriptions and rig.subscription.waiting)

    for kill in range(KILLS):
        answered = rig.sim.calls.by_status[200]
        rig.account.emit(300)  # a fixed number, or a busy machine would have ever more to do
        async with rig.process("-c", path) as gateway:
            if kill % 5:  # every fifth dies while it starts
                await until(lambda n=answered: rig.sim.calls.by_status[200] > n)
            traffic = asyncio.create_task(steady_traffic(rig.account, 600))
            await asyncio.sleep(chance.uniform(0, 0.15 if kill % 5 else 1.0))
            assert await gateway.end(signal.SIGKILL) == -signal.SIGKILL
            traffic.cancel()

    [last] = rig.account.emit()
    async with rig.process("-c", path) as gateway:
        await rig.published(including=last)
        assert await gateway.end() == 0

    if rig.bootstrap:
        messages = committed(rig.bootstrap, f"{rig.name}.events")
        records = [KafkaMessage(dict(m.headers()), m.key(), m.value()) for m in messages]
    else:
        records = [KafkaMessage(r.headers, r.key, r.value) for r in await rig.records()]
    sent = rig.subscription.ledger
    assert len(sent) > 5_000
    assert len(rig.token.subscriptions) == 1
    assert judge(sent, [record.key.decode() for record in records]) == Verdict()
    for sequence, record in enumerate(records, 1):
        event, original = from_binary_event(record), json.loads(record.value)
        assert event.get_id() == original["id"] == record.key.decode()
        assert event.get_type() == original["type"]
        assert event.get_source() == "/feeds/notes"
        assert event.get_subject() == original["data"]["note"]["id"]
        assert event.get_extension("sequence") == f"{sequence:020}"
        assert event.get_data() == original


def test_the_judge_sees_each_kind_of_damage():
    assert judge("abcd", "abcd") == Verdict()
    assert judge("abcd", "acbbx") == Verdict(lost=1, doubled=1, out_of_order=1, unexpected=1)
