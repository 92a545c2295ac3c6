"""Forgetting a mirror removes its text."""

import pytest

from bridge.runtime.operations import Operations
from tests.harness import until
from tests.outlets.test_mirror import MIRROR, current, mirrors
from tests.outlets.test_mirror_contents import contents, store_as_format_1
from tests.outlets.test_mirror_refresh import MIRROR_TASK


async def forget(gateway, task=MIRROR_TASK):
    assert (await Operations(gateway.gateway, 30).forget(task)).outcome.ok


@pytest.mark.parametrize("still_mirroring", [False, True])
async def test_forgetting_a_mirror_removes_its_text(each_rig, still_mirroring):
    rig, library = each_rig, each_rig.account.library
    library.fill(40)
    async with rig.running(MIRROR):
        await mirrors(rig, current(library))
    for note in library.notes.values():
        note.markdown = "Newer"
    async with rig.running(MIRROR if still_mirroring else None) as gateway:
        await forget(gateway)
        await mirrors(rig, wanted := current(library) if still_mirroring else {})
        assert len(await rig.latest("content")) == len(wanted)
        for file in rig.folder.glob("data/**/*.*"):
            assert b"Simulated text" not in file.read_bytes(), file


async def test_forgetting_one_of_two_mirrors_leaves_the_note_that_they_share(rig):
    library, other = rig.account.library, rig.account.add_token()
    library.fill(2)
    shared, private = library.notes.values()
    private.hidden_from = {other.secret}
    theirs = {"globex": rig.account_settings({"other": {"mirror_notes": True}}, other)}
    async with rig.running(accounts=theirs | {"acme": rig.account_settings(MIRROR)}):
        await until(lambda: _holds(rig, 3))
    async with rig.running(accounts=theirs | {"acme": rig.account_settings()}) as gateway:
        await forget(gateway)
        await mirrors(rig, {shared.id: shared.markdown})
        assert list(await rig.latest("content")) == [f"globex/{shared.id}"]


async def _holds(rig, count):
    return len(await rig.latest("content")) == count


async def test_forgetting_a_mirror_of_format_1_removes_its_text(rig):
    await store_as_format_1(rig, [("a", "Private")])
    async with rig.running() as gateway:
        await forget(gateway)
        await mirrors(rig, {})


async def test_a_renamed_account_keeps_its_notes_when_its_former_mirror_is_forgotten(rig):
    library = rig.account.library
    library.fill(3)
    async with rig.running(MIRROR):
        await mirrors(rig, current(library))
    library.delete(next(iter(library.notes.values())))
    async with rig.running(accounts={"globex": rig.account_settings(MIRROR)}) as gateway:
        await until(lambda: _holds(rig, 3 + 2))
        await forget(gateway)
        await contents(rig, current(library), "globex")
        await mirrors(rig, current(library))
