"""The endpoint task: from the log to one receiver."""

from bridge.delivery.send_loop import Attempt
from bridge.delivery.state import remains_of
from bridge.delivery.task import EndpointTask, OnAttempt, Sources

__all__ = ["Attempt", "EndpointTask", "OnAttempt", "Sources", "remains_of"]
