"""How commands find a gateway and its token, and where the token never goes."""

import json
import os
import signal
import stat

import pytest
from aiohttp import web

from bridge.cli.registration import Registration, registered
from bridge.config.projects import Project
from dev.stage import fetch
from tests.harness import until
from tests.operating import TOKEN, cli


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Where the registrations of this test alone are."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.delenv("BRIDGE_ADMIN_TOKEN", raising=False)
    return tmp_path / f"threadpage-bridge-{os.getuid()}"


async def test_a_bare_command_finds_the_made_token_until_the_gateway_is_killed(rig, folder):
    async with rig.process("-c", rig.write_config(), "--listen", "127.0.0.1:0") as gateway:
        await until(lambda: "feed running" in gateway.log)
        (registration,) = folder.glob("*.json")
        assert [stat.S_IMODE(each.stat().st_mode) for each in (folder, registration)] == [
            0o700,
            0o600,
        ]
        ran = await cli("status", PYTHONPROFILEIMPORTTIME="1")
        assert (ran.code, "notes" in ran.out) == (0, True)
        assert not [each for each in ("pydantic", "aiohttp") if each in ran.err]
        assert json.loads(registration.read_text())["token"] not in gateway.log
        await gateway.end(signal.SIGKILL)
    assert "no gateway of yours runs" in (await cli("status")).err
    assert not list(folder.iterdir())


async def test_a_gateway_runs_on_without_a_safe_folder_and_writes_nothing_there(rig, folder):
    folder.mkdir()
    folder.chmod(0o777)
    path = rig.write_config(admin_token=TOKEN, listen=f"127.0.0.1:{rig.port}")
    async with rig.process("-c", path) as gateway:
        await until(lambda: "feed running" in gateway.log)
        assert "not a private folder" in gateway.log
        assert fetch(f"{gateway.url}/healthz") == b"ok\n"
        assert (await cli("status", "-c", path)).code == 0
        assert not list(folder.iterdir())


async def test_a_rotated_token_file_takes_effect(rig, folder):
    (secret := rig.folder / "token").write_text(TOKEN)
    path = rig.write_config(admin_token_file=str(secret))
    async with rig.process("-c", path) as gateway:
        await until(lambda: "feed running" in gateway.log)
        secret.write_text(TOKEN[::-1])
        await until(lambda: "configuration reloaded" in gateway.log)
        assert "refuses the admin token" in (await cli("status", BRIDGE_ADMIN_TOKEN=TOKEN)).err
        assert (await cli("status", "-c", path)).code == 0
        revoked = await cli("status", "-c", path, BRIDGE_ADMIN_TOKEN=TOKEN)
        assert (revoked.code, "Correct BRIDGE_ADMIN_TOKEN" in revoked.err) == (1, True)


async def test_a_command_goes_only_to_the_gateway_of_the_shells_token(folder, aiohttp_server):
    def of(token, url):
        return registered(
            Registration(url, Project.of_token(token).identity, "made", f"of {token}")
        )

    a, b = [f"http://127.0.0.1:{(await aiohttp_server(web.Application())).port}" for _ in "ab"]
    with of("tp_b", b):
        with of("tp_a", a):
            assert f"{a} answered 404" in (await cli("status", THREADPAGE_TOKEN="tp_a")).err
        alone = await cli("endpoints", "pause", "local", THREADPAGE_TOKEN="tp_a")
    assert "no gateway runs with this THREADPAGE_TOKEN" in alone.err
    assert f"--url {b}  of tp_b" in alone.err


async def test_a_short_token_is_refused(rig):
    ran = await cli("check", "--offline", "-c", rig.write_config(admin_token="hunter2"))
    said = ran.out + ran.err
    assert (ran.code, "at least 16" in said, "hunter2" in said) == (2, True, False)


async def test_a_found_token_goes_to_its_own_url_alone(folder, aiohttp_server):
    seen = []

    async def redirect(request):
        seen.append((request.url.port, request.headers["Authorization"]))
        raise web.HTTPFound(f"{other}/admin/v1/status")

    apps = web.Application(), web.Application()
    for app in apps:
        app.router.add_get("/admin/v1/status", redirect)
    servers = [await aiohttp_server(app) for app in apps]
    own, other = (f"http://127.0.0.1:{server.port}" for server in servers)
    with registered(Registration(own, None, "made")):
        assert "token is not known" in (await cli("status", "--url", other)).err
        assert "answered 302" in (await cli("status", http_proxy=other)).err
        with registered(Registration(other, None, "another")):
            several = await cli("status")
    assert (several.code, own in several.err, other in several.err) == (2, True, True)
    assert seen == [(servers[0].port, "Bearer made")]
