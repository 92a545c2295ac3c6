"""The settings of agent requests and of readers: two more ways out of the log."""

from typing import Annotated, ClassVar, Literal
from uuid import UUID

from pydantic import AfterValidator

from bridge.config.endpoints import Endpoint, EndpointSettings
from bridge.config.kafka import Tls
from bridge.config.selection import Selection
from bridge.config.template import checked_template
from bridge.config.values import DAY, AdminToken, ApiUrl, Count, Duration, Token


class AgentEndpoint(EndpointSettings):
    takes_own_events: ClassVar[bool] = False  # or a reply could bring on the next request

    kind: Literal["agent_request"]
    api_url: ApiUrl
    agent_id: UUID
    api_key: Token
    body: Annotated[str, AfterValidator(checked_template)]
    follow_for: Duration = DAY
    waits_at_once: Count = 4
    tls: Tls | None = None


class ReaderSettings(Selection):
    token: AdminToken
    polls_at_once: Count = 1_000


def endpoint_model(settings: object) -> type[Endpoint | AgentEndpoint]:
    is_agent = isinstance(settings, dict) and settings.get("kind") == "agent_request"
    return AgentEndpoint if is_agent or isinstance(settings, AgentEndpoint) else Endpoint
