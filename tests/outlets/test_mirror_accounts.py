"""Mirrors of several accounts, and of customers."""

import yaml

from bridge.outlets.mirror import adoption
from tests.harness import until
from tests.outlets.test_mirror import MIRROR, mirrors
from tests.outlets.test_mirror_contents import commit_as_format_1


async def test_a_customers_mirror_keeps_to_its_own_token_and_to_content_events(rig):
    library, customer = rig.account.library, rig.account.add_token()
    library.fill(3)
    shared, only_ours, only_theirs = library.notes.values()
    only_ours.hidden_from, only_theirs.hidden_from = {customer.secret}, {rig.token.secret}
    (folder := rig.folder / "accounts").mkdir()
    file = {"token": customer.secret, "feeds": {"own": {"mirror_notes": True}}}
    (folder / "ann.yaml").write_text(yaml.safe_dump(file))
    path = rig.write_config(MIRROR, accounts_dir="accounts", api_url=rig.sim.api_url)

    async def holds(*keys):
        async def equal():
            return (await rig.latest("content")).keys() == {f"{a}/{note.id}" for a, note in keys}

        await until(equal, 80)

    def reads_of(token):
        return sum(call.token == token.secret for call in rig.sim.calls.to("note"))

    async with rig.process("-c", path):
        await holds(("acme", shared), ("acme", only_ours), ("ann", shared), ("ann", only_theirs))
        await mirrors(rig, {note.id: note.markdown for note in (shared, only_ours)})
        rig.token.subscriptions[0].event_types = {"none"}
        shared.hidden_from = {customer.secret}
        library.edit(shared, "No longer the customer's")
        await holds(("acme", shared), ("acme", only_ours), ("ann", only_theirs))
    assert (reads_of(rig.token), reads_of(customer)) == (2, 3)
    assert (await rig.latest("notes")).keys() == {shared.id, only_ours.id}


async def test_many_mirrors_of_format_1_share_the_reading_of_the_notes_topic(rig, monkeypatch):
    passes, current_notes = [], adoption.current_notes
    monkeypatch.setattr(
        adoption, "current_notes", lambda *given: passes.append(1) or current_notes(*given)
    )
    names = [f"a{number}" for number in range(30)]
    accounts = {
        name: rig.account_settings({name: MIRROR["notes"]}, rig.sim.add_account().add_token())
        for name in names
    }

    async def count(topic, wanted):
        async def is_reached():
            return len(await rig.records(topic)) == wanted

        await until(is_reached)

    async with rig.running(accounts=accounts):
        await count("events", 60)
    await commit_as_format_1(rig, {(name, name): [(f"note-{name}", "Text")] for name in names})
    async with rig.running(accounts=accounts):
        await count("content", 30)
    assert len(passes) <= 5
