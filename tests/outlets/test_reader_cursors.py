"""Where a reader starts: at first, after a migration, and after its account was erased."""

import asyncio
import time

import msgspec
import yaml
from yarl import URL

from bridge.events import Record
from bridge.outlets.pull import former_secrets
from bridge.outlets.pull.cursors import Cursors
from bridge.store import open_store
from bridge.store.seam import Partition
from bridge.store.sqlite.log import SqliteReader
from bridge.task import ERASED
from tests.outlets.test_pull_feeds import READERS, TOKENS, get, read, serving

EARLIEST = {"all": READERS["all"] | {"start": "earliest"}}


async def store_state(rig, key, value):
    async with open_store(rig.config()) as store, store.open_shard(0) as shard:
        await shard.commit({Partition(f"{rig.name}.state", 0): [Record(key, value)]})


async def test_with_start_earliest_a_first_cursor_begins_with_the_oldest_event(each_rig):
    async with serving(each_rig, EARLIEST) as gateway:
        sent = each_rig.account.emit(3)
        await each_rig.published(3)
        assert (await read(gateway, (await get(gateway))["cursor"], 3))[0] == sent


async def test_a_first_cursor_knows_its_last_record_even_while_the_follower_lags(rig, monkeypatch):
    fetch = SqliteReader.read

    async def slowly(reader, wait):
        chunks = await fetch(reader, wait)
        await asyncio.sleep(0.3)
        return chunks

    monkeypatch.setattr(SqliteReader, "read", slowly)
    async with serving(rig) as gateway:
        await get(gateway)
        [sent] = rig.account.emit()
        await gateway.reads(1, "events_published_total", feed="notes")
        cursors = Cursors(gateway.gateway.services.store.secret, "all")
        [anchor] = cursors.place((await get(gateway))["cursor"]).anchors.values()
    assert sent.encode().endswith(anchor.key)


async def test_a_cursor_of_the_former_store_is_exchanged_for_one_that_skips_nothing(rig):
    async with serving(rig) as gateway:
        cursor, secret = (await get(gateway))["cursor"], gateway.gateway.services.store.secret
    rig.name += "-moved"
    await store_state(rig, former_secrets.KEY, msgspec.json.encode([secret]))
    async with serving(rig) as gateway:
        sent = rig.account.emit(3)
        await rig.published(3)
        expired = await get(gateway, after=cursor)
        assert expired["status"] == 410
        page = await get(gateway, after=expired["details"]["resync_cursor"], wait=25)
        assert [event["id"] for event in page["events"]] == sent
        foreign = await get(gateway, "trash", after=cursor)
        assert (foreign["status"], foreign["code"]) == (410, "cursor_expired")


async def test_a_customers_reader_gets_nothing_from_before_its_name_was_erased(rig):
    async with rig.running(accounts={"ann": rig.account_settings({"ann": {}})}):
        rig.account.emit(3)
        await rig.published(3)
    await store_state(rig, f"account/ann/{ERASED}".encode(), b"%f" % time.time())
    (folder := rig.folder / "accounts").mkdir()
    (folder / "ann.yaml").write_text(
        yaml.safe_dump({"token": rig.token.secret, "readers": EARLIEST})
    )
    other = {"acme": rig.account_settings(token=rig.sim.add_account().add_token())}
    path = rig.write_config(accounts=other, accounts_dir="accounts", api_url=rig.sim.api_url)
    async with rig.process("-c", path) as gateway:
        gateway.url, sent = URL(gateway.url), rig.account.emit()
        await rig.published(including=sent[0])
        cursor = (await get(gateway, "ann:all", TOKENS["all"]))["cursor"]
        page = await get(gateway, "ann:all", TOKENS["all"], after=cursor, wait=25)
        assert [event["id"] for event in page["events"]] == sent
        assert (await get(gateway, after=cursor))["status"] == 200  # as its own file names it
