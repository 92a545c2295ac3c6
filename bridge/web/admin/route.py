"""A route is a typed function. Its types both validate requests and describe them."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, get_type_hints

import msgspec
from msgspec import Meta

from bridge.commands import TaskId, TaskKind
from bridge.config import EndpointSettings
from bridge.runtime import Gateway
from bridge.runtime.operations import TASK_NAME, Conflict, Operations, connected, ensure_known
from bridge.runtime.plans import EndpointPlan
from bridge.runtime.task_set import ReplicaServices
from bridge.web.admin.callers import Caller

WAIT_SECONDS = 10.0  # for a command's owner, before the answer is "still queued"

Name = Annotated[str, Meta(pattern=rf"^{TASK_NAME.pattern}$(?!\n)")]
Limit = Annotated[int, Meta(ge=1, le=200)]
Offset = Annotated[int, Meta(ge=0, le=10**9)]
OffsetCursor = Annotated[str, Meta(pattern="^[0-9]{1,19}$")]
Text = Annotated[str, Meta(min_length=1, max_length=1_000)]
Search = Annotated[str, Meta(max_length=200, description="Part of a name, in any case")]
Moment = Annotated[float, Meta(ge=0, le=2**33, description="Seconds since 1970, UTC")]


class Ask(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The query of a GET, or the body of a POST."""


class Problem(msgspec.Struct, frozen=True):
    error: str


@dataclass(frozen=True)
class AdminRequest:
    gateway: Gateway
    path: Mapping[str, str]
    caller: Caller

    @property
    def services(self) -> ReplicaServices:
        return connected(self.gateway)

    @property
    def operations(self) -> Operations:
        return Operations(self.gateway, WAIT_SECONDS, self.caller.name)

    @property
    def sees_contents(self) -> bool:
        """A body may hold a note's text, or an agent's reply that quotes it."""
        return self.caller.role == "operator"

    def task(self, kind: TaskKind) -> TaskId:
        return TaskId(kind, self.path["name"])

    def ensure_account(self, account: str | None) -> None:
        config = self.gateway.config
        if account not in config.refused:
            ensure_known("account", account, config.accounts)

    def settings_of(self, endpoint: str) -> EndpointSettings:
        task = self.operations.home_of(TaskId("endpoint", endpoint)).task
        plan = self.gateway.plans.get(task)
        if not isinstance(plan, EndpointPlan):
            raise Conflict(f"this replica's file does not have {endpoint} yet: ask another replica")
        return plan.endpoint


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    summary: str
    handler: Callable[[AdminRequest, Any], Awaitable[object]]

    @property
    def takes(self) -> type[Ask]:
        ask: type[Ask] = get_type_hints(self.handler)["ask"]
        return ask

    @property
    def gives(self) -> Any:
        return get_type_hints(self.handler)["return"]
