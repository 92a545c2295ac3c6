"""The last release really runs and writes the state. Today's code must go on from there."""

import asyncio
import json
import signal
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, suppress

from bridge.simulator import Delay, Refuse
from dev import release, stage
from dev.audit import Verdict, committed, judge
from tests.harness import free_port, gaps, ids, until

READER_TOKEN = "for-a-reader-on-loopback"
NOTES = 60


class Replica:
    """A gateway's process, asked from threads so that the simulator keeps serving."""

    def __init__(self, process, log):
        self.process = process
        self.log = log

    async def admin(self, path, body=None):
        return await asyncio.to_thread(self.process.admin, path, body)

    async def do(self, path, **body):
        assert (await self.admin(path, body))["outcome"]["ok"]

    async def reads(self, value, name, **labels):
        def is_so():
            with suppress(OSError):  # it does not listen yet
                return self.process.metric(name, **labels) == value

        async def asked():
            await asyncio.sleep(0.1)
            return await asyncio.to_thread(is_so)

        await until(asked)

    async def poll(self, query=""):
        url = f"{self.process.url}/api/integrations/v1/subscriptions/reports/events{query}"
        return json.loads(await asyncio.to_thread(stage.fetch, url, token=READER_TOKEN))

    async def dead_letters(self, count):
        async def listed():
            page = await self.admin("dead-letters")
            return len(page["items"]) == count and page["items"]

        return await until(listed)

    async def stop(self):
        await asyncio.to_thread(self.process.stop, 40)
        return self.process.status()


@asynccontextmanager
async def replica(file, port, *, released=False):
    log = file.with_name(f"{'released' if released else 'current'}-{port}.log")
    environment = release.environment() if released else {}
    process = stage.Gateway(["bridge", "run", "-c", file], log, port, environment)
    try:
        yield Replica(process, log)
    finally:
        process.kill()
        print(log.name, log.read_text(), sep="\n")  # pytest shows it after a failure


async def formats(rig):
    state = await rig.records("state")
    newest = {each.partition: each.value for each in state if each.id == "shard/self/format"}
    return set(newest.values())


