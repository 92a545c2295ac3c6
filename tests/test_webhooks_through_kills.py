"""The guarantee for webhooks: real processes, killed in mid-delivery, judged by the receiver."""

import random
import signal

import pytest

from dev import stage
from dev.audit import WebhookVerdict, judge_webhooks
from dev.receiver import Arrival, Mood
from tests.harness import until

EVENTS = 50_000
KILLS = 8
NAMES = ("healthy", "flaky", "down")


@pytest.fixture
def receiver(tmp_path):
    with stage.receiver(tmp_path) as process:
        yield process


async def test_kills_lose_no_webhook_and_keep_each_subject_in_order(each_rig, receiver):
    rig, chance = each_rig, random.Random(3)
    receiver.set("flaky", Mood(flaky=0.01, unavailable=0.05))
    receiver.set("down", Mood(down=True))
    endpoints = {name: receiver.endpoint(name, retry_schedule=["100ms"] * 10) for name in NAMES}
    async with rig.running(endpoints=endpoints) as gateway:
        for name in NAMES:
            await gateway.in_state("running", endpoint=name)
    path, sent = rig.write_config(endpoints=endpoints), rig.account.emit(EVENTS)

    for kill in range(KILLS):
        if kill == KILLS // 2:
            requests, deliveries, _ = receiver.count("down")
            assert requests > deliveries == 0
            receiver.set("down", Mood())
        goal = receiver.count("healthy").events + chance.randrange(1_000, 5_000)
        async with rig.process("-c", path) as gateway:
            await until(lambda goal=goal: receiver.count("healthy").events >= goal)
            assert await gateway.end(signal.SIGKILL) == -signal.SIGKILL
        assert receiver.count("healthy").events < EVENTS

    async with rig.process("-c", path) as gateway:
        await until(lambda: all(receiver.count(name).events >= EVENTS for name in NAMES), 120)
        assert await gateway.end() == 0

    assert {arrival.status for arrival in receiver.arrivals("flaky")} == {204, 500, 503}
    assert len({arrival.subject for arrival in receiver.arrivals("healthy")}) == 1_000
    for name in NAMES:
        verdict = judge_webhooks(sent, receiver.arrivals(name))
        print(f"{name}: {verdict.redelivered / KILLS:.0f} redelivered per kill")
        assert verdict.sound, f"{name}: {verdict}"


def test_the_judge_sees_each_kind_of_damage():
    def judged(*requests):
        """Small letters are about one subject, and capitals about another."""
        arrivals = [Arrival(id_, "", str(id_.isupper()), "", n, 0.0) for id_, n in requests]
        return judge_webhooks("abAB", arrivals)

    assert judged(("A", 204), ("a", 204), ("B", 204), ("b", 200)) == WebhookVerdict()
    assert judged(
        ("a", 500), ("b", 204), ("a", 204), ("a", 204), ("A", 204), ("B", 503), ("x", 204)
    ) == WebhookVerdict(lost=1, redelivered=1, out_of_order=1, unexpected=1)
