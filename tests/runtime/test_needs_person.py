"""Status, its exit code and the gauge for alerts agree on what needs a person."""

import aiohttp
import pytest

from bridge.http import Culprit
from bridge.runtime.attention import judged, person_for
from bridge.runtime.status import TaskStatus
from bridge.store.seam import Refused
from bridge.store.sqlite.log import SqliteLog
from bridge.task import PAUSED_BY_OPERATOR, RUNNING, Condition
from tests.cli.test_operating import two_replicas
from tests.harness import until
from tests.operating import TOKEN, Operator
from tests.runtime.test_erasure import put_customer

DOWN = Condition("down", "operator")


@pytest.mark.parametrize(
    ("kind", "condition", "figures", "main_file", "customer"),
    [
        ("feed", RUNNING, {"last_poll_age_seconds": 30, "cursor_expiry_seconds": 6e5}, None, None),
        ("feed", RUNNING, {"last_poll_age_seconds": 301}, "operator", "operator"),
        ("feed", RUNNING, {"last_gap_age_seconds": 60}, "operator", "operator"),
        ("feed", RUNNING, {"last_gap_age_seconds": 3_601}, None, None),
        ("feed", PAUSED_BY_OPERATOR, {"cursor_expiry_seconds": 6e5}, None, None),
        ("feed", PAUSED_BY_OPERATOR, {"cursor_expiry_seconds": 2e5}, "operator", "operator"),
        ("feed", Condition("token_expired", "owner"), {}, "owner", "customer"),
        ("feed", Condition("token_invalid", "operator"), {}, "operator", "customer"),
        ("feed", Condition("blocked", "operator"), {}, "operator", "operator"),
        ("endpoint", RUNNING, {"oldest_event_age_seconds": 901}, "operator", "customer"),
        ("endpoint", RUNNING, {"oldest_event_age_seconds": 901, "replaying": 1}, None, None),
        ("endpoint", PAUSED_BY_OPERATOR, {"oldest_event_age_seconds": 901}, None, None),
        ("endpoint", PAUSED_BY_OPERATOR, {"dead_letters": 1}, "operator", "operator"),
        ("endpoint", DOWN, {"dead_letters": 1}, "operator", "customer"),
        ("endpoint", RUNNING, {"last_gap_age_seconds": 0}, "operator", "operator"),
        ("endpoint", DOWN, {}, "operator", "customer"),
        (
            "endpoint",
            Condition("down", "operator", Culprit.PROXY.value),
            {},
            "operator",
            "operator",
        ),
        ("endpoint", Condition("failed", "operator"), {}, "operator", "operator"),
    ],
)
def test_who_is_needed(kind, condition, figures, main_file, customer):
    status = TaskStatus(kind, "x", condition, figures)
    people = [person_for(status, judged(status), of_customer) for of_customer in (False, True)]
    assert people == [main_file, customer]


async def test_any_state_that_lasts_comes_to_need_a_person(rig, receiver, monkeypatch):
    monkeypatch.setattr("bridge.runtime.status.PERIOD_SECONDS", 0.1)
    unheard_of = Condition("unheard_of")
    monkeypatch.setattr("bridge.delivery.EndpointTask.condition", lambda _: unheard_of)
    async with rig.running(admin_token=TOKEN, endpoints={"hook": receiver.endpoint()}) as gateway:
        operator = Operator(gateway)
        assert (await operator.in_state("hook", "unheard_of"))["needs"] is None
        assert (await operator.get("/status"))["all_clear"]
        assert gateway.metric("needs_person") is None
        monkeypatch.setattr("bridge.runtime.attention.UNWELL_SECONDS", 0.2)
        await gateway.reads(1, "needs_person", task="hook", state="unheard_of", who="operator")
        ran = await operator("status")
    assert (ran.code, "1 needs a person." in ran.out) == (1, True)


async def test_a_paused_feed_whose_cursor_is_about_to_expire_needs_a_person(rig, monkeypatch):
    monkeypatch.setattr("bridge.feeds.task.CURSOR_LIFE_SECONDS", 86_400)
    async with rig.running(admin_token=TOKEN) as gateway:
        operator = Operator(gateway)
        await operator.post("/feeds/notes/pause")
        feed = await operator.in_state("notes", "paused_by_operator")
        assert (await operator.get("/status"))["needs_person"] == 1
        await operator.pastes(feed["condition"]["advice"], "resume")
        await operator.in_state("notes", "running")


async def test_a_fault_of_one_replica_shows_on_the_others(kafka_rig, monkeypatch):
    monkeypatch.setattr("bridge.runtime.status.PERIOD_SECONDS", 0.1)
    async with two_replicas(kafka_rig) as (owner, operator):

        async def needed():
            return (await operator.get("/status"))["needs_person"]

        owner.gateway.metrics.config_refused.set(1)
        await until(needed, timeout=15)
        ran = await operator("status")
        assert (ran.code, f"replica test:{owner.url.port}: config_refused" in ran.out) == (1, True)
        assert operator.asked.metric("needs_person", kind="replica", state="config_refused") == 1


