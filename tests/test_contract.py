"""The AsyncAPI document, held against AsyncAPI's parser and against what a gateway really makes."""

import json

import pytest
from jsonschema import Draft7Validator

from bridge.config import Config
from bridge.contract.asyncapi import document
from bridge.contract.events import EVENT_TYPES
from bridge.contract.samples import sample_message
from dev.asyncapi import faults_of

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
