"""The AsyncAPI document, held against AsyncAPI's parser and against what a gateway really makes."""

import json

import pytest
from jsonschema import Draft7Validator

from bridge.config import Config
from bridge.contract.asyncapi import document
from bridge.contract.events import EVENT_TYPES, TEST
from bridge.contract.samples import sample_message
from bridge.outlets.webhook.inspection import send_trial
from bridge.outlets.webhook.settings import WebhookSettings
from dev.asyncapi import faults_of
from tests.harness import until

OPEN_SHAPES = ("other", "note.", "NoteContent", "ThreadPageData", "Item")  # ThreadPage's own
HTTP_HEADERS = {"host", "user-agent", "accept-encoding", "content-length"}


def test_asyncapis_parser_accepts_the_document():
    assert faults_of(document("threadpage")) == []


def test_every_topic_of_the_gateway_has_a_channel():
    topics = Config(accounts={"acme": {"token": "tp_1"}}).own_topics
    addresses = {each["address"] for each in document(topics.name)["channels"].values()}
    assert addresses == {topics.events, *topics.reserved, None}


class Judge:
    """Stricter than the document: a field or header that it does not list is a fault."""

    def __init__(self, name):
        self.document = document(name)
        for name, schema in self.document["components"]["schemas"].items():
            if not name.startswith(OPEN_SHAPES):
                schema["additionalProperties"] = False

    def errors(self, schema, value):
        rooted = {"allOf": [schema], "components": self.document["components"]}
        return [error.message for error in Draft7Validator(rooted).iter_errors(value)]

    def message(self, channel, headers, payload):
        """The name of the one message of the channel that this is."""
        messages = self.document["channels"][channel]["messages"]
        fitting = [name for name, m in messages.items() if not self.errors(m["headers"], headers)]
        assert len(fitting) == 1, (channel, headers)
        assert self.errors(messages[fitting[0]]["payload"], payload) == []
        return fitting[0]

    def record(self, channel, record):
        headers = {name: value.decode() for name, value in record.headers.items()}
        return self.message(channel, headers, record.value and json.loads(record.value))

    def webhook(self, arrival):
        headers = {
            k.lower(): v for k, v in arrival.headers.items() if k.lower() not in HTTP_HEADERS
        }
        return self.message("webhooks", headers, json.loads(arrival.body))


def test_samples_keep_to_the_contract():
    judge = Judge("threadpage")
    for name, message in judge.document["channels"]["webhooks"]["messages"].items():
        sample = sample_message(name if name in EVENT_TYPES else "thread.created", "hooks")
        assert judge.errors(message["payload"], json.loads(sample.body)) == []
    with pytest.raises(AssertionError):
        judge.message("events", {"ce_type": "note.created"}, {})


async def test_real_records_and_webhooks_of_every_type_keep_to_the_contract(
    each_rig, receiver, agents
):
    rig, library, judge = each_rig, each_rig.account.library, Judge(each_rig.name)
    agents.on_accept = lambda request: request.change("settled", "responded", ["Done"])
    feeds = {"notes": {"mirror_notes": True, "event_types": ["thread.created"]}}
    endpoints = {
        "all": receiver.endpoint(event_types=["*", "bridge.request.*", "bridge.content.*"]),
        "triage": agents.endpoint(event_types=["note.created"]),
        "broken": agents.endpoint(event_types=["note.created"], body="{no.such.field}"),
    }

    def arrived():
        return {each.type for each in receiver.accepted}

    library.fill(2)
    async with rig.running(feeds, endpoints=endpoints):
        await until(lambda: "bridge.content.updated" in arrived())
        kept, trashed = library.notes.values()
        library.edit(kept, "Edited")
        library.add_note(kept.thread, "New")
        library.trash(trashed)
        rig.account.emit(type="thread.created")
        await until(lambda: {"thread.created", "bridge.content.removed"} <= arrived())
        rig.subscription.expire_cursors()
        await send_trial(WebhookSettings(**receiver.endpoint()), sample_message(TEST, "all"))
        await until(lambda: arrived() >= set(EVENT_TYPES))
        [letter, *_] = await until(lambda: rig.records("dead-letters"))

    assert {judge.webhook(each) for each in receiver.accepted} == {*EVENT_TYPES, "other"}
    for channel in ("events", "content", "notes", "dead-letters"):
        found = {judge.record(channel, record) for record in await rig.records(channel)}
        assert found == judge.document["channels"][channel]["messages"].keys()
    description = json.loads(letter.headers["bridge_letter"])
    assert judge.errors({"$ref": "#/components/schemas/Letter"}, description) == []
