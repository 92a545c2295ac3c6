"""The console in Chromium, on a real gateway. Screenshots are left in each test's folder."""

import re

import pytest
from aiohttp import web
from playwright.async_api import async_playwright, expect

from bridge.backoff import Backoff
from dev.toolchain import chromium
from tests.harness import until

TOKEN = "console+token/of=the-tests-0123456789"
MARKUP = "<img src=x onerror=alert(1)><b>no</b>"
PHONE = {"width": 375, "height": 760}

expect.set_options(timeout=30_000)


@pytest.fixture(autouse=True)
def _frequent_reports(monkeypatch):
    monkeypatch.setattr("bridge.runtime.status.PERIOD_SECONDS", 1.0)


@pytest.fixture
async def page():
    """Fails the test on a script error, a breach of the policy, or a request to anywhere else."""
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium())
        page = await browser.new_page(viewport={"width": 1200, "height": 1000}, locale="en-GB")
        errors, logged, origins = [], [], set()
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: logged.append(message.text))
        page.on("request", lambda request: origins.add(request.url.split("/")[2]))
        yield page
        await browser.close()
    assert errors == []
    assert [line for line in logged if not line.startswith("Failed to load resource")] == []
    assert origins == {page.url.split("/")[2]}


def running(rig, receiver, feeds=None, wait=True):
    endpoints = {"search": receiver.endpoint()}
    return rig.running(feeds, wait=wait, admin_token=TOKEN, endpoints=endpoints)


async def sign_in(page, gateway):
    await page.goto(f"{gateway.url}/#token={TOKEN}")


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def dead_letter(rig, gateway, receiver, event_id, answer):
    """Among events that the receiver takes, so that it does not count as down."""
    receiver.answer = lambda arrival: (
        web.Response(status=422, text=answer) if arrival.id == event_id else 200
    )
    body = f'{{"id": "{event_id}", "type": "note.created", "data": {{"title": "{MARKUP}"}}}}'
    rig.account.emit_raw(body.encode())
    for tries in range(1, 4):
        await until(lambda tries=tries: receiver.tries(event_id) >= tries)
        await receiver.has(rig.account.emit())
    await gateway.reads(1, "endpoint_dead_letters", endpoint="search")


async def test_the_token_comes_from_the_form_or_the_link_and_leaves_the_address(
    rig, receiver, page
):
    async with running(rig, receiver) as gateway:
        response = await page.goto(str(gateway.url))
        assert "default-src 'none'" in response.headers["content-security-policy"]
        for given, shown in ("wrong", "refused this token"), (TOKEN, "Nothing needs a person"):
            await expect(page.get_by_label("Admin token")).to_be_focused()
            await page.keyboard.type(f"{given}\n")
            await expect(page.get_by_text(shown)).to_be_visible()

        await page.evaluate("sessionStorage.clear()")
        await sign_in(page, gateway)
        await expect(page).to_have_url(f"{gateway.url}/")
        await page.reload()
        await expect(region(page, "Feeds")).to_contain_text("notes")
    await expect(page.get_by_role("alert")).to_contain_text("Not up to date")


async def test_markup_stays_text_and_dead_letters_are_replayed_or_discarded(rig, receiver, page):
    async with running(rig, receiver) as gateway:
        await sign_in(page, gateway)
        await dead_letter(rig, gateway, receiver, "first", MARKUP)
        await expect(region(page, "Recent attempts")).to_contain_text(MARKUP)
        for name, times in ("View event first", 1), ("View dead letter first", 2):
            await button(page, name).click()
            await expect(
                page.get_by_role("dialog").get_by_text(MARKUP).nth(times - 1)
            ).to_be_visible()
            assert await page.locator("b, img[onerror]").count() == 0
            await page.keyboard.press("Escape")

        receiver.answer = 200
        await button(page, "Replay dead letter first").click()
        await receiver.has(["first"])
        await gateway.reads(0, "endpoint_dead_letters", endpoint="search")

        await dead_letter(rig, gateway, receiver, "second", "no")
        for choice in "Close", "Discard":
            await button(page, "Discard dead letter second").click()
            assert gateway.metric("endpoint_dead_letters", endpoint="search") == 1
            await button(page, choice).click()
        await expect(region(page, "Dead letters")).to_contain_text("Nothing is set aside")
        assert "second" not in receiver.delivered


