"""Agent requests: an event becomes one request to an agent, and its replies come into the log."""

from bridge.delivery.kind import Outlet
from bridge.outlets.agent.kind import AgentKind
from bridge.outlets.agent.settings import AgentSettings

OUTLET = Outlet(AgentSettings, AgentKind)
