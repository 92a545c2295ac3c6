"""A customer leaves: `accounts erase` deletes what is stored, and lists what must remain."""

import asyncio
import time

import aiohttp
import yaml

from bridge.runtime import executor
from tests.harness import gaps, until
from tests.kafka_admin import Admin
from tests.operating import TOKEN, Operator

DIARY = "what only this customer may know"


def put_customer(rig, name, token, **settings):
    (folder := rig.folder / "accounts").mkdir(exist_ok=True)
    (folder / f"{name}.yaml").write_text(yaml.safe_dump({"token": token.secret, **settings}))


def stored_bytes(rig):
    return b"".join(path.read_bytes() for path in (rig.folder / "data").rglob("*.sqlite*"))


async def test_a_customer_is_erased_and_a_later_one_of_that_name_gets_nothing_of_it(
    each_rig, receivers
):
    rig, leaver, successor = each_rig, each_rig.sim.add_account(), each_rig.sim.add_account()
    old_hook, new_hook, main_hook = receivers(), receivers(), receivers()
    old_hook.answer = main_hook.answer = 400
    put_customer(
        rig,
        "zed",
        token := leaver.add_token(),
        feeds={"zed": {"mirror_notes": True}},
        endpoints={"hooks": old_hook.endpoint(retry_schedule=[])},
    )
    put_customer(rig, "other", rig.sim.add_account().add_token())
    path = rig.write_config(
        admin_token=TOKEN,
        api_url=rig.sim.api_url,
        accounts_dir=str(rig.folder / "accounts"),
        customer_destinations=["127.0.0.1/32"],
        endpoints={"all": main_hook.endpoint(retry_schedule=[], event_types=["note.created"])},
    )
    async with rig.process("-c", path) as gateway:
        operator = Operator(gateway)

        async def letters(**query):
            return {
                each["event_id"] for each in (await operator.get("/dead-letters", **query))["items"]
            }

        await until(lambda: token.subscriptions and token.subscriptions[-1].waiting)
        for name in "notes", "zed:hooks", "all":
            await operator.in_state(name, "running")
        leaver.library.add_note(leaver.library.add_thread(), DIARY)
        (kept,) = rig.account.emit(type="note.created")
        await operator.task("all", lambda task: task["figures"]["dead_letters"] == 2)
        (erased,) = await letters(endpoint="all") - {kept}
        hooks = await operator.task("zed:hooks", lambda task: task["figures"]["dead_letters"])
        assert (hooks["account"], hooks["needs"]) == ("zed", "operator")
        await until(lambda: rig.latest("content"))

        (rig.folder / "accounts/zed.yaml").unlink()
        advice = (await operator.in_state("zed:hooks", "removed"))["condition"]["advice"]
        assert "`threadpage-bridge accounts erase zed`" in advice
        first = await operator.does("accounts", "erase", "zed", "--yes")
        again = await operator.post("/accounts/zed/erase")
        assert ("Mirrored notes deleted: 1." in first.out, again["outcome"]["ok"]) == (True, True)
        left = {key for key in await rig.latest("state") if "zed" in key}
        assert left == {"account/zed/erased", "feed/zed/forgotten", "feed/zed/erased"}
        assert (await letters(), await rig.latest("content")) == ({kept}, {})
        assert not [key for key in await rig.latest("status") if "zed" in key]
        assert (await operator.get("/status", search="zed"))["tasks"] == []
        async with aiohttp.request("GET", f"{gateway.url}/metrics") as scrape:
            assert "zed" not in await scrape.text()
        remains = {each["topic"]: each["until"] for each in again["remains"]}
        if rig.bootstrap:
            assert time.time() < remains[f"{rig.name}.events"] < time.time() + 8 * 86_400
        else:
            assert f"{rig.name}.events" not in remains
            texts = (
                DIARY.encode(),
                token.subscriptions[-1].body(erased),
                rig.subscription.body(kept),
            )
            assert [each in stored_bytes(rig) for each in texts] == [False, False, True]

        endpoints = {"hooks": new_hook.endpoint(start="earliest")}
        put_customer(rig, "zed", token := successor.add_token(), endpoints=endpoints)
        await until(lambda: token.subscriptions and token.subscriptions[-1].waiting)
        await new_hook.has(sent := successor.emit())
        listed = (await operator.get("/events", account="zed"))["items"]
        assert [each["id"] for each in listed] == sent
        await operator.does("endpoints", "replay", "zed:hooks", "--since", "1h")
        status, receipt = await operator.ask(
            "POST", f"/events/{erased}/resend", json={"endpoint": "zed:hooks"}
        )
    assert status == 404 or "was erased" in receipt["outcome"]["message"]
    assert set(new_hook.delivered) == set(sent)
    assert gaps(await rig.records()) == []


