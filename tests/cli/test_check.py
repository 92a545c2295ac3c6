"""`check` against the simulator and both stores."""

import asyncio

import aiohttp
import pytest
import yaml
from click.testing import CliRunner
from confluent_kafka.admin import AdminClient
from pydantic import SecretStr

from bridge.cli import main
from bridge.cli.check_tokens import spare_limits
from bridge.config import Limits, load_file
from bridge.simulator import Delay, Garbage, Refuse, Reset, Simulator
from bridge.store import open_store
from tests.harness import until


@pytest.fixture
async def sim():
    async with Simulator() as simulator:
        yield simulator


@pytest.fixture
def token(sim):
    return sim.add_account().add_token()


@pytest.fixture
def check(sim, token, tmp_path, name):
    async def check(*options, account=None, **settings):
        acme = {"api_url": sim.api_url, "token": token.secret, **(account or {})}
        path = tmp_path / "bridge.yaml"
        settings = {"name": name, "data_dir": "data", "accounts": {"acme": acme}, **settings}
        path.write_text(yaml.safe_dump(settings))
        arguments = ["check", "-c", str(path), *options]
        result = await asyncio.to_thread(
            CliRunner().invoke, main, arguments, catch_exceptions=False
        )
        assert token.secret not in result.output
        return result

    return check


def reading(*subscriptions):
    return {"feeds": {f"f{n}": {"subscription_id": s.id} for n, s in enumerate(subscriptions)}}


async def test_a_good_setup_passes_with_one_read_a_token_and_no_change(check, sim, token, tmp_path):
    feeds = {"a": {}, "b": {}, "c": {"token": token.account.add_token().secret}}
    result = await check(account={"feeds": feeds})
    assert result.exit_code == 0
    assert "the token of feed a and 1 more: accepted" in result.stdout
    assert [(call.route, call.query) for call in sim.calls] == [("events", {})] * 2
    assert not (tmp_path / "data").exists()


async def test_a_slow_account_holds_up_no_other_and_keeps_its_place(check, sim, token):
    other = sim.add_account().add_token()
    sim.faults.inject(Delay(0.5), token=token.secret)
    accounts = {
        name: {"api_url": sim.api_url, "token": each.secret}
        for name, each in {"first": token, "second": other}.items()
    }
    result = await check(accounts=accounts)
    assert sim.calls.peak_at_once == 2
    assert result.stdout.index("feed first: accepted") < result.stdout.index("feed second: acc")


async def test_a_waiting_poll_is_not_taken_over(check, sim, token):
    subscription = token.subscribe()
    url = f"{sim.api_url}/subscriptions/{subscription.id}/events"
    headers = {"Authorization": f"Bearer {token.secret}", "User-Agent": "gateway"}
    async with aiohttp.ClientSession(headers=headers) as http, asyncio.TaskGroup() as group:
        cursor = (await (await http.get(url)).json())["cursor"]
        poll = group.create_task(http.get(url, params={"after": cursor, "wait": 25}), name="poll")
        await sim.until(lambda: subscription.waiting)
        assert (await check(account=reading(subscription))).exit_code == 0
        token.account.emit()
        assert len((await (await poll).json())["events"]) == 1


async def test_each_failing_feed_is_named_with_who_must_act(check, token):
    fine, paused, gone = (token.subscribe() for _ in range(3))
    paused.pause(by_owner=True)
    token.unsubscribe(gone)
    result = await check(account=reading(fine, paused, gone))
    assert result.exit_code == 1
    for expected in ("f0: accepted", "f1: paused_by_owner", "owner must act", "f2: not_found"):
        assert expected in result.stdout
    assert "2 checks failed" in result.stderr


async def test_a_wrong_token_fails(check):
    result = await check(account={"token": "tp_wrong"})
    assert result.exit_code == 1
    assert "invalid_token" in result.stdout
    assert "tp_wrong" not in result.output


async def test_the_owners_link_and_the_diagnostic_id_are_shown(check, token):
    token.block("connection_paused", manage_url="https://example.com/manage")
    result = await check()
    assert result.exit_code == 1
    assert "https://example.com/manage" in result.stdout
    assert "diagnostic_id: " in result.stdout


async def test_a_404_that_is_not_threadpages_proves_nothing(check, sim):
    sim.faults.inject(Garbage(status=404))
    result = await check()
    assert result.exit_code == 1
    assert "api_url" in result.stdout


