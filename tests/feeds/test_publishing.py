import json

import pytest

from bridge.backoff import Backoff
from bridge.feeds.repeats import Repeats
from bridge.runtime import committer
from bridge.simulator import Delay, Garbage, Hang, Refuse, Reset, Truncate
from bridge.store.seam import Unavailable
from tests.harness import gaps, ids, until


async def test_an_event_keeps_its_exact_bytes_whatever_its_type_and_fields(each_rig):
    body = (
        b'{ "id":"e1", "type":"galaxy.born", "n":123456789012345678901234567890, "f":1.10,\n'
        b'"s":"\\ud800 \xc3\xa9 \\u00e9", "data":{"thread":{"id":"t1"}}}'
    )
    async with each_rig.running():
        each_rig.account.emit_raw(body, id="e1")
        [record] = await each_rig.published(1)
    assert (record.key, record.value) == (b"e1", body)
    assert record.headers == {
        "ce_specversion": b"1.0",
        "ce_id": b"e1",
        "ce_type": b"galaxy.born",
        "ce_source": b"/feeds/notes",
        "ce_account": b"acme",
        "ce_subject": b"t1",
        "ce_sequence": b"00000000000000000001",
        "content-type": b"application/json",
    }


async def test_repeats_are_dropped_across_a_restart(each_rig):
    async with each_rig.running():
        sent = each_rig.account.emit(3)
        await each_rig.published(3)
    each_rig.account.repeat(sent[0])
    sent += each_rig.account.emit()
    async with each_rig.running() as gateway:
        assert ids(await each_rig.published(including=sent[-1])) == sent
    assert gateway.metric("events_repeated_total", feed="notes") == 1
    assert gateway.metric("events_published_total", feed="notes") == 1


async def test_the_window_is_configurable(rig):
    rig.sim.page_size = 20
    async with rig.running({"notes": {"repeat_window": {"ids": 20}}}):
        sent = rig.account.emit(60)
        rig.account.repeat(sent[-20])
        rig.account.repeat(sent[0])
        assert ids(await rig.published(61)) == [*sent, sent[0]]


async def test_a_backlog_is_followed_without_waiting(each_rig):
    async with each_rig.running():
        pass
    sent, before = each_rig.account.emit(2_050), len(each_rig.sim.calls)
    async with each_rig.running():
        assert ids(await each_rig.published(2_050)) == sent
    polls = list(each_rig.sim.calls)[before:]
    assert [call.query["wait"] for call in polls[:21]] == ["0"] * 21


@pytest.fixture
def held_commits(monkeypatch):
    """Transactions with events wait for a verdict: None lets them through, an error fails them."""
    verdicts, real = [], committer.Committer._commit

    async def commit(self, taken):
        if any(queued.commit.records and queued.task.kind == "feed" for queued in taken):
            await until(lambda: verdicts)
            if verdicts[0]:
                raise verdicts.pop(0)
        await real(self, taken)

    monkeypatch.setattr(committer.Committer, "_commit", commit)
    return verdicts


async def test_pages_fetched_behind_a_failing_commit_die_with_it(each_rig, held_commits):
    rig = each_rig
    async with rig.running() as gateway:
        await until(lambda: rig.subscription.waiting)
        calls = len(rig.sim.calls)
        sent = rig.account.emit(500)
        await until(lambda: len(rig.sim.calls) >= calls + 5)  # all five pages, with none committed
        assert await rig.records() == []
        held_commits += [Unavailable("the broker went away"), None]
        records = await rig.published(500)
    assert ids(records) == sent
    assert [record.sequence for record in records] == list(range(1, 501))
    assert gateway.metric("shard_failures_total", cause="unavailable") == 1


async def test_a_store_that_stays_away_shows_in_the_metrics(rig, held_commits, monkeypatch):
    async def away(_):
        raise Unavailable("the disk is full")

    async with rig.running() as gateway:
        assert gateway.metric("store_up") == 1
        with monkeypatch.context() as outage:
            outage.setattr("bridge.store.sqlite.store.SqliteStore.prepare", away)
            held_commits += [Unavailable("the disk is full"), None]
            sent = rig.account.emit()
            await gateway.in_state("store_unavailable")
            assert gateway.metric("store_up") == 0
        assert ids(await rig.published(1)) == sent


async def test_a_commit_that_hangs_does_not_keep_it_from_stopping(rig, held_commits, monkeypatch):
    monkeypatch.setattr("bridge.runtime.gateway.SHUTDOWN_SECONDS", 0.1)
    async with rig.running():
        await until(lambda: rig.subscription.waiting)
        calls, sent = len(rig.sim.calls), rig.account.emit()
        await until(lambda: len(rig.sim.calls) > calls)
    assert await rig.records() == []
    held_commits.append(None)
    async with rig.running():
        assert ids(await rig.published(1)) == sent


async def test_a_backlog_is_fetched_only_as_fast_as_it_commits(rig, held_commits, monkeypatch):
    monkeypatch.setattr(committer, "QUEUE_BYTES", 100_000)
    async with rig.running() as gateway:
        sent = rig.account.emit(5_000)
        await until(lambda: gateway.metric("feed_last_poll_age_seconds", feed="notes") > 0.5)
        assert len(rig.sim.calls) < 11
        held_commits.append(None)
        assert ids(await rig.published(5_000)) == sent


async def test_a_quiet_feed_stores_new_cursors_and_so_outlives_seven_days(rig, monkeypatch):
    monkeypatch.setattr("bridge.feeds.poller.QUIET_CURSOR_SECONDS", 0)
    monkeypatch.setattr("bridge.feeds.poller.YIELD", Backoff(0, 0))
    async with rig.running(crash=True):
        for _ in range(8):
            await until(lambda: rig.subscription.waiting)
            calls = len(rig.sim.calls)
            rig.sim.clock.advance(86_400)
            await until(lambda n=calls: len(rig.sim.calls) > n)
    sent = rig.account.emit()
    async with rig.running():
        assert ids(await rig.published(1)) == sent


