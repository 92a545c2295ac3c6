"""What the console shows is true, or is plainly marked as out of date."""

import asyncio
import re
import signal
from contextlib import AsyncExitStack

import pytest
from playwright.async_api import expect

from bridge.backoff import Backoff
from bridge.delivery.reading import Reading
from tests.harness import until
from tests.operating import Operator
from tests.web.console.support import TOKEN, kafka_in_the_long_run, running, shared_loop

pytestmark = shared_loop

COLOUR = "element => getComputedStyle(element).color"
RECORD_BACKLOGS = """() => {
  window.backlogs = new Set();
  new MutationObserver(() => {
    backlogs.add(document.querySelector("td[data-title=Backlog]").textContent);
  }).observe(document.body, { subtree: true, childList: true, characterData: true });
}"""


@kafka_in_the_long_run
async def test_feeds_that_are_not_running_come_first(each_rig, console):
    rig, expired = each_rig, each_rig.account.add_token()
    feeds = {f"feed-{number:02}": {} for number in range(61)}
    feeds["feed-40"] = feeds["feed-50"] = {"token": expired.secret}
    async with running(rig, {}, feeds) as gateway:
        expired.block("token_expired")
        rig.account.emit()
        await Operator(gateway, TOKEN).post("/feeds/feed-30/pause")
        await console.open(gateway)
        first = ["feed-40.*expired", "feed-50.*expired", "feed-30.*paused", "feed-00.*running"]
        for place, text in enumerate(first):
            await expect(console.rows("Feeds").nth(place)).to_contain_text(re.compile(text))
        await expect(console.region("Feeds")).to_contain_text("3 of 61 not running")

        problems = console.region("What needs a person").get_by_role("article")
        await expect(problems).to_contain_text(["feed-40: token expired", "feed-50: token expired"])
        await expect(problems.first).to_contain_text("owner must act")
        await expect(problems.first).to_be_in_viewport()
        outside = problems.first.locator("a[target]")
        await expect(outside).to_have_attribute("href", re.compile("^https:"))
        expired.block("token_expired", manage_url="http://127.0.0.1/renew")
        await expect(problems.first).to_contain_text("http://127.0.0.1/renew")
        await expect(outside).to_have_count(0)


@kafka_in_the_long_run
async def test_a_frozen_or_stopped_gateway_is_plainly_stale_within_five_seconds(each_rig, console):
    rig, page = each_rig, console.page
    warning = page.get_by_role("alert").filter(has_text="Not up to date")
    calm, badge = (
        page.get_by_text("Nothing needs a person"),
        console.rows("Feeds").get_by_text("running"),
    )
    async with rig.process("-c", rig.write_config(admin_token=TOKEN)) as gateway:
        await until(lambda: "feed running" in gateway.log)
        rig.account.emit(10)
        await page.set_viewport_size({"width": 1200, "height": 300})
        await page.clock.install()
        await console.open(gateway)
        await expect(console.rows("Events")).to_have_count(8)
        await expect(calm).to_be_attached()
        green = await badge.evaluate(COLOUR)
        await console.rows("Events").last.scroll_into_view_if_needed()

        # The page's clock stands still, so that only the five seconds below can bring the warning.
        gateway.process.send_signal(signal.SIGSTOP)
        await page.wait_for_event("request", lambda request: request.url.endswith("status?limit=1"))
        await page.clock.pause_at(await page.evaluate("Date.now() / 1000 + 0.5"))
        await page.clock.run_for(3_000)  # the last answer came 1.5 s before that request
        await expect(warning).to_be_in_viewport(ratio=1)
        await expect(calm).to_have_count(0)
        await expect(console.button("Pause notes")).to_be_disabled()
        assert await badge.evaluate(COLOUR) != green

        gateway.process.send_signal(signal.SIGCONT)
        await page.clock.resume()
        await expect(calm).to_be_attached()
        assert await gateway.end() == 0
        await expect(warning).to_be_in_viewport(ratio=1)
        assert "Traceback" not in gateway.log


@kafka_in_the_long_run
async def test_a_backlog_is_not_shown_until_it_has_been_counted(each_rig, receiver, console):
    rig, listen = each_rig, f"127.0.0.1:{each_rig.port}"
    cell = console.page.locator("td[data-title=Backlog]")

    def put_off(reading):
        asyncio.get_running_loop().call_later(0.05, lambda: reading._keep_counting())

    async with running(rig, {"search": receiver}, listen=listen) as gateway:
        await Operator(gateway, TOKEN).post("/endpoints/search/pause")
        rig.account.emit(2_000)
        await console.open(gateway, "/endpoints")
        await expect(cell).to_have_text("2,000")
        await console.page.evaluate(RECORD_BACKLOGS)
    await expect(console.page.get_by_role("alert")).to_contain_text("Not up to date")
    async with AsyncExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:  # counting takes as long as this test wants
            patch.setattr(Reading, "_keep_counting", put_off)
            await stack.enter_async_context(
                running(rig, {"search": receiver}, listen=listen, wait=False)
            )
            await expect(console.page.get_by_role("alert")).to_be_empty()
            await expect(console.rows("Endpoints")).to_contain_text(
                ["paused by operator\N{EN DASH}"]
            )
        await expect(cell).to_have_text("2,000")
    assert set(await console.page.evaluate("[...backlogs]")) <= {"2,000", "\N{EN DASH}"}