@pytest.mark.parametrize("fault", [Refuse("rate_limited", retry_after=3600), Reset()])
async def test_it_stops_calling_when_more_calls_would_only_wait(check, sim, token, fault):
    sim.faults.inject(fault, times=10)
    first, second = token.subscribe(), token.subscribe()
    result = await check(account=reading(first, second))
    assert result.exit_code == 1
    assert "f1: not checked" in result.stdout
    assert {call.subscription_id for call in sim.calls} == {first.id}


@pytest.mark.parametrize(("calls", "paces"), [(18, (120, 300)), (19, (18, 300)), (46, (18, 45))])
def test_many_calls_are_slowed_to_what_a_busy_gateway_leaves(calls, paces):
    spare = spare_limits(Limits(), [SecretStr("tp_a")] * calls)
    assert (spare.token_calls_per_minute, spare.calls_per_minute) == paces


async def test_offline_needs_no_secret_and_calls_nobody(check, sim):
    result = await check("--offline", account={"token": "${NO_SUCH_TOKEN}"})
    assert (result.exit_code, len(sim.calls)) == (0, 0)


async def test_a_token_in_clear_is_a_warning(check):
    result = await check("--offline", account={"api_url": "http://simulator:8090"})
    assert result.exit_code == 0
    assert "warning the token of account acme crosses the network unencrypted" in result.stdout


async def test_a_bad_file_exits_2_before_any_call(check, sim):
    result = await check(lisen="127.0.0.1:1")
    assert (result.exit_code, len(sim.calls)) == (2, 0)
    assert "did you mean listen?" in result.stderr


async def test_an_unusable_folder_fails_and_tokens_are_still_checked(check, tmp_path):
    (tmp_path / "file").touch()
    result = await check(data_dir="file/data")
    assert result.exit_code == 1
    assert "is not a writable folder" in result.stdout
    assert "accepted" in result.stdout


async def test_a_foreign_file_in_the_stores_place_fails(check, tmp_path, name):
    (tmp_path / f"{name}.sqlite3").write_text("something else entirely")
    result = await check(data_dir=".")
    assert result.exit_code == 1
    assert "is not a threadpage-bridge store" in result.stdout


async def test_an_embedded_store_in_use_passes(check, tmp_path):
    await check("--offline")
    async with open_store(load_file(tmp_path / "bridge.yaml")):
        result = await check()
    assert result.exit_code == 0
    assert "is usable" in result.stdout


@pytest.mark.parametrize(("create_topics", "exit_code"), [(True, 0), (False, 1)])
async def test_missing_topics_are_reported_and_not_created(
    check, kafka, name, create_topics, exit_code
):
    result = await check(
        kafka={"bootstrap_servers": kafka.bootstrap, "create_topics": create_topics}
    )
    assert result.exit_code == exit_code
    assert f"{name}.events" in result.stdout
    admin = AdminClient({"bootstrap.servers": kafka.bootstrap})
    assert not [topic for topic in admin.list_topics(timeout=30).topics if topic.startswith(name)]


async def test_an_endpoints_unusable_tls_file_is_named(check, tmp_path):
    (tmp_path / "ca.crt").write_text("not a certificate")
    search = {"url": "https://127.0.0.1", "secret": "whsec_" + "A" * 32}
    result = await check(endpoints={"search": search | {"tls": {"ca_file": "ca.crt"}}})
    assert result.exit_code == 1
    assert "endpoint search: ca_file" in result.output


async def test_a_token_that_cannot_see_the_stored_subscription_fails(check, rig, tmp_path):
    async with rig.running():
        pass
    good = await check(account=rig.account_settings())
    assert "the token and stored subscription of feed notes: accepted" in good.stdout
    bad = await check(account=rig.account_settings(token=rig.sim.add_account().add_token()))
    assert bad.exit_code == 1
    assert "stored subscription of feed notes: not_found" in bad.stdout


def test_it_says_that_it_did_not_read_the_file_beside_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "bridge.yaml").write_text("not: valid")
    output = CliRunner().invoke(main, ["check", "--offline"]).stdout
    assert "no file was named" in output
    assert "warning bridge.yaml in this folder was not read; to use it, add -c" in output
    assert "skipped secrets, the store, routes and tokens" in output


