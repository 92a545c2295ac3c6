"""Every refusal has ThreadPage's flat error body, and its status comes from one table."""

import uuid
from typing import Literal

import orjson
from aiohttp import web

MANAGE_URL = "https://threadpage.invalid/settings/connections"

Condition = Literal[
    "invalid_token",
    "token_expired",
    "read_not_allowed",
    "connection_paused",
    "pro_required",
    "cloud_required",
    "entitlement_required",
    "reconnect_required",
    "quota_exhausted",
]

_ERRORS = {
    "invalid_token": (401, "This token is not valid."),
    "token_expired": (401, "This token has expired; its owner can renew it."),
    "read_not_allowed": (403, "This connection may not read."),
    "not_found": (404, "There is no such thing."),
    "subscription_paused": (409, "This subscription is paused."),
    "paused_by_owner": (409, "The owner paused this subscription."),
    "operation_id_reused": (409, "This Operation-Id was used for another request."),
    "context_changed": (409, "This list has changed: start again without the cursor."),
    "cursor_expired": (410, "This cursor is too old, or from another feed."),
    "rate_limited": (429, "A limit has been reached."),
    "quota_exhausted": (429, "This month's quota is used."),
    "timed_out": (503, "The call took too long."),
    # ThreadPage documents these codes, but not their statuses.
    "connection_paused": (403, "The owner paused this connection."),
    "pro_required": (403, "This needs the Pro plan."),
    "cloud_required": (403, "This needs Sync."),
    "entitlement_required": (403, "The account's plan does not include this."),
    "reconnect_required": (403, "The owner must connect again."),
    # ThreadPage documents neither the code nor the status of these.
    "user_agent_required": (403, "Name your program in the User-Agent header."),
    "invalid_request": (422, "The request is not valid."),
}


class ApiError(Exception):
    """A refusal. A code outside the table is a 500 unless a status is given."""

    def __init__(
        self,
        code: str,
        details: dict[str, object] | None = None,
        *,
        status: int | None = None,
        message: str | None = None,
    ) -> None:
        usual_status, usual_message = _ERRORS.get(code, (500, "Something went wrong."))
        super().__init__(message or usual_message)
        self.code = code
        self.status = status or usual_status
        self.details = details or {}

    def response(self) -> web.Response:
        body = {
            "code": self.code,
            "message": str(self),
            "retryable": self.code == "rate_limited" or self.status >= 500,
            "diagnostic_id": uuid.uuid4(),
            "details": self.details,
        }
        response = json_response(body, self.status)
        if "retry_after" in self.details:
            response.headers["Retry-After"] = str(self.details["retry_after"])
        return response


def json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(body=orjson.dumps(value), status=status, content_type="application/json")
