from typing import get_args

import pytest

from bridge.simulator import Condition, Limits

DAY = 86_400


def limit_of(answer):
    assert answer.error == (429, "rate_limited")
    assert answer.headers["Retry-After"] == str(answer["details"]["retry_after"])
    return answer["details"]["reason"], answer["details"]["scope"]


@pytest.fixture(autouse=True)
def at_noon(sim):
    sim.clock.advance(DAY * 1.5 - sim.clock.now() % DAY)


async def test_an_operation_id_replays_its_answer_and_refuses_another_body(reader):
    first, again = await reader.create("op"), await reader.create("op")
    assert (first.status, first.body) == (again.status, again.body)
    assert [each.id for each in reader.token.subscriptions[1:]] == [first["subscription"]["id"]]
    assert (await reader.create("op", ["note.created"])).error == (409, "operation_id_reused")


async def test_a_create_needs_event_types_and_an_operation_id(reader):
    assert (await reader.create(event_types=[])).error == (422, "invalid_request")
    unnamed = await reader.call(
        "POST", "/subscriptions", json={"kind": "pull", "event_types": ["a"]}
    )
    assert "Operation-Id" in unnamed["message"]


async def test_a_call_needs_a_known_token_and_a_user_agent(reader):
    path = f"/subscriptions/{reader.subscription.id}/events"
    stranger = await reader.call("GET", path, {"Authorization": "Bearer tp_other"})
    nameless = await reader.call("GET", path, skip_auto_headers=["User-Agent"])
    assert (stranger.error, nameless.error) == (
        (401, "invalid_token"),
        (403, "user_agent_required"),
    )


async def test_foreign_and_deleted_subscriptions_are_not_found(reader, new_reader):
    other = await new_reader()
    other.subscription = reader.subscription
    assert (await other.get()).error == (404, "not_found")
    reader.token.unsubscribe(reader.subscription)
    assert (await reader.get()).error == (404, "not_found")


@pytest.mark.parametrize("condition", get_args(Condition))
async def test_a_condition_refuses_even_a_waiting_poll_until_lifted(reader, condition):
    poll = await reader.start_poll()
    reader.token.block(condition)
    for answer in await poll, await reader.create():
        assert (answer["code"], answer["retryable"]) == (condition, False)
        assert answer["diagnostic_id"]
        assert "Retry-After" not in answer.headers
    reader.token.unblock()
    assert (await reader.read()).status == 200


async def test_an_accounts_condition_reaches_its_tokens_with_its_details(account, reader):
    account.block("connection_paused", status=423)
    paused = await reader.read()
    assert (paused.status, list(paused["details"])) == (423, ["manage_url"])
    account.block("token_expired", reason="inactivity")
    assert (await reader.read())["details"]["reason"] == "inactivity"
    account.block("quota_exhausted")
    assert (await reader.read())["details"]["resets_at"].endswith("-01T00:00:00Z")


async def test_a_tokens_120_calls_slide_over_a_minute(sim, reader):
    sim.clock.advance(40)
    assert {(await reader.read()).status for _ in range(119)} == {200}
    refused = await reader.read()
    assert limit_of(refused) == ("calls_minute", "connection")
    sim.clock.advance(refused["details"]["retry_after"])
    assert [(await reader.read()).status for _ in range(2)] == [200, 429]
    sim.limits = None
    assert (await reader.read()).status == 200


async def test_tokens_share_their_accounts_calls(sim, new_reader):
    sim.limits = Limits(calls_per_minute=2, minute=30)
    first, _ = await new_reader(), await new_reader()
    assert limit_of(await first.read()) == ("calls_minute", "owner")
    assert (await new_reader(sim.add_account().add_token())).cursor
    sim.clock.advance(30)
    assert (await first.read()).status == 200


async def test_a_sixth_call_at_once_is_busy_until_a_client_hangs_up(sim, account, new_reader):
    readers = [await new_reader() for _ in range(6)]
    polls = [await reader.start_poll() for reader in readers[:5]]
    assert limit_of(await readers[5].read()) == ("busy", "owner")
    assert account.peak_calls_at_once == 5
    for poll in polls:
        poll.cancel()
    await sim.until(lambda: sim.calls.running == 0)
    assert (await readers[5].read()).status == 200


@pytest.mark.parametrize(
    ("setting", "limit"),
    [
        ("token_writes_per_minute", ("writes_minute", "connection")),
        ("writes_per_minute", ("writes_minute", "owner")),
        ("token_writes_per_day", ("writes_day", "connection")),
        ("writes_per_day", ("writes_day", "owner")),
    ],
)
async def test_a_write_over_a_limit_waits_while_reads_go_on(sim, reader, setting, limit):
    sim.limits = Limits(**{setting: 1})
    await reader.create()
    refused = await reader.create("op")
    assert limit_of(refused) == limit
    assert (await reader.read()).status == 200
    sim.clock.advance(refused["details"]["retry_after"])
    assert (await reader.create("op")).status == 201
    assert len(reader.token.subscriptions) == 3


async def test_answer_bytes_run_out_until_midnight(sim, account, reader):
    sim.limits = Limits(answer_bytes_per_day=1_000)
    account.emit(3)
    await reader.read()
    assert limit_of(await reader.read()) == ("answer_bytes_day", "owner")
    sim.clock.advance(DAY / 4)
    assert (await reader.read()).status == 429
    sim.clock.advance(DAY / 4)
    assert (await reader.read()).status == 200
