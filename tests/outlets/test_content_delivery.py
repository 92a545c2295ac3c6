"""Content events on their way to webhooks and readers."""

import asyncio
import json
import random
import signal

import pytest
from aiohttp import web

from bridge.commands import TaskId
from bridge.runtime.operations import Operations
from tests.harness import until
from tests.outlets.test_mirror import LONG, MIRROR, current
from tests.outlets.test_mirror_contents import contents
from tests.outlets.test_pull_feeds import get, read, serving

CONTENT = {"event_types": ["bridge.content.*"]}


def apply(notes, events):
    for event in events:
        data = event["data"]
        if event["type"] == "bridge.content.updated":
            notes[data["note_id"]] = data["note"]["markdown"]
        elif event["type"] == "bridge.content.removed":
            notes.pop(data["note_id"], None)
    return notes


class Copy:
    """The notes as a receiver has them, which drops repeats by their ID."""

    def __init__(self, receiver):
        self.receiver, self._notes, self._seen = receiver, {}, set()

    def notes(self):
        for arrival in self.receiver.accepted:
            if arrival.id not in self._seen:
                self._seen.add(arrival.id)
                apply(self._notes, [json.loads(arrival.body)])
        self.receiver.accepted.clear()
        self.receiver.arrivals.clear()
        return self._notes


async def test_text_goes_only_to_those_who_name_it_and_may_see_its_feed(each_rig, receivers):
    rig, library, other = each_rig, each_rig.account.library, each_rig.sim.add_account()
    ours, wildcard, everything, late = (receivers() for _ in range(4))
    library.fill(2)
    other.library.fill(1)
    accounts = {
        "acme": rig.account_settings(MIRROR),
        "globex": rig.account_settings({"theirs": {"mirror_notes": True}}, other.add_token()),
    }
    endpoints = {
        "ours": ours.endpoint(feeds=["notes"], **CONTENT),
        "wildcard": wildcard.endpoint(event_types=["*", "bridge.*"]),
        "everything": everything.endpoint(),
    }
    copy = Copy(ours)
    async with rig.running(accounts=accounts, endpoints=endpoints):
        await until(lambda: copy.notes() == current(library))
        library.trash(next(iter(library.notes.values())))
        await until(lambda: copy.notes() == current(library))
    calls = len(rig.sim.calls.to("note")), len(rig.sim.calls.to("threads"))

    endpoints["late"] = late.endpoint(start="earliest", **CONTENT)
    late_copy = Copy(late)
    async with rig.running(accounts=accounts, endpoints=endpoints):
        await until(lambda: late_copy.notes() == current(library) | current(other.library))
        last = rig.account.emit(1, "thread.created")
        await wildcard.has(last)
        await everything.has(last)
    assert (len(rig.sim.calls.to("note")), len(rig.sim.calls.to("threads"))) == calls
    assert not ours.arrivals
    assert not any(b"Simulated" in each.body for each in wildcard.arrivals + everything.arrivals)


async def test_a_reader_gets_every_current_note_and_then_the_changes(each_rig):
    rig, library = each_rig, each_rig.account.library
    library.fill(3)
    edited, trashed, _ = library.notes.values()
    readers = {
        "text": {"token": "c" * 16, "start": "earliest", **CONTENT},
        "all": {"token": "a" * 16, "start": "earliest"},
    }
    async with serving(rig, readers, feeds=MIRROR) as gateway:
        await contents(rig, current(library))
        library.edit(edited, "First edit")
        await contents(rig, current(library))
        notes, page = {}, await get(gateway, "text", "c" * 16)
        for _ in range(2):
            while notes != current(library):
                page = await get(gateway, "text", "c" * 16, after=page["cursor"], wait=25)
                assert page["events"]
                apply(notes, page["events"])
            library.edit(edited, "Second edit")
            library.trash(trashed)
        others = await get(gateway, after=(await get(gateway))["cursor"])
    assert others["events"]
    assert not apply({}, others["events"])


async def test_text_that_only_waits_for_compaction_is_sent_to_nobody(kafka_rig, receiver):
    rig, library = kafka_rig, kafka_rig.account.library
    library.fill(2)
    edited, trashed = library.notes.values()
    async with rig.running(MIRROR):
        await contents(rig, current(library))
        library.edit(edited, "Redacted")
        library.trash(trashed)
        await contents(rig, current(library))
    assert sum(b"Simulated" in (each.value or b"") for each in await rig.records("content")) == 2
    readers = {"text": {"token": "c" * 16, "start": "earliest", **CONTENT}}
    endpoints = {"late": receiver.endpoint(start="earliest", **CONTENT)}
    async with serving(rig, readers, feeds=MIRROR, endpoints=endpoints) as gateway:
        cursor = (await get(gateway, "text", "c" * 16))["cursor"]
        page = await get(gateway, "text", "c" * 16, after=cursor, wait=25)
        await until(lambda: len({each.subject for each in receiver.accepted}) == 2)
    assert apply({}, page["events"]) == current(library)
    assert "Simulated" not in f"{page['events']} {receiver.arrivals}"


