"""Operators have names and roles, and their commands are recorded."""

from bridge.web.admin.app import ROUTES
from tests.operating import TOKEN, Operator

ALICE, SUPPORT = "alices-token-for-tests", "supports-token-for-tests"
OPERATORS = {
    "alice": {"token": ALICE, "role": "operator"},
    "support": {"token": SUPPORT, "role": "viewer"},
}


async def test_audit_says_who_ran_which_command_also_after_a_restart(each_rig, receiver):
    settings = {"admin_token": TOKEN, "operators": OPERATORS}
    settings["endpoints"] = {"hook": receiver.endpoint()}
    async with each_rig.running(**settings) as gateway:
        alice = Operator(gateway, ALICE)
        await alice.does("feeds", "pause", "notes")
        await Operator(gateway).post("/endpoints/hook/skip")
        await alice.post("/endpoints/hook/test")
        await alice.post("/endpoints/hook/move", to="other")
    async with each_rig.running(wait=False, **settings) as gateway:
        support = Operator(gateway, SUPPORT)
        await support.in_state("notes", "paused_by_operator")
        first = await support.get("/audit", limit=3)
        second = await support.get("/audit", cursor=first["next_cursor"])
        table = (await support.does("audit", "--account", "acme")).out
    items = first["items"] + second["items"]
    assert [(each["by"], each["command"], each["outcome"]["ok"]) for each in items] == [
        ("alice", "endpoints move hook other", True),
        ("alice", "endpoints test hook --type bridge.test", True),
        ("admin_token", "endpoints skip hook", False),
        ("alice", "feeds pause notes", True),
    ]
    (row,) = table.splitlines()[1:]
    assert row.split()[1:] == ["alice", "feeds", "pause", "notes", "notes", "is", "paused."]


async def test_a_viewer_changes_nothing_and_sees_no_body(rig, receiver):
    receiver.answer, hook = 400, receiver.endpoint(retry_schedule=[])
    async with rig.running(operators=OPERATORS, endpoints={"hook": hook}) as gateway:
        alice, support = Operator(gateway, ALICE), Operator(gateway, SUPPORT)
        rig.account.emit_raw(b'{"id": "e1", "type": "note.created", "text": "my diary"}')
        await gateway.reads(1, "endpoint_dead_letters", endpoint="hook")
        (letter,) = (await support.get("/dead-letters"))["items"]
        assert (await support.get("/status"))["you"]["role"] == "viewer"
        shown_to_alice = set()
        for route in ROUTES:
            id_ = letter["id"] if route.path.startswith("/dead") else "e1"
            path = route.path.format(name="hook", id=id_)
            query = {"endpoint": "hook"} if path.startswith("/events") else {}
            status, answer = await support.ask(route.method, path, params=query)
            assert "my diary" not in str(answer), path
            if route.method == "POST":
                assert status == 403, path
            elif "my diary" in str(await alice.ask("GET", path, params=query)):
                shown_to_alice.add(route.path)
        assert shown_to_alice >= {"/events", "/events/{id}", "/dead-letters/{id}"}
        assert (await alice.get("/audit"))["items"] == []
