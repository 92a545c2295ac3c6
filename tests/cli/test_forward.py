"""`--forward-to`: from a token and a URL to signed webhooks."""

import asyncio
import json
import re
import socket
import stat

import pytest
from aiohttp import web
from click.testing import CliRunner
from standardwebhooks import Webhook
from structlog.testing import capture_logs

from bridge.cli import main
from bridge.cli.attempts import log_attempt
from bridge.config import Address, Config, Source
from bridge.config.forward import choose_names
from bridge.delivery import Attempt
from bridge.delivery.kind import Answer
from bridge.events import Message, fingerprint
from bridge.runtime import Gateway
from bridge.web import listening
from tests.cli.test_run import get, laptop
from tests.cli.test_tail import python
from tests.harness import free_port, until

ESCAPE = "\x1b]0;title\x07\x9b2J"


@pytest.fixture(autouse=True)
def token(rig, monkeypatch):
    monkeypatch.setenv("THREADPAGE_TOKEN", rig.token.secret)


@pytest.fixture
async def hooks(aiohttp_server):
    """A receiver, which refuses once for each text in `refusals`."""

    async def receive(request):
        server.requests.append((await request.read(), dict(request.headers)))
        if server.refusals:
            return web.Response(status=500, text=server.refusals.pop())
        return web.Response(status=204)

    app = web.Application()
    app.router.add_post("/hooks", receive)
    server = await aiohttp_server(app)
    server.requests, server.refusals = [], []
    server.flag = "--forward-to", f"127.0.0.1:{server.port}/hooks"
    return server


def urls(folder, *typed):
    config = Source(data_dir=folder, forward_to=typed).load()
    return {name: endpoint.url.get_secret_value() for name, endpoint in config.endpoints.items()}


@pytest.mark.parametrize(
    ("typed", "url", "name"),
    [
        ("3000", "http://localhost:3000", "local"),
        (":3000/hooks", "http://localhost:3000/hooks", "local"),
        ("localhost:3000/hooks", "http://localhost:3000/hooks", "local"),
        ("[::1]:3000", "http://[::1]:3000", "local"),
        ("127.0.0.1/a?b=https://a.example", "http://127.0.0.1/a?b=https://a.example", "local"),
        ("localhost.example/hooks", "https://localhost.example/hooks", "localhost.example"),
        ("http://app.example/hooks", "http://app.example/hooks", "app.example"),
        ("local/hooks", "https://local/hooks", "remote"),
    ],
)
def test_no_scheme_means_http_on_loopback_alone(tmp_path, typed, url, name):
    assert urls(tmp_path, typed) == {name: url}


@pytest.mark.parametrize(
    ("before", "now", "names"),
    [
        (["3000"], ["4000", "localhost:3000", "3000"], ["local-2", "local"]),
        (["3000", "4000"], ["4000", "3000"], ["local-2", "local"]),
        (["3000", "4000"], ["3000", "4001"], ["local", "local-2"]),
        (["3000", "4000"], ["5000"], ["local-3"]),
        (["3000"], ["app.example"], ["app.example"]),
        (["app.example/a"], ["app.example/b"], ["app.example-2"]),
        (["app.example"], ["3000"], ["local"]),
    ],
)
def test_a_name_stays_with_its_url_unless_one_local_url_replaces_another(before, now, names):
    stored = {name: [f"URL {fingerprint(url)}"] for url, name in choose_names(before, {}).items()}
    assert list(choose_names(now, stored).values()) == names


@pytest.mark.parametrize("typed", ["localhost:3000", "3001"])
def test_a_name_from_format_1_keeps_its_state(typed):
    stored = {"localhost-3000-0a1b2c3d": [f"URL {fingerprint('http://localhost:3000')}"]}
    assert list(choose_names([typed], stored).values()) == list(stored)


async def test_events_that_waited_for_a_wrong_port_arrive_at_the_right_one(rig, hooks):
    flags = laptop(rig)
    async with rig.process(*flags, "--forward-to", f"127.0.0.1:{free_port()}/hooks") as gateway:
        await until(lambda: rig.token.subscriptions and rig.subscription.waiting)
        sent = rig.account.emit(3)
        await rig.published(3)
        await until(lambda: '"event": "webhook ' in gateway.log)
        assert await gateway.end() == 0
    async with rig.process(*flags, *hooks.flag):
        await until(lambda: len(hooks.requests) >= 3)
    assert {json.loads(body)["id"] for body, _ in hooks.requests} == set(sent)


@pytest.mark.parametrize("url", ["", "ftp://localhost", "localhost:port", "[", "me:hush@localhost"])
def test_a_bad_url_is_refused_and_leaves_nothing_behind(rig, url):
    result = CliRunner().invoke(main, ["run", *laptop(rig), "--forward-to", url])
    assert result.exit_code == 2
    assert "--forward-to: " in result.output
    assert "hush" not in result.output
    assert not (rig.folder / "data").exists()


def test_it_does_not_go_with_a_file(rig):
    result = CliRunner().invoke(main, ["check", "-c", rig.write_config(), "--forward-to", "x"])
    assert result.exit_code == 2
    assert "add endpoints to the file" in result.output