async def test_the_keyboard_does_it_all_and_updates_keep_focus_and_selection(rig, receiver, page):
    async with running(rig, receiver) as gateway:
        await sign_in(page, gateway)
        await expect(button(page, "Pause notes")).to_be_visible()
        for key in "Tab", "Tab", "Enter":
            await page.keyboard.press(key)
        await gateway.in_state("paused_by_operator")
        await expect(button(page, "Resume notes")).to_be_focused()
        await page.keyboard.press("Enter")
        await expect(button(page, "Pause notes")).to_be_focused()

        events, [first] = region(page, "Recent events"), rig.account.emit()
        await events.get_by_text(first).select_text()
        [second] = rig.account.emit()
        await expect(events).to_contain_text(second)
        assert await page.evaluate("getSelection().toString()") == first

        await receiver.has([first, second])
        await button(page, "Retry search").press("Enter")
        await expect(page.get_by_role("status")).to_have_class("good")
        await page.keyboard.press("Tab")
        await page.keyboard.press("Enter")
        await expect(button(page, "Close")).to_be_focused()
        await page.keyboard.press("Shift+Tab")
        await page.keyboard.press("Enter")
        await until(lambda: receiver.tries(first) == receiver.tries(second) == 2)
        await expect(button(page, "Replay search")).to_be_focused()


async def test_what_needs_a_person_comes_first_in_each_theme_and_on_a_phone(rig, receiver, page):
    async with running(rig, receiver) as gateway:
        await dead_letter(rig, gateway, receiver, "evt_7f3a91c2", '{"error": "title is too long"}')
        rig.token.block("token_expired")
        rig.account.emit()
        await sign_in(page, gateway)
        problems = region(page, "What needs a person").get_by_role("article")
        await expect(problems).to_contain_text(
            [re.compile("notes: token expired.*owner must act"), "search: dead letters"]
        )
        await expect(problems.get_by_role("link")).to_have_attribute("href", re.compile("^https:"))

        backgrounds = set()
        for theme in "light", "dark":
            await page.emulate_media(color_scheme=theme)
            await page.screenshot(path=rig.folder / f"{theme}.png")
            backgrounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert len(backgrounds) == 2

        await page.set_viewport_size(PHONE)
        await page.screenshot(path=rig.folder / "phone.png", full_page=True)
        await expect(problems.first).to_be_in_viewport()
        assert await page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]

        rig.token.block("token_expired", manage_url="http://127.0.0.1/renew")
        await expect(problems.first).to_contain_text("http://127.0.0.1/renew")
        await expect(problems.get_by_role("link")).to_have_count(0)


async def test_a_thousand_feeds_are_one_problem_and_a_short_list(rig, receiver, page, monkeypatch):
    monkeypatch.setattr("bridge.feeds.conditions.PROBE", Backoff(60, 60))
    feeds = {f"feed-{number:04}": {} for number in range(1_000)}
    rig.token.block("token_expired")
    async with running(rig, receiver, feeds, wait=False) as gateway:
        await sign_in(page, gateway)
        await expect(page.get_by_role("article")).to_contain_text(["and 995 more: token expired"])
        rows = region(page, "Feeds").locator("tbody tr")
        await expect(region(page, "Endpoints")).to_contain_text("search")  # on the second page
        await expect(rows).to_have_count(10)
        await button(page, "Show more feeds").click()
        await expect(rows).to_have_count(60)
        await page.get_by_role("searchbox").fill("0987")
        await expect(rows).to_contain_text(["feed-0987"])
        await expect(rows).to_have_count(1)