async def test_all_that_the_last_release_stored_opens_whole(each_rig, agents, receivers):
    rig, account, sim = each_rig, each_rig.account, each_rig.sim
    current, paused, down, gone, parking, brittle = (receivers() for _ in range(6))
    library = sim.add_account()
    library.library.fill(NOTES, per_thread=10)
    sim.faults.inject(Delay(0), "notes", times=3)
    sim.faults.inject(Refuse("internal_error"), "notes", probability=1)  # halfway in the snapshot
    live = {"feeds": ["notes"]}
    file = rig.write_config(
        admin_token=stage.ADMIN_TOKEN,
        accounts={
            "acme": rig.account_settings({"notes": {}, "resting": {}}),
            "library": rig.account_settings({"walk": {"mirror_notes": True}}, library.add_token()),
        },
        endpoints={
            "current": current.endpoint(**live),
            "paused": paused.endpoint(**live),
            "down": down.endpoint(**live),
            "gone": gone.endpoint(**live),
            "parking": parking.endpoint(**live, retry_schedule=["1h"]),
            "brittle": brittle.endpoint(**live, retry_schedule=[]),
            "triage": agents.endpoint(**live, event_types=["note.created"]),
        },
        readers={"reports": {"token": READER_TOKEN, **live}},
    )

    async with replica(file, rig.port, released=True) as old:
        await old.reads(3, "feed_state", state="running")
        await old.reads(8, "endpoint_state", state="running")  # with the mirror
        first = account.emit(20)
        for receiver in current, paused, down, gone, parking, brittle:
            await receiver.has(first)
        await until(lambda: has_all(rig, "resting", first))
        cursor = (await old.poll())["cursor"]
        await old.do("feeds/resting/pause")
        await old.do("endpoints/paused/pause")
        down.answer, gone.answer = 503, 410
        parking.answer = brittle.answer = lambda arrival: 400 if arrival.id == poison else 200
        poison, behind_it = account.emit(2, note_id="troubled")
        account.emit_raw(b'{"type": "note.updated", "without": "an ID"}')
        second = [poison, behind_it, *account.emit(1, "note.created"), *account.emit(20)]
        await current.has(second)
        await parking.has(second[2:])
        await brittle.has(second[1:])
        [request] = await until(lambda: list(agents.requests.values()))
        await old.reads(1, "endpoint_followed_requests", endpoint="triage")
        await old.reads(2, "endpoint_parked_events", endpoint="parking")
        await old.reads(1, "endpoint_state", endpoint="gone", state="gone")
        await old.reads(NOTES // 2, "feed_snapshot_notes")
        await old.reads(NOTES // 2 + 1, "webhook_deliveries_total", endpoint="mirror:library")
        letters = await old.dead_letters(2)
        shown = [await old.admin(f"dead-letters/{each['id']}") for each in letters]
        assert await old.stop() == 0
    assert await formats(rig) == {b"1"}

    sim.faults.clear()
    down.answer = gone.answer = parking.answer = brittle.answer = 200
    account.repeat(first[0])
    third = account.emit(20)
    everything = [*first, *second, *third]

    async with replica(file, rig.port) as new:
        # What was stopped stays stopped, and what was set aside is still there.
        await current.has(third)
        await parking.has(third)
        await new.reads(1, "feed_state", feed="resting", state="paused_by_operator")
        await new.reads(1, "endpoint_state", endpoint="paused", state="paused_by_operator")
        await new.reads(1, "endpoint_state", endpoint="gone", state="gone")
        await new.reads(2, "endpoint_parked_events", endpoint="parking")
        assert ids(await records_of(rig, "resting")) == first
        assert sorted(paused.delivered) == sorted(gone.delivered) == sorted(first)
        assert {poison, behind_it}.isdisjoint(parking.delivered)
        assert [each["id"] for each in await new.dead_letters(2)] == [e["id"] for e in letters]
        for letter, before in zip(letters, shown, strict=True):
            assert_holds(await new.admin(f"dead-letters/{letter['id']}"), before)
        page = await new.poll(f"?after={cursor}")
        assert [event["id"] for event in page["events"]] == [*second, *third]

        # And all of it goes on.
        await new.do("feeds/resting/resume")
        await new.do("endpoints/paused/resume")
        await new.do("endpoints/gone/resume")
        await new.do("endpoints/parking/retry")
        await new.do("dead-letters/replay", endpoint="brittle", all=True)
        request.change("settled", "responded", ["Done."])
        for receiver in current, paused, down, gone, parking, brittle:
            await receiver.has(everything)
        await until(lambda: has_all(rig, "resting", everything))
        await until(lambda: has_type(rig, "bridge.snapshot.completed"))
        await until(lambda: has_type(rig, "bridge.request.ended"))
        await until(lambda: mirrors(rig, library))
        assert await new.stop() == 0

    for receiver in current, paused, down, gone, parking, brittle:
        assert sorted(receiver.delivered) == sorted(everything)
    assert parking.delivered[-2:] == [poison, behind_it]
    assert len(rig.token.subscriptions) == 2
    for feed in "notes", "resting":
        records = await records_of(rig, feed)
        assert ids(records) == everything
        assert [each.sequence for each in records] == list(range(1, len(everything) + 1))
    assert Counter(each.type for each in await records_of(rig, "walk")) == {
        "bridge.snapshot.started": 1,
        "bridge.note.snapshot": NOTES,
        "bridge.snapshot.completed": 1,
    }
    log = await rig.records()
    news = [each for each in log if each.type.startswith("bridge.request.")]
    assert [each.sequence for each in news] == list(range(1, len(news) + 1))
    assert news[-1].data["reason"] == "responded"
    assert list(agents.posts.values()) == [1]
    assert not gaps(log)
    assert await formats(rig) == {b"2"}


async def test_a_rolling_upgrade_under_traffic_loses_and_doubles_nothing(kafka_rig, receivers):
    rig, sim = kafka_rig, kafka_rig.sim
    sim.repeats = 0.1
    tokens = {f"customer-{number}": sim.add_account().add_token() for number in range(8)}
    hooks = {name: receivers() for name in tokens}
    file = rig.write_config(
        accounts={name: rig.account_settings({name: {}}, token) for name, token in tokens.items()},
        endpoints={
            name: hook.endpoint(feeds=[name], start="earliest") for name, hook in hooks.items()
        },
    )

    async def traffic():
        while True:
            for token in tokens.values():
                token.account.emit(2, notes=5)
                await asyncio.sleep(0.03)

    async def until_all_flows():
        for name, token in tokens.items():
            await hooks[name].has(token.account.emit())

    async def joined(stack, **which):
        started = await stack.enter_async_context(replica(file, free_port(), **which))
        await started.reads(1, "store_up")
        return started

    async with AsyncExitStack() as stack, asyncio.TaskGroup() as tasks:
        old = [await joined(stack, released=True), await joined(stack, released=True)]
        await sim.until(
            lambda: all(any(s.waiting for s in t.subscriptions) for t in tokens.values())
        )
        emitting = tasks.create_task(traffic())
        await until_all_flows()
        for leaving in old:
            new = await joined(stack)
            await until(lambda new=new: asyncio.to_thread(new.process.metric, "shards_owned"))
            await until_all_flows()
            # One that is handed a shard which the new release has converted ends by itself.
            if await leaving.stop() not in (0, -signal.SIGTERM):
                assert "has format 2" in leaving.log.read_text()
            await until_all_flows()
        emitting.cancel()
        await until_all_flows()
        for name, token in tokens.items():
            await hooks[name].has(token.subscriptions[0].ledger)

    log = await asyncio.to_thread(list, committed(rig.bootstrap, f"{rig.name}.events"))
    for name, token in tokens.items():
        [subscription] = token.subscriptions
        headers = (dict(message.headers()) for message in log)
        own = [each for each in headers if each["ce_source"] == f"/feeds/{name}".encode()]
        assert judge(subscription.ledger, (each["ce_id"].decode() for each in own)) == Verdict()
        assert [int(each["ce_sequence"]) for each in own] == list(range(1, len(own) + 1))
        assert set(hooks[name].delivered) == set(subscription.ledger)
    assert await formats(rig) == {b"2"}


def assert_holds(now, before):
    """Every field that the release showed has the same value today. There may be more."""
    if isinstance(before, dict):
        for key, value in before.items():
            assert_holds(now[key], value)
    elif isinstance(before, list):
        for pair in zip(now, before, strict=True):
            assert_holds(*pair)
    else:
        assert now == before


async def records_of(rig, feed):
    source = f"/feeds/{feed}".encode()
    return [each for each in await rig.records() if each.headers["ce_source"] == source]


async def has_all(rig, feed, event_ids):
    return set(event_ids) <= set(ids(await records_of(rig, feed)))


async def has_type(rig, type_):
    return any(each.type == type_ for each in await rig.records())


async def mirrors(rig, account):
    return (await rig.latest("notes")).keys() == account.library.notes.keys()
