"""The endpoint task: from the log to one receiver."""

from bridge.delivery.send_loop import Attempt
from bridge.delivery.state import remains_of
from bridge.delivery.task import EndpointTask, Sources

__all__ = ["Attempt", "EndpointTask", "Sources", "remains_of"]