async def test_an_erasure_is_finished_after_a_crash(each_rig, monkeypatch):
    rig, leaver = each_rig, each_rig.sim.add_account()
    both = {
        "acme": rig.account_settings(),
        "zed": rig.account_settings({"theirs": {}}, leaver.add_token()),
    }
    async with rig.running(accounts=both) as gateway:
        leaver.emit_raw(b'{"no": "id"}')
        await gateway.reads(1, "feed_dead_letters", feed="theirs")
    reached, execute = asyncio.Event(), executor.Executor.execute

    async def hang_at_the_step(self, command):
        if type(command.action).__name__ == "EraseEnd":
            reached.set()
            await asyncio.Future()
        await execute(self, command)

    with monkeypatch.context() as dying:
        dying.setattr(executor.Executor, "execute", hang_at_the_step)
        dying.setattr("bridge.web.admin.route.WAIT_SECONDS", 0)
        async with rig.running(admin_token=TOKEN, crash=True) as gateway:
            _, receipt = await Operator(gateway).ask("POST", "/accounts/zed/erase")
            await until(reached.is_set)
    assert await rig.latest("dead-letters")
    async with rig.running(admin_token=TOKEN) as gateway:

        async def ended():
            return (await Operator(gateway).ask("GET", f"/commands/{receipt['id']}"))[1].get(
                "outcome"
            )

        assert (await until(ended))["ok"]
    assert await rig.latest("dead-letters") == {}
    assert "feed/theirs/feed" not in await rig.latest("state")


async def test_an_account_that_is_configured_or_unknown_is_not_erased(rig, monkeypatch):
    monkeypatch.setattr("bridge.runtime.operations.RELOAD_SECONDS", 0.01)
    async with rig.running(admin_token=TOKEN) as gateway:
        for name, expected in ("acme", 409), ("notes", 404), ("acne", 404):
            status, answer = await Operator(gateway).ask("POST", f"/accounts/{name}/erase")
            assert status == expected, answer
    assert "feed/notes/feed" in await rig.latest("state")


async def test_an_erasure_still_holds_after_the_state_is_lost(kafka_rig, receiver):
    rig, leaver, successor = kafka_rig, kafka_rig.sim.add_account(), kafka_rig.sim.add_account()
    both = {
        "acme": rig.account_settings(),
        "zed": rig.account_settings({"zed": {}}, leaver.add_token()),
    }
    async with rig.running(accounts=both):
        before = leaver.emit(2, type="note.created")
        await rig.published(including=before[-1])
    async with rig.running(admin_token=TOKEN) as gateway:
        assert (await Operator(gateway).post("/accounts/zed/erase"))["outcome"]["ok"]
    await Admin(rig).delete("state")

    endpoints = {"hooks": receiver.endpoint(start="earliest", event_types=["note.created"])}
    put_customer(rig, "zed", token := successor.add_token(), endpoints=endpoints)
    path = rig.write_config(
        api_url=rig.sim.api_url,
        accounts_dir=str(rig.folder / "accounts"),
        customer_destinations=["127.0.0.1/32"],
    )
    async with rig.process("-c", path):
        await until(lambda: token.subscriptions and token.subscriptions[-1].waiting)
        await receiver.has(sent := successor.emit(type="note.created"))
    assert set(receiver.delivered) & {*before, *sent} == set(sent)
