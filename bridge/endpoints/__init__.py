"""The endpoint task: from the log to one receiver."""

from bridge.endpoints.courier import Attempt
from bridge.endpoints.state import remains_of
from bridge.endpoints.task import EndpointTask, Sources

__all__ = ["Attempt", "EndpointTask", "Sources", "remains_of"]
