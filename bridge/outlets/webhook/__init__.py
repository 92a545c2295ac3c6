"""Signed webhooks."""

from bridge.delivery.kind import Outlet
from bridge.outlets.webhook.kind import WebhookKind
from bridge.outlets.webhook.settings import WebhookSettings

OUTLET = Outlet(WebhookSettings, WebhookKind)
