"""Finding an event, and repairing what went wrong with it."""

import re
from collections import Counter

from playwright.async_api import expect

from tests.harness import until
from tests.operating import Operator
from tests.web.console.support import (
    REJECTED_TYPE,
    TOKEN,
    dead_letters,
    kafka_in_the_long_run,
    reject_creations,
    running,
    shared_loop,
)

pytestmark = shared_loop


async def test_an_events_id_or_its_notes_leads_to_its_history_after_a_restart(
    each_rig, receiver, console
):
    rig = each_rig
    async with running(rig, {"search": receiver}):
        (wanted,) = rig.account.emit(note_id="the-note")
        await receiver.has([wanted, *rig.account.emit(30)])
    async with running(rig, {"search": receiver}) as gateway:
        await console.open(gateway)
        await console.search.fill(f" {wanted} ")
        await expect(console.region("Deliveries")).to_contain_text(re.compile("search.*delivered"))
        await expect(console.rows("Deliveries")).to_contain_text(["200"])
        await expect(console.region("Body")).to_contain_text(f'"id": "{wanted}"')

        await console.button("Show request to search").click()
        await expect(console.dialog).to_contain_text(re.compile(f"rebuilt.*POST.*{wanted}", re.S))
        await console.button("Close").click()
        await console.button("Send again to search").click()
        await console.button("Send 1 event again").click()
        await until(lambda: receiver.tries(wanted) == 2)

        await console.search.fill("the-note")
        await expect(console.rows("Events")).to_contain_text([wanted])
        await expect(console.rows("Events")).to_have_count(1)
        await console.link(wanted).click()
        await expect(console.title).to_have_text(wanted)
        await console.page.go_back()
        await expect(console.search).to_have_value("the-note")

        await console.search.fill("no/such?event#")
        await expect(console.page.get_by_role("main")).to_contain_text("no event with this ID")


async def test_bulk_actions_say_how_many_of_what_and_touch_no_more(each_rig, receiver, console):
    rig = each_rig
    async with running(rig, {"search": receiver}) as gateway:
        rejected = await dead_letters(rig, gateway, receiver, "search", 300)
        good = list(receiver.delivered)
        await console.open(gateway, "/dead-letters?endpoint=search")

        boxes = console.page.get_by_role("checkbox")
        labels = [await boxes.nth(n).get_attribute("aria-label") for n in (0, 2)]
        for label in labels:
            await console.page.get_by_label(label).check()
        await console.button("Discard 2 selected").click()
        await console.button("Discard 2 dead letters").click()
        await gateway.reads(298, "endpoint_dead_letters", endpoint="search")
        await console.button("Discard all of search").click()
        await expect(console.dialog).to_contain_text("Discard 298 dead letters of search?")
        await console.button("Cancel").click()

        await console.link("Endpoints").click()
        await console.button("Replay dead letters of search").click()
        await console.button("Replay 298 dead letters").click()
        await expect(console.dialog).to_contain_text("Replayed 298 of 298 dead letters.")
        await expect(console.dialog.get_by_role("progressbar")).to_have_attribute("value", "298")
        await console.button("Close").click()
        wanted = {*good, *rejected} - {label.removeprefix("Select ") for label in labels}
        await receiver.has(wanted)
        await gateway.reads(0, "endpoint_backlog_events", endpoint="search")
        assert Counter(receiver.delivered) == Counter(wanted)

        await console.link("search").click()
        await console.button("Send events again search").click()
        await console.button(f"Send {len(good) + 300} events again").click()
        await until(lambda: len(receiver.delivered) == len(wanted) + len(good) + 300)


@kafka_in_the_long_run
async def test_emptying_the_last_page_of_dead_letters_shows_the_one_before(
    each_rig, receiver, console
):
    rig = each_rig
    async with running(rig, {"search": receiver}) as gateway:
        await dead_letters(rig, gateway, receiver, "search", 51)
        await console.open(gateway, "/dead-letters")
        letters = console.region("Dead letters")
        for shown in "26.50 of 51", "51.51 of 51":
            await console.button("Next").click()
            await expect(letters).to_contain_text(re.compile(shown))
        await console.rows("Dead letters").get_by_role("button", name="Replay").click()
        await expect(letters).to_contain_text(re.compile("26.50 of 50"))
        await expect(console.rows("Dead letters")).to_have_count(25)
        await console.button("Previous").click()
        await expect(letters).to_contain_text(re.compile("1.25 of 50"))


@kafka_in_the_long_run
async def test_a_double_click_is_one_action_however_slow(each_rig, receiver, console):
    rig, posts, mouse = each_rig, [], console.page.mouse
    console.page.on("request", lambda request: request.method == "POST" and posts.append(request))
    async with running(rig, {"search": receiver}) as gateway:
        await dead_letters(rig, gateway, receiver, "search", 3)
        await console.open(gateway, "/dead-letters")
        rows = console.rows("Dead letters")
        replay = rows.first.get_by_role("button", name="Replay")
        await replay.dblclick()
        await expect(rows).to_have_count(2)

        await replay.click()  # the next row moves under the pointer before the second click
        await expect(rows).to_have_count(1)
        await expect(replay).to_be_enabled()
        await mouse.down(click_count=2)
        await mouse.up(click_count=2)
        await expect(replay).to_be_enabled()
        await expect(console.notice.locator(".bad")).to_have_count(0)
        assert len(posts) == 2