async def test_a_type_that_never_arrives_is_a_warning_here_and_at_the_start(check, rig):
    readers = {"script": {"token": "r" * 16, "event_types": ["note.create"]}}
    warning = "reader script will never receive note.create: did you mean note.created?"
    assert f"warning {warning}" in (await check("--offline", readers=readers)).stdout
    async with rig.process("-c", rig.write_config(readers=readers)) as gateway:
        await until(lambda: warning in gateway.log)


async def test_it_shows_each_route_and_no_secret(check, sim, monkeypatch):
    monkeypatch.setenv("https_proxy", "http://me:hush@proxy.example:3128")
    monkeypatch.setenv("no_proxy", "inside.example")
    hook = {"secret": "whsec_" + "A" * 32}
    oauth = {"token_url": "https://inside.example/token", "client_id": "a", "client_secret": "b"}
    endpoints = {
        "outside": hook | {"url": "https://hooks.example/hush", "oauth": oauth},
        "own": hook | {"url": "https://other.example", "proxy": "http://own.example:8080"},
    }
    result = await check(endpoints=endpoints)
    for route in (
        f"account acme to {sim.api_url.partition('/api')[0]}: direct (loopback)",
        "endpoint outside to https://hooks.example: through the proxy proxy.example:3128",
        "endpoint outside (OAuth) to https://inside.example: direct (no_proxy)",
        "endpoint own to https://other.example: through the proxy own.example:8080",
    ):
        assert route.lower() in result.stdout.lower()
    assert (result.exit_code, "hush" in result.output) == (0, False)


async def test_a_customers_fault_is_a_warning_unless_that_account_is_checked(check, sim, tmp_path):
    (folder := tmp_path / "accounts").mkdir()
    fine, expired = sim.add_account().add_token(), sim.add_account().add_token()
    expired.block("token_expired")
    private = f"endpoints: {{hooks: {{url: 'https://10.0.0.1', secret: whsec_{'A' * 32}}}}}"
    (folder / "fine.yaml").write_text(f"token: {fine.secret}")
    (folder / "expired.yaml").write_text(f"token: {expired.secret}\n{private}")
    (folder / "broken.yaml").write_text("token_file: broken.token")
    reader = "readers: {a: {token: a-token-of-enough-length, event_types: [note.create]}}"
    (folder / "typo.yaml").write_text(f"token: {sim.add_account().add_token().secret}\n{reader}")
    settings = {"accounts_dir": "accounts", "api_url": sim.api_url}
    result = await check(**settings)
    assert result.exit_code == 0
    for line in (
        "warning account expired: the token of feed expired: token_expired",
        "warning account expired: the url of endpoint expired:hooks will not be called",
        f"warning account broken: {folder}/broken.yaml:1: token_file: names a file that cannot",
        "the tokens of 2 of 3 customers: accepted",
    ):
        assert line in result.stdout
    for account, exit_code in {
        "fine": 0,
        "expired": 1,
        "typo": 1,
        "broken": 2,
        "nobody": 2,
    }.items():
        assert (await check("--account", account, **settings)).exit_code == exit_code
    assert "direct (customers' URLs" in (await check("--account", "expired", **settings)).stdout
    sim.faults.inject(Reset(), times=100)
    result = await check(**settings)
    assert (result.exit_code, result.stdout.count("of the customers' feeds")) == (1, 1)
    assert "error   3 of the customers' feeds: " in result.stdout
    assert "warning the tokens of 0 of 3 customers" in result.stdout
    assert (await check("--offline", **settings | {"accounts_dir": "missing"})).exit_code == 1


@pytest.mark.parametrize(
    ("types", "text", "line"),
    [
        ("bridge.content.updated", "{data.note.markdown}", "ok      the body of endpoint chat"),
        ("bridge.content.*", "{data.note.markdown}", "warning the body of endpoint chat fails"),
        ("bridge.content.*", "{data.note.markdwon}", "error   the body of endpoint chat fails"),
    ],
)
async def test_a_template_is_rendered_on_a_sample_of_each_type(check, types, text, line):
    chat = {"url": "https://chat.example", "signed": False, "event_types": [types]}
    result = await check(
        "--offline",
        account={"feeds": {"notes": {"mirror_notes": True}}},
        endpoints={"chat": chat | {"body": {"text": text, "count": 3}}},
    )
    assert line in result.stdout
    assert result.exit_code == line.startswith("error")
