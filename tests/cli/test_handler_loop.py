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
            "POST", "/endpoints/hook/test", json={"type": "bridge.gp"}
        )
    first, second = receiver.arrivals
    assert (failed.code, first.type, second.type) == (1, "note.created", "note.trashed")
    for shown in "POST http://", "ce-type: note.created", first.body.decode(), "500\nKeyError":
        assert shown in failed.out
    for secret in SECRET, "a-key-for-the-receiver", first.headers["webhook-signature"]:
        assert secret not in failed.out + failed.err
    assert (fixed["outcome"]["ok"], fixed["answer"]["text"]) == (True, "indexed")
    assert (status, "did you mean bridge.gap" in typo["error"]) == (400, True)