async def test_a_replica_that_may_not_read_its_commands_says_so_and_is_not_ready(rig, monkeypatch):
    async def refuse_commands(log, topic, extents=SqliteLog.extents):
        if topic.endswith(".commands"):
            raise Refused(f"not authorized to read {topic}")
        return await extents(log, topic)

    monkeypatch.setattr(SqliteLog, "extents", refuse_commands)
    async with rig.running(admin_token=TOKEN) as gateway:
        await gateway.reads(1, "needs_person", kind="replica", state="read_refused")
        ran = await Operator(gateway)("status")
        assert (ran.code, "not authorized to read" in ran.out) == (1, True)
        async with aiohttp.request("GET", gateway.url / "readyz") as response:
            assert response.status == 503
        monkeypatch.setattr(SqliteLog, "extents", refuse_commands.__defaults__[0])
        await until(lambda: gateway.gateway.ready)


async def test_what_only_a_customer_can_fix_is_a_warning_with_the_accounts_name(rig, receiver):
    tokens = {name: rig.sim.add_account().add_token() for name in ("ann", "bob")}
    put_customer(rig, "ann", tokens["ann"], endpoints={"hooks": receiver.endpoint(concurrency=7)})
    put_customer(rig, "bob", tokens["bob"])
    (rig.folder / "accounts/cyd.yaml").write_text("token: [")
    tokens["bob"].block("token_expired")
    path = rig.write_config(
        admin_token=TOKEN,
        api_url=rig.sim.api_url,
        accounts_dir=str(rig.folder / "accounts"),
        customer_destinations=["127.0.0.1/32"],
    )
    async with rig.process("-c", path) as gateway:
        operator = Operator(gateway)
        await until(lambda: tokens["ann"].subscriptions)
        await operator.in_state("ann:hooks", "running")
        everyone = await operator.sees("bob", "token_expired")
        ann, bob = [await operator("status", "--account", name) for name in tokens]
        cyd = await operator.get("/status", account="cyd")
        status, typo = await operator.ask("GET", "/status?account=anm")
    assert '"account": "bob"' in (
        line := next(e for e in gateway.log.split("\n") if "feed token_e" in e)
    )
    assert '"who": "customer"' in line
    assert (everyone.code, ann.code, bob.code) == (0, 0, 1)
    assert everyone.out.endswith("\n2 warnings, which only customers can fix.\n")
    assert ("Nothing needs" in everyone.out, "account cyd: stopped" in everyone.out) == (
        False,
        True,
    )
    heading, *rows = ann.out.split("\n\n")[0].splitlines()
    assert sorted(row.split()[1] for row in rows) == ["ann", "ann:hooks"]
    assert [row[heading.index("At once")] for row in rows if "hooks" in row] == ["7"]
    assert [fault["name"] for fault in cyd["faults"]] == ["cyd"]
    assert (status, "did you mean ann" in typo["error"]) == (404, True)


async def test_a_customer_that_another_replica_has_stopped_is_a_warning_here_too(rig, monkeypatch):
    async with rig.running(admin_token=TOKEN) as gateway:
        replica = gateway.gateway
        replica.config = replica.config.model_copy(update={"refused": {"acme": "one\ntwo"}})
        monkeypatch.setattr("bridge.runtime.status.STALE_SECONDS", -1.0)  # nobody reports it
        ran = await Operator(gateway)("status")
        assert gateway.metric("task_unowned") is None
    assert (ran.code, ran.out.count(": stopped"), "Last error: two" in ran.out) == (0, 2, True)


async def test_status_says_why_a_feed_announced_a_gap_and_where_a_receiver_is_down(rig, receiver):
    receiver.answer = 503
    async with rig.running(admin_token=TOKEN, endpoints={"hook": receiver.endpoint()}) as gateway:
        operator = Operator(gateway)
        await operator.post("/feeds/notes/forget")
        await operator.task(
            "notes", lambda task: "(forgotten)" in task["condition"].get("advice", "")
        )
        advice = (await operator.in_state("hook", "down"))["condition"]["advice"]
    assert advice.endswith(f"It is called at {receiver.url.rpartition('/')[0]}.")


async def test_feeds_that_fail_alike_are_explained_once(rig):
    async with rig.running({"a": {}, "b": {}}, admin_token=TOKEN) as gateway:
        operator = Operator(gateway)
        for feed in "ab":
            await operator.post(f"/feeds/{feed}/pause")
            await operator.in_state(feed, "paused_by_operator")
        assert "\nfeeds a, b: paused_by_operator\n" in (await operator("status")).out