async def test_a_dead_letter_holds_no_text_and_is_sent_as_removed_once_its_note_is(rig, receiver):
    library, task = rig.account.library, TaskId("endpoint", "e")
    library.fill(1)
    [note] = library.notes.values()

    def answer(arrival):
        is_rejected = arrival.subject == note.id and arrival.type == "bridge.content.updated"
        return web.Response(status=400, body=arrival.body) if is_rejected else 200

    def has_died():
        library.add_note(note.thread, "Passes")  # which shows that the receiver is up
        return gateway.metric("endpoint_dead_letters", endpoint="e")

    receiver.answer = answer
    async with rig.running(MIRROR, endpoints={"e": receiver.endpoint(**CONTENT)}) as gateway:
        await until(has_died)
        for topic in "state", "dead-letters", "status", "history":
            assert "Simulated" not in repr(await rig.records(topic)), topic
        library.trash(note)
        await contents(rig, current(library))
        letters = gateway.gateway.services.letters.oldest(str(task), 1)
        await Operations(gateway.gateway, 30).replay_letters(task, letters)
        rejected = next(each.id for each in receiver.arrivals if each.subject == note.id)
        await receiver.has([rejected])
    assert {each.type for each in receiver.accepted if each.id == rejected} == {
        "bridge.content.removed"
    }


async def test_a_reader_behind_the_removals_gets_410_and_then_every_note(rig, monkeypatch):
    library = rig.account.library
    library.fill(3)
    readers = {"all": {"token": "a" * 16, "start": "earliest", **CONTENT}}
    async with serving(rig, readers, feeds=MIRROR) as gateway:
        await contents(rig, current(library))
        _, cursor = await read(gateway, (await get(gateway))["cursor"], 3)
        with monkeypatch.context() as later:
            later.setattr("bridge.outlets.pull.cursors.REMOVAL_SECONDS", -5)
            assert (await get(gateway, after=cursor))["status"] == 200  # nothing has changed
            library.trash(next(iter(library.notes.values())))
            expired = await get(gateway, after=cursor, wait=25)
        assert expired["status"] == 410
        page = await get(gateway, after=expired["details"]["resync_cursor"])
    assert apply({}, page["events"]) == current(library)


@pytest.mark.parametrize(("count", "kills"), [(150, 2), pytest.param(10_000, 6, marks=LONG)])
async def test_five_endpoints_share_one_read_of_each_note_and_end_equal_through_kills(
    each_rig, receivers, count, kills
):
    rig, library, chance = each_rig, each_rig.account.library, random.Random(17)
    library.fill(count)
    copies = [Copy(receivers()) for _ in range(5)]
    endpoints = {f"e{n}": copy.receiver.endpoint(**CONTENT) for n, copy in enumerate(copies)}
    path = rig.write_config(MIRROR, endpoints=endpoints)

    def are_equal():
        wanted = current(library)
        return [copy.notes() for copy in copies] == [wanted] * 5

    async def become_equal():
        async with asyncio.timeout(90 + count / 10):
            while not are_equal():
                await asyncio.sleep(0.05 + count / 20_000)

    async with rig.process("-c", path) as gateway:
        await become_equal()
        assert rig.sim.calls.by_route["note"] == count
        await gateway.end()
    for _ in range(kills):
        async with rig.process("-c", path) as gateway:
            reads = rig.sim.calls.by_route["note"] + count // 30
            for note in chance.sample([*library.notes.values()], count // 10):
                if chance.random() < 0.2:
                    library.trash(note)
                else:
                    library.edit(note, f"{chance.random()}")
            await until(lambda reads=reads: rig.sim.calls.by_route["note"] > reads, 120)
            assert await gateway.end(signal.SIGKILL) == -signal.SIGKILL
    async with rig.process("-c", path):
        await become_equal()


async def test_an_agent_request_holds_the_notes_text(rig, agents):
    rig.account.library.fill(1)
    body, types = "Read {data.note.markdown}", ["bridge.content.updated"]
    async with rig.running(MIRROR, endpoints={"a": agents.endpoint(body=body, event_types=types)}):
        [request] = await until(lambda: list(agents.requests.values()))
    assert request.body == "Read # Note 0\n\nSimulated text."


async def test_a_parked_event_whose_note_has_gone_is_dropped_if_removals_are_not_taken(
    rig, receiver
):
    library, receiver.answer = rig.account.library, 400
    endpoint = receiver.endpoint(event_types=["bridge.content.updated"], retry_schedule=[0.2] * 99)
    async with rig.running(MIRROR, endpoints={"chat": endpoint}) as gateway:
        note = library.add_note(library.add_thread(), "Buy milk")
        await gateway.reads(1, "endpoint_parked_events", endpoint="chat")
        library.trash(note)
        await gateway.reads(0, "endpoint_backlog_events", endpoint="chat")
    assert {each.type for each in receiver.arrivals} == {"bridge.content.updated"}
    assert await rig.latest("dead-letters") == {}


async def test_a_creation_outlasts_an_edit_an_outage_and_a_restart(rig, receiver):
    library, receiver.answer = rig.account.library, 503
    only_new = {"event_types": ["bridge.content.updated"], "filter": "data.reason == 'created'"}
    endpoints = {"chat": receiver.endpoint(**only_new)}
    async with rig.running(MIRROR, endpoints=endpoints) as gateway:
        note = library.add_note(library.add_thread(), "Buy milk")
        await gateway.in_state("down", endpoint="chat")
        library.edit(note, "Buy oat milk")

        async def is_replaced():
            return any(b"oat" in each.value for each in await rig.records("content"))

        await until(is_replaced)
    receiver.answer = 200
    async with rig.running(MIRROR, endpoints=endpoints):
        [arrival] = await until(lambda: receiver.accepted)
    assert b'"reason":"created"' in arrival.body
    assert b"Buy oat milk" in arrival.body