async def test_a_damaged_secret_is_named_and_not_replaced(rig, hooks):
    path = rig.folder / "data" / "webhook-secret"
    path.parent.mkdir()
    path.write_text("hush")
    async with rig.process(*laptop(rig), *hooks.flag) as gateway:
        assert await gateway.process.wait() == 2
    assert f"{path}: " in gateway.log
    assert path.read_text() == "hush" not in gateway.log


@pytest.mark.parametrize("command", [["check"], ["tail", "--no-follow"]])
async def test_other_commands_take_the_flag_and_create_nothing(rig, hooks, command):
    async with python("-m", "bridge", *command, *laptop(rig), *hooks.flag) as process:
        _, errors = await process.communicate()
    assert process.returncode == 0, errors
    assert not (rig.folder / "data").exists()


async def test_one_private_secret_signs_across_restarts_and_stays_out_of_the_log(rig, hooks):
    path, secrets = rig.folder / "data" / "webhook-secret", set()
    for _ in range(2):
        async with rig.process(*laptop(rig), *hooks.flag) as gateway:
            await until(lambda: rig.token.subscriptions and rig.subscription.waiting)
            [sent] = rig.account.emit()
            await until(lambda: "webhook delivered" in gateway.log)
            assert await gateway.end() == 0
        secrets.add(secret := path.read_text().strip())
        assert Webhook(secret).verify(*hooks.requests[-1])["id"] == sent
        lines = [json.loads(line) for line in gateway.log.splitlines()]
        attempts = [line for line in lines if line["event"].startswith("webhook ")]
        assert [(line["id"], line["status"]) for line in attempts] == [(sent, 204)]
        assert str(path) in gateway.log
        assert secret not in gateway.log
    assert len(secrets) == 1
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


async def test_with_a_file_and_no_terminal_deliveries_are_not_logged(rig, hooks):
    endpoint = {"url": str(hooks.make_url("/hooks")), "secret": "whsec_" + "a" * 32}
    async with rig.process("-c", rig.write_config(endpoints={"app": endpoint})) as gateway:
        await until(lambda: rig.token.subscriptions and rig.subscription.waiting)
        [sent] = rig.account.emit()
        await until(lambda: hooks.requests)
        assert await gateway.end() == 0
    assert sent not in gateway.log


async def test_a_terminal_shows_the_secret_and_each_attempt_but_no_escape(rig, hooks, terminal):
    hooks.refusals.append(f"sorry{ESCAPE}")
    arguments = "run", *laptop(rig), *hooks.flag, "--listen", "127.0.0.1:0"
    async with python("-m", "bridge", *arguments, stderr=terminal.device):
        await until(lambda: rig.token.subscriptions and rig.subscription.waiting)
        [sent] = rig.account.emit()
        await until(lambda: "webhook delivered" in terminal.text())
    text = terminal.text()
    assert (rig.folder / "data" / "webhook-secret").read_text().strip() in text
    assert f"Forwarding to http://{hooks.flag[1]} as the endpoint local." in text
    assert re.search(f"webhook rejected .*{sent}.*status=500 .*sorry", text)
    assert not set(text) & set("\x1b\x07\x9b")


def test_no_text_of_an_event_or_an_answer_reaches_the_line_unescaped():
    message = Message(ESCAPE, ESCAPE, "/feeds/notes", None, None, 0.0)
    with capture_logs() as lines:
        log_attempt(Attempt("app", message, Answer("rejected", 500, ESCAPE), 0.1, 0.0))
    assert {lines[0][key] for key in ("id", "type", "answer")} == {r"\x1b]0;title\x07\x9b2J"}


async def test_it_still_starts_when_the_default_port_is_taken(rig, hooks):
    source = Source(api_url=rig.sim.api_url, data_dir=rig.folder, forward_to=hooks.flag[1:])
    config, stop = source.load(), asyncio.Event()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        default = Address(*taken.getsockname())
        config = Config.model_construct(
            config.model_fields_set, **vars(config) | {"listen": default}
        )
        gateway = Gateway(config)
        async with listening(gateway, config) as url, asyncio.TaskGroup() as tasks:
            tasks.create_task(gateway.run(stop, "test"))
            await until(lambda: rig.token.subscriptions and rig.subscription.waiting)
            rig.account.emit()
            await until(lambda: hooks.requests)
            assert url.port != default.port
            assert await get(url / "healthz") == (200, "ok\n")
            stop.set()


async def test_with_content_forwards_each_notes_text_beside_its_event(rig, hooks):
    notes = rig.account.library
    thread = notes.add_thread()
    async with rig.process(*laptop(rig), *hooks.flag, "--with-content"):
        await until(lambda: rig.token.subscriptions and rig.subscription.waiting)
        notes.add_note(thread, "Buy milk")

        def events():
            return {event["type"]: event for event in (json.loads(b) for b, _ in hooks.requests)}

        await until(lambda: {"note.created", "bridge.content.updated"} <= events().keys())
    assert events()["bridge.content.updated"]["data"]["note"]["markdown"] == "Buy milk"
