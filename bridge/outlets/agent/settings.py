"""The settings of an endpoint that turns events into requests to an agent."""

from collections.abc import Iterator
from typing import Annotated, ClassVar, Literal
from uuid import UUID

from pydantic import AfterValidator, SecretStr

from bridge.config.endpoints import EndpointSettings
from bridge.config.template import checked_template, render
from bridge.config.values import DAY, ApiUrl, Count, Duration, Token, in_clear, travels_in_clear


class AgentSettings(EndpointSettings):
    takes_own_events: ClassVar[bool] = False  # or a reply could bring on the next request
    publishes_events: ClassVar[bool] = True

    kind: Literal["agent_request"]
    api_url: ApiUrl
    agent_id: UUID
    api_key: Token
    body: Annotated[str, AfterValidator(checked_template)]
    follow_for: Duration = DAY
    waits_at_once: Count = 4

    def cautions(self, name: str) -> Iterator[str]:
        if travels_in_clear(self.api_url):
            yield in_clear(f"the key of endpoint {name}", "an https:// api_url")

    def render(self, event: bytes) -> str:
        """The request's text. Raises `ValueError`, naming the cause, if the template makes none."""
        return render(self.body, event)

    def routes(self) -> Iterator[tuple[str, str, SecretStr | None]]:
        yield "api_url", self.api_url, self.proxy

    def lives_with(self) -> str:
        """Endpoints of one service run together, since they may share a key's waits."""
        return self.api_url
