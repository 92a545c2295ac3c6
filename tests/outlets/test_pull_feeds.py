import asyncio
import re
from contextlib import asynccontextmanager

import aiohttp
import pytest

from bridge.commands import TaskId
from bridge.config import Config
from bridge.runtime.operations import Operations
from bridge.store.sqlite.log import SqliteLog
from tests.cli.test_operating import TOKEN, Operator
from tests.harness import until
from tests.kafka_admin import Admin

TOKENS = {"all": "a" * 16, "trash": "t" * 16}
READERS = {
    "all": {"token": TOKENS["all"]},
    "trash": {"token": TOKENS["trash"], "event_types": ["*.trashed"]},
}


async def get(gateway, reader="all", token=None, **query):
    url = gateway.url / f"api/integrations/v1/subscriptions/{reader}/events"
    headers = {"Authorization": f"Bearer {token or TOKENS[reader]}"}
    async with aiohttp.request("GET", url, params=query, headers=headers) as response:
        return await response.json() | {"status": response.status, "headers": response.headers}


async def read(gateway, cursor, count, reader="all"):
    found = []
    while len(found) < count:
        page = await get(gateway, reader, after=cursor, wait=25)
        found, cursor = found + [event["id"] for event in page["events"]], page["cursor"]
    return found, cursor


@asynccontextmanager
async def serving(rig, readers=READERS, **options):
    async with rig.running(readers=readers, **options) as gateway:
        await until(lambda: gateway.gateway.ready)
        yield gateway


async def test_a_first_read_gives_a_cursor_and_a_waiting_one_the_next_event(each_rig):
    rig = each_rig
    async with serving(rig) as gateway:
        rig.account.emit()
        await rig.published(1)
        first = await get(gateway)
        assert (first["events"], first["has_more"]) == ([], False)
        assert (await get(gateway, after=first["cursor"]))["events"] == []
        waiting = asyncio.create_task(get(gateway, after=first["cursor"], wait=25))
        await gateway.reads(1, "reader_waiting_polls", reader="all")
        rig.account.emit_raw(b'{"id": "e", "n": 123456789012345678901234567890}')
        assert (await waiting)["events"] == [{"id": "e", "n": 123456789012345678901234567890}]
    assert gateway.metric("reader_events_total", reader="all") == 1
    assert gateway.metric("reader_polls_total", reader="all", outcome="ok") == 3


async def test_ten_thousand_events_come_once_and_in_order_across_a_restart(each_rig):
    async with serving(each_rig, crash=True) as gateway:
        cursor = (await get(gateway))["cursor"]
        sent = each_rig.account.emit(10_000)
        found, cursor = await read(gateway, cursor, 2_500)
    async with serving(each_rig) as gateway:
        await each_rig.published(10_000)
        assert len(found) == 10_000 or (await get(gateway, after=cursor))["has_more"]
        assert found + (await read(gateway, cursor, 10_000 - len(found)))[0] == sent


async def test_large_events_come_in_bounded_pages_from_beyond_the_shared_stretch(rig, monkeypatch):
    monkeypatch.setattr("bridge.log.follower.recent.KEPT_BYTES", 500_000)
    rig.sim.padding = 100_000
    async with serving(rig) as gateway:
        cursor = (await get(gateway, after=""))["cursor"]
        sent = rig.account.emit(40)
        await rig.published(40)
        assert len((await get(gateway, after=cursor))["events"]) <= 11
        assert (await read(gateway, cursor, 40))[0] == sent
        assert gateway.gateway.budget.lent < 1_500_000


async def test_without_its_store_it_answers_503(rig):
    away = {"bootstrap_servers": f"127.0.0.1:{rig.port}"}
    async with rig.running(readers=READERS, kafka=away, wait=False) as gateway:
        answer = await get(gateway)
    assert (answer["status"], answer["headers"]["Retry-After"]) == (503, "1")


async def test_a_cursor_holds_on_another_replica(kafka_rig):
    async with serving(kafka_rig) as owner, serving(kafka_rig, wait=False) as other:
        cursor = (await get(owner))["cursor"]
        for gateway in other, owner, other:
            sent = kafka_rig.account.emit(3)
            found, cursor = await read(gateway, cursor, 3)
            assert found == sent


async def test_a_reader_sees_only_its_own(rig):
    async with serving(rig) as gateway:
        cursors = {name: (await get(gateway, name))["cursor"] for name in READERS}
        rig.account.emit(3_000)
        trashed = rig.account.emit(1, "note.trashed")
        assert (await read(gateway, cursors["trash"], 1, "trash"))[0] == trashed
        refusals = [
            await get(gateway, token="x" * 16),
            await get(gateway, "all", TOKENS["trash"]),
            await get(gateway, "nobody", TOKENS["trash"]),
            await get(gateway, "trash", after=cursors["all"]),
            await get(gateway, after="é"),
            await get(gateway, after=cursors["all"], wait=26),
        ]
        resync = refusals[3]["details"]["resync_cursor"]
        assert (await get(gateway, "trash", after=resync))["status"] == 200
    assert [(each["status"], each["code"]) for each in refusals] == [
        (401, "invalid_token"),
        *[(404, "not_found")] * 2,
        *[(410, "cursor_expired")] * 2,
        (422, "invalid_request"),
    ]
    assert all(
        {"message", "retryable", "diagnostic_id", "details"} <= each.keys() for each in refusals
    )


