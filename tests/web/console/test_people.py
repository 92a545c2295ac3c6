"""The console for everyone: by keyboard, on a phone, in the dark, and as a viewer."""

import json
import re

from playwright.async_api import expect

from dev.toolchain import axe
from tests.harness import until
from tests.operating import Operator
from tests.web.console.support import (
    MARKUP,
    REJECTED_TYPE,
    TOKEN,
    kafka_in_the_long_run,
    reject_creations,
    running,
    shared_loop,
    until_dead,
)

pytestmark = shared_loop

VIEWER = "a-token-for-a-viewer-0123456789"
LOOKS = {"light": {"width": 1200, "height": 900}, "dark": {"width": 375, "height": 760}}
VIOLATIONS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
  .map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`)"""


async def test_every_view_passes_axe_fits_a_phone_and_keeps_markup_as_text(rig, receivers, console):
    """It leaves a screenshot of each view in the test's folder."""
    page, search, crm, violations = console.page, receivers(), receivers(), {}
    expired = rig.account.add_token()

    async def inspect(name):
        await expect(page.get_by_text("Loading…")).to_have_count(0)
        for theme, size in LOOKS.items():
            await page.emulate_media(color_scheme=theme)
            await page.set_viewport_size(size)
            await page.screenshot(path=rig.folder / f"{name}-{theme}.png", full_page=True)
            violations[name, theme] = await page.evaluate(VIOLATIONS)
            assert await page.evaluate("document.documentElement.scrollWidth") == size["width"], (
                name
            )
        assert await page.locator("b, img[onerror]").count() == 0

    async def visit(name, address, text):
        await console.go(address)
        await expect(page.get_by_role("main")).to_contain_text(text)
        await inspect(name)

    feeds = {"notes": {}, "trash": {"token": expired.secret, "event_types": ["note.trashed"]}}
    async with running(rig, {"search": search, "crm": crm}, feeds) as gateway:
        await page.goto(str(gateway.url))
        await page.evaluate(axe().read_text())
        await inspect("sign-in")
        await search.has(rig.account.emit(20))
        await console.open(gateway)
        await visit("calm", "/", "Nothing needs a person")

        reject_creations(search, MARKUP)
        data = {"title": MARKUP, "n": [12345678901234567890, {}]}
        body = json.dumps({"id": "evt_7f3a", "type": REJECTED_TYPE, "data": data})
        rig.account.emit_raw(body.encode(), type=REJECTED_TYPE)
        rig.account.emit(2, REJECTED_TYPE)
        await until_dead(rig, gateway, search, "search", 3)
        await Operator(gateway, TOKEN).post("/endpoints/crm/pause")
        expired.block("token_expired")
        rig.account.emit(1, "note.trashed")

        await visit("trouble", "/", "trash: token expired")
        await visit("feed", "/feeds/trash", "owner must act")
        await visit("endpoint", "/endpoints/search", re.compile("[1-9][0-9]* failed"))
        await console.button("Send a test search").click()
        await console.button("Send 1 test event").click()
        await expect(console.dialog).to_contain_text(re.compile("200.*POST.*bridge.test", re.S))
        await inspect("dialog")
        await visit("events", "/events?endpoint=search&failed=true", "evt_7f3a")
        await visit("event", "/events/evt_7f3a", MARKUP)
        await expect(console.region("Body")).to_contain_text("12345678901234567890")
        await visit("dead-letters", "/dead-letters", MARKUP)
        await console.link("evt_7f3a").click()
        await expect(console.rows("Attempts").first).to_contain_text(MARKUP)
        await inspect("dead-letter")
        await console.button("Discard").click()
        await expect(console.button("Cancel")).to_be_focused()
        await inspect("confirmation")
        await visit("search", "/search?q=crm", "paused by operator")
        await visit("problems", "/problems", "running, dead letters")
        await visit("audit", "/audit", "pause")
    await expect(page.get_by_role("alert")).to_contain_text("Not up to date")
    await inspect("stale")
    assert {view: found for view, found in violations.items() if found} == {}


async def test_the_keyboard_does_it_all_and_keeps_its_place(rig, receiver, console):
    keyboard = console.page.keyboard

    async def tab_to(target):
        await expect(target).to_be_visible()
        for _ in range(20):
            await keyboard.press("Tab")
            if await target.evaluate("element => element === document.activeElement"):
                return
        raise AssertionError(f"Tab does not reach {target}")

    async with running(rig, {"search": receiver}) as gateway:
        (event,) = rig.account.emit()
        await receiver.has([event])
        await console.open(gateway)
        await expect(console.title).to_be_focused()
        await tab_to(console.button("Pause notes"))
        for now_offers in "Resume notes", "Pause notes":
            await keyboard.press("Enter")
            await expect(console.button(now_offers)).to_be_enabled()
            await expect(console.button(now_offers)).to_be_focused()

        await keyboard.type("/search\n")
        await expect(console.title).to_have_text("search")
        await tab_to(console.link("search"))
        await keyboard.press("Enter")
        await expect(console.title).to_be_focused()
        await tab_to(console.button("Send events again search"))
        await keyboard.press("Enter")
        await tab_to(console.button("Send 1 event again"))
        await keyboard.press("Enter")
        await until(lambda: receiver.tries(event) == 2)
        await expect(console.button("Send events again search")).to_be_focused()


@kafka_in_the_long_run
async def test_a_viewer_narrows_to_one_customer_sees_who_did_what_and_changes_nothing(
    each_rig, console
):
    rig, page, folder = each_rig, console.page, each_rig.folder / "customers"
    folder.mkdir()
    accounts = {name: rig.sim.add_account(name) for name in ("ann", "bob")}
    tokens = {name: account.add_token() for name, account in accounts.items()}
    for name, token in tokens.items():
        (folder / f"{name}.yaml").write_text(f"token: {token.secret}")
    (folder / "eve.yaml").write_text("tokn: mistyped")
    file = rig.write_config(
        admin_token=TOKEN,
        api_url=rig.sim.api_url,
        accounts_dir=str(folder),
        operators={"support": {"token": VIEWER, "role": "viewer"}},
    )
    async with rig.process("-c", file) as gateway:
        await until(lambda: gateway.log.count("feed running") == 3)
        events = {name: account.emit()[0] for name, account in accounts.items()}
        await rig.published(2)
        for name in accounts:
            await Operator(gateway, TOKEN).post(f"/feeds/{name}/pause")
        await console.open(gateway, token=VIEWER)
        await expect(page.get_by_role("article")).to_have_text([re.compile("eve.*customer must")])
        await expect(page.get_by_role("banner")).to_contain_text("support (viewer)")

        await (
            console.rows("Feeds").get_by_title("Show only this account").get_by_text("ann").click()
        )
        await expect(page.get_by_text("Nothing needs a person")).to_be_visible()
        await expect(console.rows("Feeds")).to_have_text([re.compile("^ann")])
        await expect(console.rows("Events")).to_have_text([re.compile(events["ann"])])
        await expect(page.get_by_role("button")).to_have_text(["Sign out", "Hold still"])
        await console.link(events["ann"]).click()
        await expect(console.region("Body")).to_contain_text("A viewer is not shown bodies")

        await console.link("Audit").click()
        await expect(console.rows("Commands")).to_have_text([re.compile("admin.*pause.*ann.*done")])
        await console.link("Show all accounts").click()
        await expect(console.rows("Commands")).to_contain_text(["bob", "ann"])
