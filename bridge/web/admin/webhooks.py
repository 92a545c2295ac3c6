"""For whoever writes a receiver: send it a sample, or see the request for an event in the log."""

from difflib import get_close_matches
from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import Meta

from bridge.commands import Outcome, TaskId
from bridge.contract.events import EVENT_TYPES
from bridge.contract.samples import default_type, sample_message
from bridge.outlets.webhook.inspection import RebuiltRequest, rebuilt_request, send_trial
from bridge.outlets.webhook.settings import WebhookSettings
from bridge.runtime.operations import Conflict, Receipt
from bridge.task import Blocked
from bridge.web.admin.finding import EventAtEndpoint, find_for_endpoint
from bridge.web.admin.route import AdminRequest, Ask, Route

_TYPO = 0.88  # likeness to a known type. ThreadPage may have others, so those are sent


class Test(Ask, frozen=True):
    type: Annotated[str, Meta(max_length=1_000)] | None = None


class TestAnswer(msgspec.Struct, frozen=True):
    status: int | None
    text: str
    seconds: float


class TestReceipt(Receipt, frozen=True):
    request: RebuiltRequest | None  # None if the template could make none
    answer: TestAnswer


class Rebuilt(msgspec.Struct, frozen=True):
    """Made from today's settings, less their secrets. The request that was sent is not kept."""

    method: str
    url: str
    headers: dict[str, str]
    body: str
    rebuilt: bool = True


async def test(request: AdminRequest, ask: Test) -> TestReceipt:
    name = request.path["name"]
    endpoint = _webhook(request, name)
    type_ = default_type(endpoint) if ask.type is None else ask.type
    if type_ not in EVENT_TYPES and (near := get_close_matches(type_, EVENT_TYPES, 1, _TYPO)):
        raise web.HTTPBadRequest(text=f"that is not a type of event; did you mean {near[0]}?")
    try:
        message = sample_message(type_, name)
    except ValueError as error:
        raise web.HTTPBadRequest(text=str(error)) from None
    try:
        trial = await send_trial(endpoint, message)
    except Blocked as error:
        raise Conflict(str(error)) from None
    answer = trial.answer
    delivered = answer.outcome == "delivered"
    report = f"{message.id} {answer.outcome} after {1000 * trial.seconds:,.0f} ms: "
    report += str(answer.status if delivered else answer)
    if answer.advice:
        report = f"{report.rstrip('.')}. {answer.advice}"
    receipt = await request.operations.record(
        TaskId("endpoint", name),
        f"endpoints test {name} --type {message.type}",
        Outcome(delivered, report),
    )
    shown = TestAnswer(answer.status, answer.text, trial.seconds)
    return TestReceipt(receipt.id, receipt.outcome, trial.request, shown)


async def rebuild(request: AdminRequest, ask: EventAtEndpoint) -> Rebuilt:
    if not request.sees_contents:
        raise web.HTTPForbidden(text="a viewer is not shown requests: they hold the event's body")
    endpoint = _webhook(request, ask.endpoint)
    found = await find_for_endpoint(request, ask)
    try:
        rebuilt = rebuilt_request(endpoint, found.message)
    except ValueError as error:
        raise Conflict(str(error)) from None
    return Rebuilt(rebuilt.method, rebuilt.url, rebuilt.headers, rebuilt.body)


def _webhook(request: AdminRequest, name: str) -> WebhookSettings:
    endpoint = request.settings_of(name)
    if not isinstance(endpoint, WebhookSettings):
        raise Conflict(f"that is only for a webhook, and {name} is not one")
    return endpoint


ROUTES = [
    Route("POST", "/endpoints/{name}/test", "Send a webhook one sample event", test),
    Route("GET", "/events/{id}/request", "The request that a webhook gets for an event", rebuild),
]
