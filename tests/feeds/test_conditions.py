import pytest
from structlog.testing import capture_logs

from bridge.backoff import Backoff
from bridge.simulator import Garbage, Refuse
from bridge.simulator import Limits as RealLimits
from tests.harness import UNLIMITED, ids, until


@pytest.mark.parametrize(
    ("code", "state", "who"),
    [
        ("token_expired", "token_expired", "owner"),
        ("invalid_token", "token_invalid", "operator"),
        ("read_not_allowed", "not_allowed", "owner"),
        ("connection_paused", "connection_paused", "owner"),
        ("reconnect_required", "reconnect_required", "owner"),
        ("pro_required", "plan_required", "owner"),
        ("cloud_required", "plan_required", "owner"),
        ("entitlement_required", "plan_required", "owner"),
    ],
)
@pytest.mark.parametrize("status", [None, 402])
async def test_an_error_says_who_must_act_and_the_feed_recovers(rig, code, state, who, status):
    with capture_logs() as logs:
        async with rig.running() as gateway:
            rig.token.block(code, status=status, manage_url="https://manage.invalid/1")
            await gateway.in_state(state)
            sent = rig.account.emit()
            rig.token.unblock()
            assert ids(await rig.published(1)) == sent
            await gateway.in_state("running")
    [line] = [line for line in logs if line.get("state") == state]
    assert (line["who"], line["manage_url"]) == (who, "https://manage.invalid/1")
    assert line["advice"]
    assert line["diagnostic_id"]


@pytest.mark.parametrize(("by_owner", "state"), [(False, "paused"), (True, "paused_by_owner")])
async def test_a_pause_is_probed_without_waiting_and_never_lifted(rig, by_owner, state):
    async with rig.running() as gateway:
        rig.subscription.pause(by_owner=by_owner)
        await gateway.in_state(state)
        sent = rig.account.emit()
        await until(lambda: rig.sim.calls.by_status[409] >= 3)
        assert rig.sim.calls.to("events")[-1].query["wait"] == "0"
        rig.subscription.resume()
        assert ids(await rig.published(1)) == sent
    assert rig.sim.calls.to("resume") == []


async def test_a_404_never_replaces_the_subscription(rig):
    async with rig.running():
        pass
    rig.token.unsubscribe(rig.subscription)
    async with rig.running(wait=False) as gateway:
        await gateway.in_state("not_found")
        await until(lambda: rig.sim.calls.by_status[404] >= 3)
    assert len(rig.sim.calls.to("create")) == 1


async def test_one_feed_in_trouble_does_not_stop_another(rig):
    async with rig.running({"notes": {}, "other": {}}):
        rig.subscription.pause()
        sent = rig.account.emit(3)
        assert ids(await rig.published(3)) == sent


async def test_a_token_that_an_answer_echoes_stays_out_of_the_log(rig):
    body = b'{"code": "invalid_token", "message": "bad %b\\n!"}' % rig.token.secret.encode()
    rig.sim.faults.inject(Garbage(body, 401))
    with capture_logs() as logs:
        async with rig.running():
            pass
    assert "bad [token] !" in str(logs)
    assert rig.token.secret not in str(logs)


async def test_a_displaced_feed_says_so_and_backs_off(rig, monkeypatch):
    pauses = []
    monkeypatch.setattr(Backoff, "after", lambda _, failures: pauses.append(failures) or 0.1)
    async with rig.running() as gateway:
        for _ in range(4):
            await until(lambda: rig.subscription.waiting)
            rig.subscription.end_poll()
        await gateway.in_state("displaced")
        await until(lambda: pauses == [1, 2, 3])
        sent = rig.account.emit()
        assert ids(await rig.published(1)) == sent
        await gateway.in_state("running")


@pytest.mark.parametrize(("scope", "other_goes_on"), [("connection", True), ("owner", False)])
async def test_retry_after_holds_the_scope_it_names_across_a_restart(rig, scope, other_goes_on):
    feeds = {"notes": {}, "other": {"token": rig.account.add_token().secret}}
    limited = Refuse("rate_limited", retry_after=3_000, details={"scope": scope})
    async with rig.running(feeds, crash=True) as gateway:
        rig.sim.faults.inject(limited, token=rig.token.secret)
        rig.account.emit()
        await gateway.in_state("rate_limited")
        await until(lambda: _has_holds(rig))
    before = len(rig.sim.calls)
    async with rig.running(feeds, wait=False) as gateway:
        await gateway.in_state("rate_limited")
        await gateway.in_state("running" if other_goes_on else "rate_limited", feed="other")
    tokens = {call.token for call in list(rig.sim.calls)[before:]}
    assert tokens == ({feeds["other"]["token"]} if other_goes_on else set())


async def _has_holds(rig):
    return "account/acme/holds" in await rig.latest("state")


async def test_a_limit_on_writes_does_not_hold_polls(rig):
    details = {"scope": "owner", "reason": "daily_write_volume"}
    async with rig.running():
        pass
    rig.sim.faults.inject(Refuse("rate_limited", retry_after=3_000, details=details), "create")
    async with rig.running({"new": {}, "notes": {}}, wait=False) as gateway:
        await gateway.in_state("rate_limited", feed="new")
        for count in 1, 2:
            rig.account.emit()
            assert len(await rig.published(count)) == count


async def test_an_exhausted_quota_stops_the_account(rig):
    async with rig.running() as gateway:
        rig.account.block("quota_exhausted")
        await gateway.in_state("quota_exhausted")
        await until(lambda: _has_holds(rig))
        await until(lambda: gateway.metric("feed_last_poll_age_seconds", feed="notes") > 0.5)
    async with rig.running({"notes": {}, "other": {}}, wait=False) as gateway:
        await gateway.in_state("quota_exhausted")
        await gateway.in_state("quota_exhausted", feed="other")
    assert rig.sim.calls.by_status[429] == 1


async def test_more_feeds_than_slots_all_get_their_turn_within_the_slots(rig):
    rig.sim.limits = RealLimits(calls_at_once=4, token_calls_per_minute=10**6)
    feeds = {f"feed-{number}": {} for number in range(16)}
    account = rig.account_settings(feeds, limits=UNLIMITED | {"calls_at_once": 4})
    async with rig.running(accounts={"acme": account}):
        await until(lambda: sum(each.waiting for each in rig.token.subscriptions) == 3)
        rig.account.emit()
        records = await rig.published(16)
    assert len({record.headers["ce_source"] for record in records}) == 16
    assert rig.sim.calls.by_status[429] == 0
    assert {call.query.get("wait") for call in rig.sim.calls} == {None, "0", "1"}
