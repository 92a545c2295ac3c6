import asyncio

import pytest

from bridge.simulator import steady_traffic

DAY = 86_400


async def test_a_read_without_a_cursor_starts_from_now(account, reader):
    account.emit()
    reader.cursor = None
    assert (await reader.read()).ids == []
    later = account.emit()
    assert (await reader.read()).ids == later


async def test_a_backlog_comes_in_ordered_pages(sim, account, reader):
    sim.page_size = 2
    ids = account.emit(4)
    pages = [await reader.read() for _ in range(3)]
    assert [page.ids for page in pages] == [ids[:2], ids[2:], []]
    assert [page["has_more"] for page in pages] == [True, False, False]


async def test_an_event_has_one_id_in_every_subscription_that_hears_it(sim, account, new_reader):
    everything, trash = await new_reader(), await new_reader(event_types=["note.trashed"])
    stranger = await new_reader(sim.add_account().add_token())
    updated, trashed = account.emit(), account.emit(type="note.trashed")
    assert (await everything.read()).ids == everything.subscription.ledger == updated + trashed
    assert (await trash.read()).ids == trash.subscription.ledger == trashed
    assert (await stranger.read()).ids == []


async def test_events_name_the_chosen_notes(account, reader):
    ids = account.emit(6, notes=3) + account.emit(note_id="mine")
    notes = [event["data"]["note"]["id"] for event in (await reader.read())["events"]]
    assert (len(set(notes[:6])), notes[6]) == (3, "mine")
    assert len(reader.subscription.body(ids[0])) == 350


async def test_a_raw_event_passes_untouched(account, reader):
    body = b'{ "id":"x", "n":1e999, "s":"\\ud800\xff" }'
    account.emit_raw(body, id="x")
    account.emit_raw(b"7")
    assert body + b",7]" in (await reader.get(after=reader.cursor)).body
    assert reader.subscription.ledger == ["x"]


async def test_a_waiting_poll_returns_with_the_first_event(account, reader):
    poll = await reader.start_poll()
    ids = account.emit()
    assert (await poll).ids == ids


async def test_a_poll_ends_empty_when_its_wait_is_over(sim, reader):
    poll = await reader.start_poll()
    sim.clock.advance(25)
    assert (await poll).ids == []


async def test_a_newer_poll_takes_over_only_if_it_waits(account, reader):
    cursor, older = reader.cursor, await reader.start_poll()
    await reader.get(after=cursor)
    assert reader.subscription.waiting
    newer = asyncio.create_task(reader.get(after=cursor, wait=25), name="newer")
    assert ((await older).ids, (await older)["cursor"]) == ([], cursor)
    ids = account.emit()
    assert (await newer).ids == ids


async def test_a_settling_note_holds_later_events_back(sim, account, reader):
    sim.settle = 20
    ids = account.emit() + account.emit(type="note.trashed")
    poll = await reader.start_poll()
    sim.clock.advance(19.9)
    assert (await poll).ids == ids


async def test_a_cursor_lives_seven_days_and_an_empty_page_renews_it(sim, account, reader):
    first = reader.cursor
    sim.clock.advance(7 * DAY - 60)
    assert (await reader.read()).status == 200
    sim.clock.advance(120)
    missed = account.emit()
    expired = await reader.get(after=first)
    assert expired.error == (410, "cursor_expired")
    later = account.emit()
    assert (await reader.get(after=expired["details"]["resync_cursor"])).ids == later
    assert (await reader.read()).ids == missed + later


async def test_foreign_altered_and_revoked_cursors_are_expired(reader, new_reader):
    for cursor in (await new_reader()).cursor, "1" + reader.cursor, "", "é.é.é":
        assert (await reader.get(after=cursor)).error == (410, "cursor_expired")
    poll = await reader.start_poll()
    reader.subscription.expire_cursors()
    assert (await poll).error == (410, "cursor_expired")


async def test_only_the_latest_events_are_kept(sim, account, reader):
    sim.keep_events = 50
    for _ in range(20):
        ids = account.emit(3)
        assert (await reader.read()).ids == ids
    ids = account.emit(51)
    assert (await reader.read()).error == (410, "cursor_expired")
    assert reader.subscription.ledger == ids[1:]


async def test_events_past_retention_are_dropped(sim, account, reader):
    sim.retention = 60
    account.emit()
    sim.clock.advance(61)
    assert (await reader.read()).error == (410, "cursor_expired")


async def test_repeats_reach_the_reader_but_not_the_ledger(sim, account, reader):
    sim.repeats = 0.5
    ids = account.emit(40)
    account.repeat(ids[0])
    got = (await reader.read()).ids
    assert 50 < len(got) < 72
    assert got[-1] == ids[0]
    assert list(dict.fromkeys(got)) == reader.subscription.ledger == ids


async def test_a_paused_feed_keeps_its_events_until_resumed(account, reader):
    poll = await reader.start_poll()
    reader.subscription.pause()
    ids = account.emit()
    assert (await poll).error == (409, "subscription_paused")
    assert (await reader.resume()).status == 200
    assert (await reader.read()).ids == ids


async def test_only_the_owner_lifts_the_owners_pause(reader):
    reader.subscription.pause(by_owner=True)
    assert (await reader.resume()).error == (await reader.read()).error == (409, "paused_by_owner")
    reader.subscription.resume()
    assert (await reader.read()).status == 200


@pytest.mark.parametrize("wait", ["26", "-1", "1.5", "soon"])
async def test_a_wait_out_of_range_is_refused(reader, wait):
    assert (await reader.read(wait)).error == (422, "invalid_request")


async def test_steady_traffic_emits_its_count_in_mixed_types(account, reader):
    await steady_traffic(account, 10_000, count=90)
    events = (await reader.read())["events"]
    assert len(events) == 90
    assert len({event["type"] for event in events}) > 1


async def test_state_and_address_survive_an_outage(sim, account, reader):
    url = sim.api_url
    await sim.__aexit__()
    ids = account.emit()
    await sim.__aenter__()
    assert (sim.api_url, (await reader.read()).ids) == (url, ids)
