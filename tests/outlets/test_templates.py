"""A webhook's `body`, its rebuilt request, and sample events."""

import json

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from pydantic import SecretStr, ValidationError

from bridge.commands import Retry, TaskId
from bridge.config import load_file
from bridge.config.template import JsonTemplate
from bridge.contract.events import EVENT_TYPES
from bridge.contract.samples import default_type, sample_message, template_faults
from bridge.outlets.webhook.inspection import rebuilt_request, send_trial
from bridge.outlets.webhook.settings import WebhookSettings
from tests.harness import until
from tests.receiver import SECRET
from tests.runtime.test_commands import do

ANY_TEXT = st.text(st.characters() | st.sampled_from('"\\{}\ud800')) | st.just("{id}")
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | ANY_TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(ANY_TEXT, inner, max_size=3),
)


def rendered(structure, **data):
    event = json.dumps({"id": "e1", "data": data}).encode()
    return json.loads(JsonTemplate.of(structure).render(event).decode())


def webhook(**settings):
    return WebhookSettings(**{"url": "https://chat.example", "signed": False} | settings)


@given(ANY_TEXT, ANY_JSON)
def test_an_events_text_stays_text_and_a_lone_placeholder_keeps_its_type(text, value):
    text, value = json.loads(json.dumps([text, value]))
    structure = {"a": "<{data.text}> {{}}", "b": ["{data.value}", 1.5, True, None, {}], "{id}": ""}
    assert rendered(structure, text=text, value=value) == {
        "a": f"<{text}> {{}}",
        "b": [value, 1.5, True, None, {}],
        "{id}": "",
    }


def test_a_template_may_exceed_the_agents_cap_but_not_grow_without_bound():
    assert rendered("{data}", text="x" * 500_000) == {"text": "x" * 500_000}
    with pytest.raises(ValueError, match="longer than 8 MiB"):
        rendered(["{data}"] * 3_000, text="x" * 500_000)


def test_a_number_that_json_cannot_hold_makes_no_body():
    with pytest.raises(ValueError, match="JSON"):
        JsonTemplate.of(["{n}"]).render(b'{"n": 1e999}')


@pytest.mark.parametrize("body", ["hello {id}", '{"text": "{id}"}', {"text": "{id"}, {}, 7])
def test_a_body_that_is_no_structure_of_templates_is_refused(body):
    with pytest.raises(ValidationError, match="write"):
        webhook(body=body)


def test_only_an_unsigned_webhook_needs_no_secret():
    with pytest.raises(ValidationError, match="secret"):
        webhook(signed=True)


async def test_the_signature_covers_what_the_template_makes(receiver):
    endpoint = WebhookSettings(**receiver.endpoint(body={"text": "Note: {data.note.markdown}"}))
    trial = await send_trial(endpoint, sample_message(default_type(endpoint), "chat"))
    assert (trial.answer.outcome, trial.request) == ("hopeless", None)
    assert trial.answer.text == "the event has no field data.note.markdown"

    endpoint = endpoint.model_copy(update={"event_types": ("bridge.content.*",)})
    trial = await send_trial(endpoint, sample_message(default_type(endpoint), "chat"))
    [arrival] = receiver.accepted
    assert json.loads(arrival.body) == {"text": 'Note: # Plan\n\nA "sample" note ✓'}
    assert trial.request.body.encode() == arrival.body


@pytest.mark.parametrize("signed", [True, False])
async def test_a_rebuilt_request_is_what_was_sent_less_its_secrets(aiohttp_server, signed):
    seen = []

    async def echo(request):
        seen.append(dict(request.headers))
        return web.Response(status=201, text=f"thanks for {(await request.json())['key']}")

    app = web.Application()
    app.router.add_post("/path-secret", echo)
    url = (await aiohttp_server(app)).make_url("/path-secret?query-secret")
    endpoint = webhook(
        url=str(url),
        signed=signed,
        secret=SECRET,
        headers={"X-Key": "header-secret"},
        body={"key": SecretStr("body-secret"), "id": "{id}"},
    )
    trial = await send_trial(endpoint, message := sample_message("note.created", "chat"))
    [sent] = seen
    assert ("webhook-signature" in sent) == signed
    hidden = dict.fromkeys({"X-Key", "webhook-signature"} & sent.keys(), "[hidden]")
    request = rebuilt_request(endpoint, message, int(sent["webhook-timestamp"]))
    assert request.headers | {"Content-Length": sent["Content-Length"]} == sent | hidden
    assert request.url == f"{url.origin()}/[hidden]"
    assert json.loads(request.body) == {"key": "[hidden]", "id": message.id}
    assert (trial.answer.status, trial.answer.text) == (201, "thanks for [hidden]")


def test_every_type_has_a_sample_with_a_new_id():
    for type_ in (*EVENT_TYPES, "thread.created"):
        first, second = sample_message(type_, "chat"), sample_message(type_, "chat")
        assert json.loads(first.body)["type"] == first.type == type_
        assert json.loads(first.body)["id"] == first.id != second.id
    with pytest.raises(ValueError, match=r"did you mean bridge\.gap"):
        sample_message("bridge.gaps", "chat")


def test_a_template_is_tried_on_each_type_that_its_endpoint_takes():
    endpoint = webhook(body=["{data.note.markdown}"], event_types=["bridge.content.*"], filter="a")
    assert template_faults(endpoint) == {
        "bridge.content.updated": None,
        "bridge.content.removed": "the event has no field data.note.markdown",
    }
    assert template_faults(webhook()) == {}


async def test_a_template_in_a_file_is_sent_and_a_missing_field_makes_a_dead_letter(
    rig, receiver, monkeypatch
):
    monkeypatch.setenv("ROUTING_KEY", "{id}-key")
    path = rig.write_config(endpoints={"chat": receiver.endpoint(body="BODY")})
    written = '{text: " {data.note.id}", key: "${ROUTING_KEY}", rest: [5, "5", true, no, null]}'
    path.write_text(path.read_text().replace("BODY", written))
    async with rig.running(endpoints=load_file(path).endpoints):
        rig.account.emit_raw(b'{"id": "bare", "type": "note.created", "data": {}}')
        await receiver.has(rig.account.emit(note_id="n1"))
        [letter] = await until(lambda: rig.records("dead-letters"))
    assert "the event has no field data.note.id" in letter.headers["bridge_letter"].decode()
    [arrival] = receiver.arrivals
    rest = [5, "5", True, "no", None]
    assert json.loads(arrival.body) == {"text": " n1", "key": "{id}-key", "rest": rest}


async def test_a_gap_that_does_not_fit_shows_in_status_until_it_is_acknowledged(each_rig, receiver):
    rig = each_rig
    endpoints = {"chat": receiver.endpoint(body={"text": "{data.note.id}"})}
    async with rig.running(endpoints=endpoints) as gateway:
        rig.subscription.expire_cursors()
        await gateway.in_state("gap_not_sent", endpoint="chat")
        await receiver.has(sent := rig.account.emit())
    async with rig.running(endpoints=endpoints) as gateway:
        await gateway.in_state("gap_not_sent", endpoint="chat")
        assert (await do(gateway, TaskId("endpoint", "chat"), Retry())).ok
        await gateway.in_state("running", endpoint="chat")
    assert {arrival.id for arrival in receiver.arrivals} == set(sent)
    assert await rig.records("dead-letters") == []