async def test_a_cursor_past_retention_answers_410_with_a_cursor_that_works(kafka_rig):
    rig = kafka_rig
    async with serving(rig) as gateway:
        cursor = (await get(gateway))["cursor"]
        rig.account.emit(3)
        await rig.published(3)
    Admin(rig).expire("events")
    async with serving(rig) as gateway:
        expired = await get(gateway, after=cursor)
        assert expired["status"] == 410
        sent = rig.account.emit()
        assert (await read(gateway, expired["details"]["resync_cursor"], 1))[0] == sent


async def test_a_feed_in_a_new_topic_is_read_from_its_first_event(each_rig):
    rig = each_rig
    async with serving(rig) as gateway:
        cursor = (await get(gateway))["cursor"]
    async with serving(rig, feeds={"notes": {}, "more": {"topic": f"{rig.name}.more"}}) as gateway:
        sent = rig.account.emit()
        await rig.published(1, topic="more")
        assert (await read(gateway, cursor, 2))[0] == sent * 2


async def test_a_change_of_topic_and_its_reversal_lose_and_double_nothing(each_rig):
    rig, elsewhere = each_rig, {"notes": {"topic": f"{each_rig.name}.other"}}
    async with serving(rig) as gateway:
        cursor = (await get(gateway))["cursor"]
        sent = rig.account.emit(1_500)
        await rig.published(1_500)
    async with serving(rig, feeds=elsewhere) as gateway:
        sent += rig.account.emit(2)
        await rig.published(2, topic="other")
        found, cursor = await read(gateway, cursor, len(sent))
        cursor = (await get(gateway, after=cursor))["cursor"]
    assert found == sent
    async with serving(rig) as gateway:
        later = rig.account.emit()
        assert (await read(gateway, cursor, 1))[0] == later


async def test_a_renamed_feeds_backlog_is_still_served_but_not_that_of_an_unlisted_one(rig):
    def listing(*feeds):
        return {"all": READERS["all"] | {"feeds": feeds}}

    async with serving(rig, listing("notes", "other"), feeds={"notes": {}, "other": {}}) as gateway:
        cursor = (await get(gateway))["cursor"]
        sent = rig.account.emit(3)
        await rig.published(6)
        await Operations(gateway.gateway, 30).move(TaskId("feed", "notes"), "new")
    async with serving(rig, listing("new"), feeds={"new": {}, "other": {}}) as gateway:
        sent += rig.account.emit()
        await rig.published(8)
        assert (await read(gateway, cursor, 4))[0] == sent


async def test_waiting_polls_share_one_follower_and_too_many_get_429(rig, monkeypatch):
    readers, opened, reader = {"all": READERS["all"] | {"polls_at_once": 50}}, [], SqliteLog.reader
    async with serving(rig, readers) as gateway:
        cursor = (await get(gateway))["cursor"]
        rig.account.emit()
        _, cursor = await read(gateway, cursor, 1)
        monkeypatch.setattr(SqliteLog, "reader", lambda *each: opened.append(each) or reader(*each))
        polls = [asyncio.create_task(read(gateway, cursor, 1)) for _ in range(50)]
        await gateway.reads(50, "reader_waiting_polls", reader="all")
        busy = await get(gateway, after=cursor, wait=1)
        sent = rig.account.emit()
        assert [found for found, _ in await asyncio.gather(*polls)] == [sent] * 50
    assert (busy["status"], busy["code"], busy["headers"]["Retry-After"]) == (
        429,
        "rate_limited",
        "1",
    )
    assert len(opened) <= 1


async def test_status_shows_readers_and_agent_endpoints(rig, agents):
    async with serving(rig, admin_token=TOKEN, endpoints={"triage": agents.endpoint()}) as gateway:
        waiting = asyncio.create_task(get(gateway, after=(await get(gateway))["cursor"], wait=25))
        await gateway.reads(1, "reader_waiting_polls", reader="all")
        shown = (await Operator(gateway).sees("triage", "running")).out
        rig.account.emit()
        await waiting
    assert re.search(r"^endpoint +triage +running", shown, re.MULTILINE)
    assert re.search(r"^all +1 .*\n^trash +0 ", shown, re.MULTILINE)


async def test_a_reader_that_a_reload_removes_gets_nothing_more(rig):
    async with serving(rig) as gateway:
        waiting = asyncio.create_task(get(gateway, after=(await get(gateway))["cursor"], wait=25))
        await gateway.reads(1, "reader_waiting_polls", reader="all")
        gateway.gateway.configure(rig.config(readers={"trash": READERS["trash"]}))
        rig.account.emit()
        assert (await waiting)["events"] == []
        assert (await get(gateway))["status"] == 401


def test_each_reader_needs_a_token_of_its_own():
    readers = {"one": {"token": "a" * 16}, "two": {"token": "a" * 16}}
    with pytest.raises(ValueError, match="give each reader its own"):
        Config.model_validate({"accounts": {"a": {"token": "tp_x"}}, "readers": readers})
