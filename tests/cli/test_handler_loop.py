"""Writing a receiver: send a sample, see the request and the answer, fix the code, send again."""

from aiohttp import web

from tests.operating import TOKEN, Operator
from tests.receiver import SECRET


async def test_a_sample_of_any_type_shows_the_request_and_the_answer(rig, receiver):
    hook = receiver.endpoint(headers={"X-Api-Key": "a-key-for-the-receiver"})
    async with rig.running(admin_token=TOKEN, endpoints={"hook": hook}) as gateway:
        operator = Operator(gateway)
        receiver.answer = lambda _: web.Response(status=500, text="KeyError: 'title'")
        failed = await operator("endpoints", "test", "--type", "note.created")
        receiver.answer = lambda _: web.Response(text="indexed")
        fixed = await operator.post("/endpoints/hook/test", type="note.trashed")
        status, typo = await operator.ask(
            "POST", "/endpoints/hook/test", json={"type": "note.create"}
        )
    first, second = receiver.arrivals
    assert (failed.code, first.type, second.type) == (1, "note.created", "note.trashed")
    for shown in "POST http://", "ce-type: note.created", first.body.decode(), "500\nKeyError":
        assert shown in failed.out
    for secret in SECRET, "a-key-for-the-receiver", first.headers["webhook-signature"]:
        assert secret not in failed.out + failed.err
    assert (fixed["outcome"]["ok"], fixed["answer"]["text"]) == (True, "indexed")
    assert (status, "did you mean note.created" in typo["error"]) == (400, True)


async def test_one_event_is_sent_again_and_a_replay_says_how_its_events_ended(each_rig, receiver):
    rig, hook = each_rig, receiver.endpoint(retry_schedule=[])
    async with rig.running(admin_token=TOKEN, endpoints={"hook": hook}) as gateway:
        operator = Operator(gateway)
        first, second, third = sent = rig.account.emit(3)
        await receiver.has(sent)
        again = await operator.does("events", "resend", second, "--endpoint", "hook")
        assert again.out == f"{second} delivered: 200\n"
        assert receiver.delivered[3:] == [second]
        assert "bridge-replay" in receiver.accepted[3].headers

        receiver.answer = lambda arrival: 400 if arrival.id == third else 200
        replay = await operator("endpoints", "replay", "hook", "--since", "1h")
        assert replay.code == 1
        assert "Of 3 events: 2 delivered, 0 waiting for a retry, 1 dead." in replay.err
        request = await operator.get(f"/events/{first}/request", endpoint="hook")
    assert (request["rebuilt"], request["body"].encode()) == (True, rig.subscription.body(first))


async def test_resending_an_event_that_is_still_owed_never_delivers_it_twice(rig, receiver):
    receiver.answer, hook = 500, receiver.endpoint(retry_schedule=["9h"])
    async with rig.running(admin_token=TOKEN, endpoints={"hook": hook}) as gateway:
        operator = Operator(gateway)
        failing, behind = rig.account.emit(2, note_id="n")
        await gateway.reads(2, "endpoint_parked_events", endpoint="hook")
        refusal = await operator("events", "resend", behind)
        assert (refusal.code, "has not been sent to hook yet" in refusal.err) == (1, True)
        receiver.answer = 200
        assert "delivered: 200" in (await operator.does("events", "resend", failing)).out
        await gateway.reads(0, "endpoint_backlog_events", endpoint="hook")
    assert receiver.delivered == [failing, behind]


async def test_an_accounts_dead_letters_are_taken_together_and_a_typo_is_no_empty_list(rig):
    async with rig.running({"notes": {}, "more": {}}, admin_token=TOKEN) as gateway:
        operator = Operator(gateway)
        rig.account.emit_raw(b"[1]")
        for feed in "notes", "more":
            await gateway.reads(1, "feed_dead_letters", feed=feed)
        ran = await operator.does("dead-letters", "discard", "--account", "acme", "--all", "-y")
        assert "2 of 2" in ran.out
        for query in "events?account=acne", "dead-letters?account=acne", "audit?by=admin_tokn":
            status, answer = await operator.ask("GET", f"/{query}")
            assert (status, "did you mean" in answer["error"]) == (404, True), query