@kafka_in_the_long_run
async def test_every_list_follows_a_name_in_the_search_box(each_rig, receivers, console):
    rig, picky, trash = each_rig, receivers(), receivers()
    endpoints = {
        "picky": picky.endpoint(
            retry_schedule=[0.01], event_types=["note.created", "note.updated"]
        ),
        "trash": trash.endpoint(event_types=["note.trashed"]),
    }
    async with rig.running(admin_token=TOKEN, endpoints=endpoints) as gateway:
        (rejected,) = await dead_letters(rig, gateway, picky, "picky", 1)
        (trashed,) = rig.account.emit(1, "note.trashed")
        await trash.has([trashed])
        await console.open(gateway)

        await console.search.fill("TRASH")
        await expect(console.rows("Events")).to_have_text([re.compile(trashed)])
        await expect(console.rows("Endpoints")).to_have_text([re.compile("^trash")])
        await expect(console.region("Dead letters")).to_contain_text("such a name has any")

        await console.search.fill("pic")
        await expect(console.rows("Dead letters")).to_contain_text([rejected])
        await expect(console.region("Events")).to_contain_text("note.updated")
        await expect(console.region("Events")).not_to_contain_text(trashed)


async def test_a_removed_endpoints_dead_letters_go_where_the_operator_chooses(
    each_rig, receivers, console
):
    rig, old, other, new = each_rig, receivers(), receivers(), receivers()
    async with running(rig, {"old": old}) as gateway:
        rejected = await dead_letters(rig, gateway, old, "old", 3)
    async with running(rig, {"another": other, "new": new}) as gateway:
        await console.open(gateway, "/dead-letters")
        await console.button(f"Replay dead letter {rejected[0]}").click()
        await expect(console.button("Replay 1 dead letter")).to_be_disabled()
        await expect(console.dialog.get_by_role("option")).to_have_text(
            ["Choose one", "another", "new"]
        )
        await console.page.get_by_label("To which endpoint?").select_option("new")
        await console.button("Replay 1 dead letter").click()
        await new.has(rejected[:1])

        await console.button("Replay all of old").click()
        await console.page.get_by_label("To which endpoint?").select_option("new")
        await console.button("Replay 2 dead letters").click()
        await new.has(rejected)
        assert other.delivered == []


async def test_a_failing_event_is_found_and_skipped(rig, receiver, console):
    reject_creations(receiver, "title is too long")
    endpoints = {"search": receiver.endpoint(retry_schedule=["1h"])}
    async with rig.running(admin_token=TOKEN, endpoints=endpoints) as gateway:
        (failing,) = rig.account.emit(1, REJECTED_TYPE, note_id="stuck")
        (behind,) = rig.account.emit(note_id="stuck")
        await receiver.has(rig.account.emit(30))
        await console.open(gateway)
        await expect(console.page.get_by_role("article")).to_contain_text(
            re.compile(f"{failing}.*422: title is too long.*tried again")
        )

        await console.link("Events").click()
        await console.button("Older").click()
        await console.link(behind).click()
        await expect(console.region("Deliveries")).to_contain_text(
            re.compile(f"waiting.*{failing}")
        )
        await console.link("Events").click()
        await console.page.get_by_label("Only failed").check()
        await console.button("Filter").click()
        await expect(console.rows("Events")).to_have_text([re.compile(failing)])
        await console.link(failing).click()
        await expect(console.region("Deliveries")).to_contain_text("The next try is at")

        await console.link("search").click()
        await console.button("Skip failing event search").click()
        await console.button("Skip 1 event").click()
        await receiver.has([behind])
        await expect(console.rows("Dead letters")).to_contain_text([failing])


async def test_the_backlog_of_a_removed_endpoint_is_moved_or_forgotten(rig, receivers, console):
    old, new = receivers(), receivers()
    old.answer = 503
    async with running(rig, {"kept": old, "dropped": receivers()}) as gateway:
        await Operator(gateway, TOKEN).post("/endpoints/dropped/pause")
        waiting = rig.account.emit(3)
        for name in "kept", "dropped":
            await gateway.reads(3, "endpoint_backlog_events", endpoint=name)
    async with running(rig, {"new": new}) as gateway:
        await console.open(gateway, "/endpoints/kept")
        await console.button("Move backlog kept").click()
        await console.page.get_by_label("To which endpoint?").select_option("new")
        await console.button("Move 3 undelivered events").click()
        await new.has(waiting)

        await console.go("/endpoints/dropped")
        await console.button("Forget dropped").click()
        await console.button("Drop 3 undelivered events").click()
        await expect(console.page.get_by_text("There is no endpoint of this name")).to_be_visible()
        await console.link("See all endpoints.").click()
        await expect(console.rows("Endpoints")).to_have_text([re.compile("^new")])
