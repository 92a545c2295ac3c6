"""The admin API over HTTP."""

import re
from contextlib import asynccontextmanager

import aiohttp

from bridge.web import admin
from tests.harness import until
from tests.kafka_admin import Admin

TOKEN = "an-admin-token-for-tests"


@asynccontextmanager
async def serving(rig, feeds=None, **settings):
    async with (
        rig.running(feeds, admin_token=TOKEN, **settings) as gateway,
        aiohttp.ClientSession(gateway.url) as session,
    ):

        async def ask(method, path, token=TOKEN, **request):
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            async with session.request(
                method, admin.PREFIX + path, headers=headers, **request
            ) as r:
                return r.status, await r.json()

        yield gateway, ask


async def pages(ask, path, **query):
    found = []
    while not found or query["cursor"]:
        found.append((await ask("GET", path, params=query))[1])
        query["cursor"] = found[-1]["next_cursor"]
    return found


async def test_every_route_is_in_the_document_and_needs_the_token(rig):
    async with serving(rig) as (gateway, ask):
        _, document = await ask("GET", "/openapi.json")
        described = {(m.upper(), path) for path, each in document["paths"].items() for m in each}
        routes = admin.application(gateway.gateway, TOKEN).router.routes()
        assert described == {(route.method, route.resource.canonical) for route in routes}
        named = set(re.findall(r"#/components/schemas/(\w+)", str(document)))
        assert named <= document["components"]["schemas"].keys()
        for method, path in described:
            for token in None, TOKEN[:-1], "é":
                status, _ = await ask(method, path.format(name="notes", id="1"), token)
                assert status == 401, path


async def test_bad_requests_are_answered_with_their_cause(rig):
    cases = [
        ("GET", "/status?limit=0", None, 400, "limit"),
        ("GET", "/status?cursor=x", None, 400, "cursor"),
        ("GET", "/dead-letters?feed=note", None, 404, "did you mean notes"),
        ("GET", "/dead-letters/0", None, 404, "no dead letter"),
        ("GET", "/commands/0", None, 404, "no such command"),
        ("GET", "/nothing", None, 404, "Not Found"),
        ("POST", "/feeds/notes/pause", "{", 400, "truncated"),
        ("POST", "/feeds/notes/pause?dry_run=1", None, 400, "no query"),
        ("POST", "/feeds/notes/pause", '{"dry_run": true}', 400, "unknown field"),
        ("POST", "/feeds/notes/pause", " " * 70_000, 413, "size"),
        ("POST", "/feeds/notes/move", '{"to": "a/b"}', 400, "$.to"),
        ("POST", "/feeds/notes/move", '{"to": "a\\n"}', 400, "$.to"),
        ("POST", "/feeds/notes/move", '{"to": "notes"}', 409, "nothing to move"),
        ("POST", "/dead-letters/discard", '{"all": true}', 400, "either ids"),
    ]
    async with serving(rig) as (_, ask):
        for method, path, body, expected, cause in cases:
            status, answer = await ask(method, path, data=body)
            assert (status, cause in answer["error"]) == (expected, True), (path, answer)


async def test_a_queued_command_answers_202_and_later_its_result(rig, monkeypatch):
    async with serving(rig) as (_, ask):
        with monkeypatch.context() as hurried:
            hurried.setattr("bridge.web.admin.route.WAIT_SECONDS", 0)
            status, receipt = await ask("POST", "/feeds/notes/pause")
        assert (status, receipt["outcome"]) == (202, None)
        status, receipt = await ask("GET", f"/commands/{receipt['id']}")
        assert (status, receipt["outcome"]["ok"]) == (200, True)


async def test_lists_are_paged_and_bodies_are_cut(each_rig, receiver):
    rig, endpoints = each_rig, {"a": receiver.endpoint()}
    async with serving(rig, endpoints=endpoints) as (gateway, ask):
        listed = await pages(ask, "/status", limit=1)
        assert [task["name"] for page in listed for task in page["tasks"]] == ["notes", "a"]
        for number in range(5):
            rig.account.emit_raw(b"[%d]" % number)
        sent = rig.account.emit(3)
        rig.account.emit_raw(b'{"id": "big", "type": "note.created", "x": "%b"}' % (b"x" * 9_000))
        await rig.published(4)
        await gateway.reads(5, "feed_dead_letters", feed="notes")
        listed = await pages(ask, "/dead-letters", limit=2, feed="notes")
        letters = [each["id"] for page in listed for each in page["items"]]
        bodies = [(await ask("GET", f"/dead-letters/{id_}"))[1]["body"] for id_ in letters]
        assert bodies == ["[4]", "[3]", "[2]", "[1]", "[0]"]
        await until(lambda: len(gateway.gateway.board.fresh(0)) == 2)
        _, needy = await ask("GET", "/status?needs_person=true")
        assert (needy["needs_person"], needy["total"]) == (1, 1)
        big, last = (await ask("GET", "/events?limit=2"))[1]["items"]
        assert (big["truncated"], len(big["body"]), last["id"]) == (True, 2_048, sent[-1])


async def test_a_renamed_endpoints_letters_are_replayed_to_its_new_name(rig, receiver):
    receiver.answer, hook = 400, receiver.endpoint(retry_schedule=[0.01])
    async with serving(rig, endpoints={"old": hook}) as (gateway, ask):
        sent = rig.account.emit(2)
        await gateway.reads(2, "endpoint_dead_letters", endpoint="old")
        await ask("POST", "/endpoints/old/move", json={"to": "new"})
    receiver.answer = 200
    async with serving(rig, endpoints={"new": hook}) as (_, ask):
        await ask(
            "POST", "/dead-letters/replay", json={"endpoint": "old", "all": True, "to": "new"}
        )
        await receiver.has(sent)
    assert await rig.latest("dead-letters") == {}


async def test_a_replay_says_when_the_log_no_longer_reaches_back(kafka_rig, receiver):
    rig = kafka_rig
    async with serving(rig, endpoints={"hook": receiver.endpoint()}) as (_, ask):
        await receiver.has(rig.account.emit(3))
        Admin(rig).expire("events")
        for dry_run in True, False:
            body = {"since": 1, "dry_run": dry_run}
            _, receipt = await ask("POST", "/endpoints/hook/replay", json=body)
            assert "no longer reaches back" in receipt["warning"]
