"""Agent requests: an event becomes one request to an agent, and its replies come into the log."""

from bridge.outlets.agent.following import Waits
from bridge.outlets.agent.kind import AgentKind

__all__ = ["AgentKind", "Waits"]
