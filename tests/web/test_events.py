"""Finding events in the log, from the command line and the admin API."""

import time

from hypothesis import given
from hypothesis import strategies as st

from bridge.byte_budget import ByteBudget
from bridge.log.search import Search
from bridge.store.seam import Chunk, Entry, Extent, Partition
from tests.harness import until
from tests.operating import TOKEN, Operator


async def all_pages(operator, **query):
    page = await operator.get("/events", **query)
    items = page["items"]
    while page["next_cursor"]:
        page = await operator.get("/events", **query, cursor=page["next_cursor"])
        items += page["items"]
    return [each["id"] for each in items]


async def test_events_are_listed_from_the_newest_and_narrowed(each_rig, receiver):
    rig, other = each_rig, each_rig.sim.add_account()
    accounts = {
        "acme": rig.account_settings(),
        "globex": rig.account_settings({"theirs": {}}, other.add_token()),
    }
    hook = receiver.endpoint(feeds=["notes"], event_types=["note.created"])
    async with rig.running(admin_token=TOKEN, accounts=accounts, endpoints={"hook": hook}) as run:
        operator = Operator(run)
        created = rig.account.emit(5, type="note.created", note_id="first")
        updated = rig.account.emit(30, type="note.updated", note_id="second")
        await rig.published(35)
        between = time.time()
        await operator.get("/status")  # the log counts time in milliseconds
        theirs = other.emit(4, type="note.created")
        await rig.published(39)

        assert await all_pages(operator, limit=7) == [*created, *updated, *theirs][::-1]
        for query, expected in [
            ({"feed": "notes", "type": "*.created"}, created),
            ({"account": "globex"}, theirs),
            ({"subject": "second"}, updated),
            ({"endpoint": "hook"}, created),
            ({"since": between}, theirs),
        ]:
            assert await all_pages(operator, limit=4, **query) == expected[::-1], query
        table = (await operator.does("events", "list", "--subject", "first", "--limit", "2")).out
        assert [line.split()[1] for line in table.splitlines()[1:3]] == created[:2:-1]
        assert "--cursor" in table

        shown = (await operator.get(f"/events/{created[1]}"))["event"]
        assert (shown["feed"], shown["account"], shown["sequence"]) == ("notes", "acme", 2)
        assert shown["body"].encode() == rig.subscription.body(created[1])
        status, answer = await operator.ask("GET", f"/events/{created[1]}?since={between}")
        assert (status, "was published since 20" in answer["error"]) == (404, True)
        status, answer = await operator.ask("GET", "/events?cursor=nonsense")
        assert (status, "next_cursor" in answer["error"]) == (400, True)


class ListLog:
    """Partitions whose offsets have holes, read three entries at a time."""

    def __init__(self, entries, end):
        self._entries, self._end = entries, end

    async def fetch(self, partition, position, sought):
        later = [each for each in self._entries[partition] if each.offset >= position]
        return Chunk(partition, later[:3], later[3].offset if len(later) > 3 else self._end)


@given(
    placed=st.lists(st.tuples(st.integers(0, 3), st.booleans()), max_size=80),
    limit=st.integers(1, 9),
    stretch=st.integers(1, 30),
)
async def test_the_pages_of_a_search_hold_each_match_once_and_in_order(placed, limit, stretch):
    entries = {Partition("events", number): [] for number in range(4)}
    for offset, (number, wanted) in enumerate(placed):
        entries[Partition("events", number)].append(Entry(offset, offset, b"x" * wanted, b"", ()))

    def pick(partition, chunk):
        return [(each, each.offset) for each in chunk if each.key]

    ends, found = dict.fromkeys(entries, len(placed)), []
    while ends:
        spans = {partition: Extent(0, end) for partition, end in ends.items()}
        search = Search(ListLog(entries, len(placed)), ByteBudget(), spans, pick, stretch)
        found += await search.newest(limit, 30)
        ends = search.remaining()
    assert found == [offset for offset, (_, wanted) in enumerate(placed) if wanted][::-1]


async def test_show_says_what_each_endpoint_did_and_list_finds_the_failed(each_rig, receivers):
    rig, good, failing, dead = each_rig, receivers(), receivers(), receivers()
    failing.answer = dead.answer = lambda arrival: 500 if arrival.id == bad else 200
    endpoints = {
        "good": good.endpoint(),
        "failing": failing.endpoint(retry_schedule=["9h"]),
        "dead": dead.endpoint(retry_schedule=[]),
        "picky": receivers().endpoint(event_types=["note.trashed"]),
    }
    async with rig.running(admin_token=TOKEN, endpoints=endpoints) as gateway:
        operator = Operator(gateway)
        _, bad, _ = rig.account.emit(3, type="note.created")
        await rig.published(3)

        async def has_settled():
            deliveries = (await operator.get(f"/events/{bad}"))["deliveries"]
            return [each["state"] for each in deliveries] == [
                *("delivered", "failing", "dead", "filtered")
            ]

        await until(has_settled)
        assert await all_pages(operator, failed="true") == [bad]
        assert await all_pages(operator, failed="true", endpoint="good") == []
        shown = (await operator.does("events", "show", bad)).out
        for part in "good: delivered", " ms: 500 no", "Next try: 20", "`event_types` does not":
            assert part in shown
        one = (await operator.does("events", "show", bad, "--endpoint", "good")).out
        assert ("rebuilt" in one, f"webhook-id: {bad}" in one, "picky" in one) == (
            True,
            True,
            False,
        )
        dead.answer = 200
        await operator.pastes(shown, "dead-letters replay")
        await dead.has([bad])
