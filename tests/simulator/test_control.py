import pytest


@pytest.fixture
def control(sim, http):
    async def call(method, path, body=None, expect=200, **options):
        url = f"{sim.url}/simulator{path}"
        async with http.request(method, url, json=body, **options) as response:
            assert response.status == expect
            return await (response.json() if response.ok else response.text())

    return call


async def test_accounts_tokens_and_subscriptions_are_made_over_http(control):
    await control("POST", "/accounts", {"name": "a"})
    secret = (await control("POST", "/accounts/a/tokens"))["secret"]
    made = await control("POST", f"/tokens/{secret}/subscriptions", {"event_types": ["x"]})
    await control("POST", "/accounts/a/events", {"count": 5_001, "type": "x"})
    await control("POST", "/accounts/a/events")
    [listed] = await control("GET", "/subscriptions")
    assert (listed["id"], listed["heard"], listed["started"]) == (made["id"], 5_001, False)
    assert (await control("GET", "/counters"))["emitted"] == {"a": 5_002}


async def test_the_ledger_lists_what_a_reader_gets(control, reader):
    await control("POST", "/accounts/acme/traffic", {"rate": 1_000, "count": 5})
    await control("POST", "/accounts/acme/raw?id=raw", data=b'{"id":"raw"}')
    await control("POST", "/accounts/acme/repeat", {"id": "raw"})
    ledger = await control("GET", f"/subscriptions/{reader.subscription.id}/ledger")
    assert len(ledger) == 6
    assert (await reader.read()).ids == [*ledger, "raw"]


async def test_notes_are_added_edited_and_trashed_over_http(control, reader):
    notes = "/accounts/acme/notes"
    note = await control("POST", notes, {"markdown": "New", "thread_id": "ideas"})
    await control("PUT", f"{notes}/{note['id']}", {"markdown": "Edited"})
    await control("PUT", f"{notes}/{note['id']}", {"markdown": "By another", "announce": False})
    assert (await reader.call("GET", f"/notes/{note['id']}"))["markdown"] == "By another"
    await control("DELETE", f"{notes}/{note['id']}")
    await control("POST", "/accounts/acme/fill", {"notes": 2, "announce": False})
    about = {"thread": {"id": "ideas"}, "note": {"id": note["id"]}}
    assert [(event["type"], event["data"]) for event in (await reader.read())["events"]] == [
        (f"note.{change}", about) for change in ("created", "updated", "trashed")
    ]
    assert [each["trashed"] for each in await control("GET", notes)] == [True, False, False]
    assert "no such note" in await control("DELETE", f"{notes}/typo", expect=404)
    assert "markdown" in await control("POST", notes, {}, expect=400)


async def test_with_real_notes_an_emitted_event_names_a_note_that_agrees(sim, control, reader):
    sim.real_notes = True
    for type_, trashed in ("note.updated", False), ("note.trashed", True):
        await control("POST", "/accounts/acme/events", {"type": type_, "notes": 1})
        [event] = (await reader.read())["events"]
        assert (await reader.call("GET", f"/notes/{event['data']['note']['id']}"))[
            "trashed"
        ] is trashed


async def test_trouble_is_started_and_ended_over_http(control, reader):
    fault = {"fault": {"kind": "refuse", "code": "timed_out"}, "probability": 1}
    for path, body, code in [
        ("/faults", fault, "timed_out"),
        ("/accounts/acme/block", {"condition": "pro_required"}, "pro_required"),
        (f"/tokens/{reader.token.secret}/block", {"condition": "token_expired"}, "token_expired"),
        (f"/subscriptions/{reader.subscription.id}/pause", {"by_owner": True}, "paused_by_owner"),
    ]:
        await control("POST", path, body)
        assert (await reader.read())["code"] == code
        await control("DELETE", path)
        assert (await reader.read()).status == 200
    counters = await control("GET", "/counters")
    assert counters["by_status"] == {"200": 5, "503": 1, "403": 1, "401": 1, "409": 1}
    assert (await control("GET", "/calls"))[-1]["query"]["wait"] == "0"


async def test_cursors_are_expired_over_http(control, reader):
    await control("POST", "/clock", {"seconds": 8 * 86_400})
    reader.cursor = (await reader.read())["details"]["resync_cursor"]
    await control("POST", f"/subscriptions/{reader.subscription.id}/expire")
    assert (await reader.read()).status == 410


async def test_a_mistake_is_named(control, account):
    assert "cuont" in await control("POST", "/accounts/acme/events", {"cuont": 1}, expect=400)
    assert "exists" in await control("POST", "/accounts", {"name": "acme"}, expect=400)
    assert "no such account" in await control("POST", "/accounts/b/events", expect=404)
