"""Sample events, for trying a receiver or a template. Each has a new ID, and is in no log."""

import re
import time
import uuid
from difflib import get_close_matches

import msgspec

from bridge.config import EndpointSettings
from bridge.contract.events import EVENT_TYPES, TEST, EventType, TestData, ThreadPageData
from bridge.events import GAP, OWN_PREFIX, Message, endpoint_source
from bridge.filters import Filter
from bridge.outlets.agent.settings import AgentSettings
from bridge.outlets.webhook.settings import WebhookSettings

_FEED = "/feeds/sample"
_THREADPAGE_TYPE = re.compile(r"[a-z_]{1,50}(\.[a-z_]{1,50}){1,3}")


def sample_message(type_: str, endpoint_name: str) -> Message:
    """Raises `ValueError`, which lists the types, for one that no event can have."""
    origin, _, data, subject = EVENT_TYPES.get(type_) or _other_type(type_)
    sources = {"feed": _FEED, "content": f"{_FEED}/content", "request": endpoint_source("triage")}
    event_id = f"bridge_sample_{uuid.uuid4().hex}"
    data = TestData(endpoint_name) if type_ == TEST else data
    body = msgspec.json.encode({"id": event_id, "type": type_, "data": data})
    source = sources.get(origin) or endpoint_source(endpoint_name)
    account = "sample" if origin != "endpoint" else None
    return Message(event_id, type_, source, subject, None, time.time(), body, account=account)


def default_type(endpoint: EndpointSettings) -> str:
    """What `endpoints test` sends. A template is written for the events that its endpoint takes."""
    has_template = isinstance(endpoint, WebhookSettings) and endpoint.body
    return next(iter(_sample_types(endpoint)), TEST) if has_template else TEST


def template_faults(endpoint: EndpointSettings) -> dict[str, str | None]:
    """For each type that the endpoint takes, why its template fails on a sample, or None.

    It is empty for an endpoint with no template. A real event of ThreadPage may have more fields.
    """
    if not (isinstance(endpoint, WebhookSettings | AgentSettings) and endpoint.body):
        return {}
    faults: dict[str, str | None] = {}
    for type_ in _sample_types(endpoint):
        try:
            endpoint.render(sample_message(type_, "sample").body)
            faults[type_] = None
        except ValueError as error:
            faults[type_] = str(error)
    return faults


def _sample_types(endpoint: EndpointSettings) -> list[str]:
    """Whatever its `feeds` and `filter`, which a sample would seldom pass."""
    takes = Filter(endpoint.model_copy(update={"feeds": None, "filter": None})).takes
    named = filter(_is_threadpages, endpoint.event_types or ())
    types = dict.fromkeys([*named, *EVENT_TYPES])
    return [each for each in types if each not in (GAP, TEST) and takes(sample_message(each, ""))]


def _is_threadpages(type_: str) -> bool:
    return bool(_THREADPAGE_TYPE.fullmatch(type_)) and not type_.startswith(OWN_PREFIX)


def _other_type(type_: str) -> EventType:
    """ThreadPage has more types than its documents here show."""
    if not _is_threadpages(type_):
        nearest = get_close_matches(type_[:100], EVENT_TYPES, n=1)
        hint = f"; did you mean {nearest[0]}?" if nearest else "."
        raise ValueError(f"that is not a type of event{hint} Types are {', '.join(EVENT_TYPES)}")
    note = EVENT_TYPES["note.created"]
    assert isinstance(note.example, ThreadPageData)
    if type_.startswith("note."):
        return note
    thread = note.example.thread
    if type_.startswith("thread.") and thread:
        return note._replace(example=ThreadPageData(thread=thread), subject=thread.id)
    return note._replace(example=ThreadPageData(), subject=None)
