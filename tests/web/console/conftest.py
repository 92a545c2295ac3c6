"""Chromium, on real gateways. The tests of a file share one browser, and so one event loop."""

import inspect

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect

from dev.toolchain import chromium
from tests import harness, receiver
from tests.web.console.support import Console

expect.set_options(timeout=40_000)

on_the_shared_loop = pytest_asyncio.fixture(loop_scope="module")


# The decorator marks the function that it is given, so it must not get the other tests' own.
@on_the_shared_loop
async def sim():
    async for each in inspect.unwrap(harness.sim)():
        yield each


@on_the_shared_loop
async def receivers():
    async for each in inspect.unwrap(receiver.receivers)():
        yield each


@pytest.fixture(autouse=True)
def _frequent_reports(monkeypatch):
    monkeypatch.setattr("bridge.runtime.status.PERIOD_SECONDS", 1.0)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium())
        yield browser
        await browser.close()


@on_the_shared_loop
async def console(browser):
    """Fails the test on a script error, a breach of the policy, or a request to anywhere else."""
    page = await browser.new_page(viewport={"width": 1200, "height": 900}, locale="en-GB")
    page.set_default_timeout(40_000)
    errors, logged, origins = [], [], set()
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("console", lambda message: logged.append(message.text))
    page.on("request", lambda request: origins.add(request.url.split("/")[2]))
    yield Console(page)
    origin = page.url.split("/")[2]
    await page.close()
    assert errors == []
    assert [line for line in logged if not line.startswith("Failed to load resource")] == []
    assert origins == {origin}
