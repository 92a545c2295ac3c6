"""Shows a person what a webhook is sent, and what it answers. Secrets read `[hidden]`."""

import time

import msgspec
from yarl import URL

from bridge.delivery.kind import Answer
from bridge.events import Message
from bridge.http.pool import common_headers
from bridge.outlets.webhook.headers import Headers
from bridge.outlets.webhook.kind import open_webhook
from bridge.outlets.webhook.settings import WebhookSettings

_HIDDEN = "[hidden]"


class RebuiltRequest(msgspec.Struct, frozen=True):
    """Made from today's settings. The request that was sent is not kept."""

    method: str
    url: str
    headers: dict[str, str]
    body: str


class Trial(msgspec.Struct, frozen=True):
    request: RebuiltRequest | None  # None if the template could make none
    answer: Answer  # with the start of the body, for a success too
    seconds: float


def rebuilt_request(
    endpoint: WebhookSettings, message: Message, sent_at: float | None = None
) -> RebuiltRequest:
    """Raises `ValueError`, naming the cause, if the template cannot render this event."""
    url = URL(endpoint.url.get_secret_value(), encoded=True)
    body = endpoint.render(message.body, hide_secrets=True)
    lines = Headers(endpoint).lines(message, body).splitlines()
    headers = common_headers(url) | dict(line.split(": ", 1) for line in lines)
    hidden = [*endpoint.headers]
    hidden += ["webhook-signature"] * endpoint.signed  # with it, a reader could send the event
    headers |= dict.fromkeys(hidden, _HIDDEN)
    if endpoint.oauth:
        headers["Authorization"] = f"Bearer {_HIDDEN}"
    if sent_at is not None:
        headers["webhook-timestamp"] = str(int(sent_at))
    shown = f"{url.origin()}/{_HIDDEN if url.raw_path_qs != '/' else ''}"
    return RebuiltRequest("POST", shown, headers, body.decode(errors="replace"))


async def send_trial(endpoint: WebhookSettings, message: Message) -> Trial:
    """One attempt, outside the endpoint's queue. Raises `Blocked` for unusable TLS files."""
    try:
        request = rebuilt_request(endpoint, message)
    except ValueError as error:
        return Trial(None, Answer("hopeless", text=str(error)), 0.0)
    async with open_webhook(endpoint) as webhook:
        webhook.quotes_successes, started = True, time.monotonic()
        return Trial(request, await webhook.send(message), time.monotonic() - started)
