"""The manual's links lead somewhere, and its first guide works as written."""

import re
import subprocess

from tests.harness import until
from tests.terminals import ROOT, following


def tracked(*patterns):
    names = subprocess.check_output(["git", "ls-files", *patterns], cwd=ROOT, text=True)
    return [ROOT / name for name in names.splitlines()]


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def is_broken(folder, link, page=None):
    path, _, anchor = link.partition("#")
    target = folder / path if path else page
    return not target.exists() or bool(anchor and anchor not in anchors_of(target))


def test_every_link_between_pages_works():
    links = [
        (page, link)
        for page in tracked("*.md")
        for link in re.findall(r"\]\(([^)\s]+)\)", prose_of(page))
        if "://" not in link
    ]
    assert len(links) > 100
    assert [(p.name, link) for p, link in links if is_broken(p.parent, link, p)] == []


def test_every_page_that_a_message_or_an_alert_names_exists():
    links = [
        (file, link)
        for file in tracked("*.py", "*.yaml", "*.json", "*.js", "*.txt", "*.tpl", "CHANGELOG.md")
        for link in re.findall(r"\bdocs/[\w-]+\.md(?:#[\w-]+)?", file.read_text())
    ]
    assert any("runbook.md#" in link for _, link in links)
    assert [(file.name, link) for file, link in links if is_broken(ROOT, link)] == []


def test_the_table_of_contents_lists_every_page():
    listed = set(re.findall(r"\]\(([\w-]+\.md)", (ROOT / "docs/README.md").read_text()))
    assert {page.name for page in tracked("docs/*.md")} - listed == {"README.md"}


async def test_the_laptop_guide_works_as_written(tmp_path):
    async with following("docs/laptop.md", tmp_path, (8090, 3000)) as terminals:
        await terminals.start(1, "tp_simulated")
        await terminals.start(2, "Waiting for events")
        await terminals.start(3, "feed running")
        for block, line in (4, "note.created handled"), (5, "note.updated handled"):
            await terminals.succeeds(block)
            await until(lambda line=line: line in terminals.shown(2))
        await terminals.succeeds(6)
        await until(lambda: terminals.shown(2).count("note.trashed failed") == 3)

        async def needs_a_person():
            return await terminals.run(7) == 1

        await until(needs_a_person)
        assert "note.trashed" in terminals.shown(7)
        assert "has failed 3 times" in " ".join(terminals.shown(7).split())
        await terminals.succeeds(8)
        await until(lambda: "note.trashed handled" in terminals.shown(2))
        assert len(terminals.blocks) == 8
