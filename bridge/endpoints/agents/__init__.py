"""Agent requests: an event becomes one request to an agent, and its replies come into the log."""

from bridge.endpoints.agents.carrier import AgentCarrier
from bridge.endpoints.agents.following import Waits

__all__ = ["AgentCarrier", "Waits"]
