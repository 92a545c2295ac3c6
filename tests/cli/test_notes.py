import json
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from bridge.simulator import Delay, Hang
from tests.cli.test_tail import python
from tests.harness import until
from tests.outlets.test_mirror import MIRROR, current, mirrors

MANUAL = Path(__file__).parents[2] / "docs" / "notes.md"


async def test_tail_prints_notes_and_tombstones(each_rig):
    rig, library = each_rig, each_rig.account.library
    library.fill(3)
    async with rig.running(MIRROR):
        await mirrors(rig, current(library))
        library.trash(trashed := next(iter(library.notes.values())))
        await mirrors(rig, current(library))
    async with python(
        "-m", "bridge", "tail", "--notes", "--no-follow", "-c", rig.write_config(MIRROR)
    ) as tail:
        output, _ = await tail.communicate()
    notes = {line["id"]: line["note"] for line in map(json.loads, output.splitlines())}
    assert notes.pop(trashed.id) is None
    assert {id_: note["markdown"] for id_, note in notes.items()} == current(library)


async def test_the_manuals_search_index_follows_edits_across_its_own_restart(kafka_rig):
    rig, library = kafka_rig, kafka_rig.account.library
    [script] = re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    index = ("-c", script, rig.bootstrap, f"{rig.name}.notes", rig.folder / "notes.db")

    def found(word):
        with (
            suppress(sqlite3.OperationalError),
            closing(sqlite3.connect(rig.folder / "notes.db")) as db,
        ):
            return {
                id_ for (id_,) in db.execute("SELECT id FROM notes WHERE notes MATCH ?", [word])
            }

    library.fill(3)
    edited, trashed, kept = library.notes.values()
    async with rig.running(MIRROR):
        await mirrors(rig, current(library))
        async with python(*index):
            await until(lambda: found("simulated") == library.notes.keys())
        library.edit(edited, "Walrus")
        library.trash(trashed)
        async with python(*index):
            await until(lambda: (found("simulated"), found("walrus")) == ({kept.id}, {edited.id}))


async def test_a_snapshot_is_taken_on_command_and_status_shows_its_progress(rig):
    rig.account.library.fill(30, per_thread=10)
    rig.sim.faults.inject(Delay(0), "notes")
    rig.sim.faults.inject(Hang(), "notes", probability=1)
    settings = {"admin_token": "a" * 16, "listen": f"127.0.0.1:{rig.port}"}
    path = rig.write_config(**settings)

    async def command(*words):
        async with python("-m", "bridge", *words, "-c", path) as process:
            return (await process.communicate())[0].decode()

    async def progress():
        return re.search(
            r"Snapshot: 10 notes so far, 2 threads to go, about .+ left", await command("status")
        )

    async with rig.running(**settings):
        assert "takes a snapshot" in await command("feeds", "snapshot", "notes")
        await until(progress)