@kafka_in_the_long_run
async def test_a_refused_token_or_signing_out_leaves_only_the_form(each_rig, receiver, console):
    rig, page, new = each_rig, console.page, "another-token-0123456789-abcdefgh"
    async with running(rig, {"search": receiver}) as gateway:
        (event,) = rig.account.emit()
        await receiver.has([event])
        response = await page.goto(f"{gateway.url}/#/events/{event}")
        assert "default-src 'none'" in response.headers["content-security-policy"]
        await expect(page.get_by_text("each time it restarts")).to_be_visible()
        await expect(page.get_by_label("Token")).to_be_focused()
        await page.keyboard.type("wrong\n")
        await expect(page.get_by_text("refused this token")).to_be_visible()
        await page.get_by_label("Token").fill(f" {TOKEN} ")
        await page.keyboard.press("Enter")
        await console.button("Show request to search").click()
        await expect(console.dialog).to_contain_text(event)

        settings = rig.settings(admin_token=new, endpoints={"search": receiver.endpoint()})
        gateway.gateway.configure(type(gateway.gateway.config).model_validate(settings))
        await expect(page.get_by_text("refused this token")).to_be_visible()
        await page.set_viewport_size({"width": 1000, "height": 800})
        await console.go("/")
        await expect(console.title).to_have_text("Sign in")
        await expect(console.dialog).to_have_count(0)
        assert event not in await page.content()

        await console.open(gateway, token=new)
        await page.reload()
        await expect(console.rows("Events")).to_contain_text([event])
        await console.button("Sign out").click()
        await expect(console.title).to_have_text("Sign in")
        assert event not in await page.content()
        assert await page.evaluate("sessionStorage.length") == 0


@kafka_in_the_long_run
async def test_the_list_of_events_holds_still_for_the_focus_or_a_button(each_rig, console):
    rig, page, rows = each_rig, console.page, console.rows("Events")

    async def stays_while_events_arrive():
        """Asks again, as on returning to the tab, which is a harder test than waiting."""
        before, arrived = await rows.all_text_contents(), rig.account.emit(30)
        await rig.published(including=arrived[-1])
        for _ in range(2):  # the second question is asked after the first answer was handled
            async with page.expect_request_finished(lambda request: "/events?" in request.url):
                await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
        assert await rows.all_text_contents() == before
        return arrived[-1]

    async with running(rig, {}) as gateway:
        (first,) = rig.account.emit()
        await console.open(gateway, "/events")
        await console.link(first).focus()
        newest = await stays_while_events_arrive()
        await expect(console.link(first)).to_be_focused()

        await page.keyboard.press("Shift+Tab")
        await expect(rows.first).to_contain_text(newest)
        await page.keyboard.press("Enter")
        await expect(console.button("Hold still")).to_have_attribute("aria-pressed", "true")
        newest = await stays_while_events_arrive()
        await page.keyboard.press("Enter")
        await expect(rows.first).to_contain_text(newest)
        await expect(console.button("Hold still")).to_be_focused()


@pytest.mark.parametrize("count", [300, pytest.param(5_000, marks=pytest.mark.long)])
async def test_many_feeds_are_one_problem_and_short_pages(rig, console, monkeypatch, count):
    monkeypatch.setattr("bridge.feeds.conditions.PROBE", Backoff(600, 600))
    feeds, sizes = {f"feed-{number:04}": {} for number in range(count)}, []
    console.page.on(
        "response", lambda each: sizes.append(int(each.headers.get("content-length", 0)))
    )
    rig.token.block("token_expired")
    async with running(rig, {}, feeds, wait=False) as gateway:
        await console.open(gateway)
        await expect(
            console.link(f"All {count:,} feeds and endpoints that need a person")
        ).to_be_visible()
        await expect(console.page.get_by_role("article")).to_have_text(
            [re.compile("token expired")]
        )
        await console.link(f"All {count:,} feeds").click()
        await console.button("Next").click()
        await expect(console.rows("Feeds").first).to_contain_text("feed-0025")
        await expect(console.rows("Feeds")).to_have_count(25)
        await console.search.fill("0287")
        await expect(console.rows("Feeds")).to_have_text([re.compile("^feed-0287")])
    assert 0 < max(sizes) < 100_000
