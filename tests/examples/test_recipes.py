"""The recipes in examples/, run as their README says. Only their addresses are changed."""

import asyncio
import os
import re
import shlex
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
from aiohttp import web

from dev import toolchain
from tests.cli.test_tail import python
from tests.harness import free_port, until
from tests.outlets.test_mirror import current
from tests.receiver import SECRET

EXAMPLES = Path(__file__).parents[2] / "examples"


def copy_config(rig, recipe, more=""):
    path = rig.folder / "bridge.yaml"
    path.write_text(f"{(EXAMPLES / recipe / 'bridge.yaml').read_text()}{more}")
    with path.open("a") as file:
        file.write(f"api_url: {rig.sim.api_url}\n")
    return path


def gateway_of(rig, recipe, env, port=3000):
    path = copy_config(rig, recipe, f"data_dir: {rig.folder / 'data'}\n")
    path.write_text(path.read_text().replace(":3000/", f":{port}/"))
    return rig.process("-c", path, env=env | {"THREADPAGE_TOKEN": rig.token.secret})


@asynccontextmanager
async def program(*command, **options):
    process = await asyncio.create_subprocess_exec(*command, **options)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def test_the_search_index_follows_the_notes(rig):
    library, port, env = rig.account.library, free_port(), {"WEBHOOK_SECRET": SECRET}
    library.fill(2)
    edited, trashed = library.notes.values()

    async def finds(word, *notes):
        url = f"http://127.0.0.1:{port}/search"

        async def found():
            with suppress(aiohttp.ClientError):
                async with aiohttp.request("GET", url, params={"q": word}) as answer:
                    return {row["id"] for row in await answer.json()} == {n.id for n in notes}

        await until(found, 80)

    receiver = EXAMPLES / "search-index/receiver.py", str(port), rig.folder / "search.db"
    async with python(*receiver, env=os.environ | env), gateway_of(rig, "search-index", env, port):
        await finds("simulated", edited, trashed)
        library.edit(edited, 'A "walrus"')
        library.trash(trashed)
        await finds('"walrus', edited)
        await finds("simulated")


async def test_the_markdown_folder_follows_the_notes_across_its_own_restart(rig):
    library, folder, env = rig.account.library, rig.folder / "notes", {"READER_TOKEN": "r" * 16}
    library.fill(2)
    edited, trashed = library.notes.values()

    def is_equal():
        with suppress(FileNotFoundError):
            files = {path.stem: path.read_text("utf-8") for path in folder.glob("me/*.md")}
            return files == current(library)

    async with gateway_of(rig, "markdown-folder", env) as gateway:
        await until(lambda: len(rig.sim.calls.to("note")) == 2, 80)
        sync = EXAMPLES / "markdown-folder/sync.py", gateway.url, folder
        async with python(*sync, env=os.environ | env):
            await until(is_equal)
        library.edit(edited, "Crème brûlée")
        library.trash(trashed)
        async with python(*sync, env=os.environ | env):
            await until(is_equal)


async def test_the_chat_gets_a_message_for_each_new_note_in_its_thread(rig, aiohttp_server):
    library, messages, app = rig.account.library, [], web.Application()

    async def post(request):
        messages.append(await request.json())
        return web.Response(text="ok")

    app.router.add_post("/", post)
    env = {"CHAT_URL": str((await aiohttp_server(app)).make_url("/"))}
    old = library.add_note(inbox := library.thread("inbox"), "Old")
    async with gateway_of(rig, "chat", env):
        await until(lambda: rig.sim.calls.to("note"), 80)
        library.edit(old, "Edited")
        library.add_note(library.add_thread(), "Elsewhere")
        library.edit(library.add_note(inbox, "Draft"), 'Say "{type}"')
        await until(lambda: messages)
        library.add_note(inbox, "Last")
        await until(lambda: len(messages) > 1)
    assert messages == [{"text": 'New note: Say "{type}"'}, {"text": "New note: Last"}]


async def test_the_java_consumer_acts_once_through_a_kill(kafka_rig):
    rig, handled = kafka_rig, kafka_rig.folder / "handled.txt"
    java, jars = await asyncio.to_thread(
        lambda: (toolchain.javac().with_name("java"), toolchain.jars("kafka"))
    )
    libs = os.pathsep.join(map(str, [*jars.glob("kafka-clients-*"), *jars.glob("slf4j-api-*")]))
    source, topic = EXAMPLES / "java-consumer/ActOnce.java", f"{rig.name}.events"
    command = java, "-XX:TieredStopAtLevel=1", "-cp", libs, source, rig.bootstrap, topic, handled

    def ids():
        lines = handled.read_text().split("\n")[:-1] if handled.exists() else []
        return [line.split("\t")[2] for line in lines]

    sent = []
    async with rig.running():
        for _ in range(2):
            sent += rig.account.emit(50)
            async with program(*command):
                await until(lambda last=sent[-1]: last in ids(), 120)
            assert ids() == sent
            handled.write_bytes(handled.read_bytes()[:-20])  # as if killed inside a write


async def test_the_systemd_unit_is_valid_and_its_command_runs_and_stops(rig):
    state, etc = rig.folder / "state", rig.folder
    config = copy_config(rig, "systemd", f"listen: 127.0.0.1:{rig.port}\n")
    unit = (EXAMPLES / "systemd/threadpage-bridge.service").read_text()
    unit = unit.replace("/opt/threadpage-bridge/bin", str(Path(sys.executable).parent))
    unit = unit.replace("/etc/threadpage-bridge", str(config.parent))
    (path := etc / "threadpage-bridge.service").write_text(unit)
    analyze = await asyncio.to_thread(toolchain.systemd_analyze)
    output = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.STDOUT}
    async with program(analyze, "verify", "--recursive-errors=no", path, **output) as verify:
        assert ((await verify.communicate())[0], verify.returncode) == (b"", 0)

    secrets = {"token": rig.token.secret, "admin-token": "a" * 32}
    for name in re.findall(r"LoadCredential=(.+):", unit):
        (etc / name).write_text(f"{secrets[name]}\n")
    env = os.environ | {"STATE_DIRECTORY": str(state), "CREDENTIALS_DIRECTORY": str(etc)}
    async with program(*shlex.split(re.search(r"ExecStart=(.+)", unit)[1]), env=env) as service:
        await until(lambda: rig.token.subscriptions and rig.subscription.waiting, 80)
        service.terminate()
        assert await service.wait() == 0
    assert any(state.iterdir())