async def test_the_cursor_of_an_empty_page_is_used_and_kept_at_a_stop(rig):
    async with rig.running():
        await until(lambda: rig.subscription.waiting)
        first = rig.sim.calls.to("events")[-1].query["after"]
        rig.sim.clock.advance(3_600)
        await until(lambda: rig.sim.calls.to("events")[-1].query["after"] != first)
    newest = rig.sim.calls.to("events")[-1].query["after"]
    stored = json.loads((await rig.latest("state"))["feed/notes/feed"].value)
    assert stored["current"]["cursor"] == newest


async def test_an_expired_cursor_is_announced_once_even_through_a_crash(each_rig):
    rig = each_rig
    async with rig.running():
        before = rig.account.emit()
        await rig.published(1)
    rig.account.emit()
    rig.sim.clock.advance(8 * 86_400)
    async with rig.running(crash=True) as gateway:
        await until(lambda: gateway.metric("feed_gaps_total", feed="notes") == 1)
    after = rig.account.emit()
    async with rig.running():
        records = await rig.published(including=after[0])
    assert ids(records) == [*before, records[1].id, *after]
    assert records[1].data == {"feed": "notes", "reason": "cursor_expired"}
    assert [record.sequence for record in records] == [1, 2, 3]


async def test_a_gap_whose_commit_fails_is_announced_again(rig, held_commits):
    async with rig.running():
        held_commits += [Unavailable("the broker went away"), None]
        rig.subscription.expire_cursors()
        assert gaps(await rig.published(1)) == ["cursor_expired"]
    assert rig.sim.calls.by_status[410] == 2


async def test_a_410_without_a_resync_cursor_goes_on_from_now(rig):
    async with rig.running():
        pass
    rig.sim.faults.inject(Refuse("cursor_expired"))
    async with rig.running():
        sent = rig.account.emit()
        assert gaps(await rig.published(including=sent[0])) == ["cursor_expired"]


@pytest.mark.parametrize(
    "fault",
    [
        Garbage(),
        Garbage(b'{"cursor": "moved", "has_more": false}'),
        Garbage(b'{"events": [], "cursor": "", "has_more": false}'),
        Garbage(b'{"events": [{"id": "a"}, {oops}], "cursor": "moved", "has_more": false}'),
        Garbage(b'{"events": [{"id": "\xff"}], "cursor": "moved", "has_more": false}'),
        Garbage(b'{"events": [], "cursor": "moved", "has_more": false}' + b" " * 70_000),
        Garbage(b"", 302, {"Location": "/elsewhere"}),
        Garbage(b"Gone", 410),
        Garbage(b"Bad gateway", 502),
        Truncate(),
        Reset(),
        Hang(),
    ],
    ids=lambda fault: repr(fault)[:60],
)
async def test_an_answer_that_is_not_a_page_never_moves_the_cursor(rig, fault, monkeypatch):
    monkeypatch.setattr("bridge.threadpage.client.MAX_PAGE_BYTES", 65_536)
    async with rig.running():
        pass
    monkeypatch.setattr("bridge.threadpage.client.ANSWER_SECONDS", 0.5)
    sent, before = rig.account.emit(2), len(rig.sim.calls)
    rig.sim.faults.inject(fault, times=2)
    async with rig.running():
        assert ids(await rig.published(2)) == sent
    assert len({call.query["after"] for call in list(rig.sim.calls)[before:][:3]}) == 1


async def test_bad_events_become_dead_letters_with_their_bodies_and_the_feed_goes_on(each_rig):
    rig = each_rig
    bodies = {
        "no usable ID": b'{"type": "note.created"}',
        "larger than": b'{"id": "big", "text": "%b"}' % (b"x" * 2_500_000),
        "nested deeper": b'{"id": "deep", "data": %b}' % (b"[" * 50_000 + b"]" * 50_000),
    }
    async with rig.running() as gateway:
        sent = rig.account.emit()
        for body in bodies.values():
            rig.account.emit_raw(body)
        sent += rig.account.emit()
        assert ids(await rig.published(2)) == sent
        parts = await rig.latest("dead-letters")
    found = {}
    for key, part in parts.items():
        if "\t" not in key:
            letter = json.loads(part.headers["bridge_letter"])
            rest = [parts[f"{key}\t{n}"].value for n in range(1, letter.get("parts", 1))]
            reason = next(known for known in bodies if letter["reason"].startswith(known))
            found[reason] = b"".join([part.value, *rest])
    assert found == bodies
    assert {"feed/notes/notes/big", "feed/notes/notes/deep"} < parts.keys()
    assert gateway.metric("events_unpublishable_total", feed="notes") == 3


async def test_small_pages_of_a_backlog_are_published_while_the_next_is_awaited(rig):
    rig.sim.page_size = 2
    async with rig.running():
        pass
    sent = rig.account.emit(7)
    rig.sim.faults.inject(Delay(0), times=3)
    rig.sim.faults.inject(Hang())
    async with rig.running():
        assert ids(await rig.published(6)) == sent[:6]


async def test_a_fault_in_publishing_a_backlog_skips_no_event(rig, monkeypatch):
    faults, real = [ZeroDivisionError()], Repeats.admit

    def admit(self, events, now):
        if faults:
            raise faults.pop()
        return real(self, events, now)

    async with rig.running():
        pass
    sent = rig.account.emit(350)
    monkeypatch.setattr(Repeats, "admit", admit)
    async with rig.running():
        assert ids(await rig.published(including=sent[-1])) == sent
