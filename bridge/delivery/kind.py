"""What an endpoint task needs of each kind of endpoint. A failure is an outcome."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal, NamedTuple, Protocol

import msgspec

from bridge.config import Config, EndpointSettings
from bridge.events import Message
from bridge.task import Condition, Context

AttemptOutcome = Literal[
    "delivered",
    "rejected",  # the receiver answered, and would not take this message
    "unavailable",  # looks like an outage: no answer, 429, 502, 503 or 504
    "gone",  # 410: the receiver asks for nothing more
    "hopeless",  # no further try can help, or one would do harm
]


class Answer(msgspec.Struct, frozen=True, gc=False):
    outcome: AttemptOutcome
    status: int | None = None
    text: str = ""  # the start of a failure's body, or what went wrong. Never a secret
    retry_after: float | None = None
    advice: str = ""  # where "repair the receiver" would be wrong
    was_sent: bool = True  # False if it is done with no request, which proves nothing
    overflowed: bool = False  # a connection had to wait, since the receiver's listen queue was full

    def __str__(self) -> str:
        return ": ".join(str(part) for part in (self.status, self.text) if part)


class Sender(Protocol):
    async def send(self, message: Message) -> Answer:
        """One attempt. Each of its requests has a deadline."""


class EndpointKind(Protocol):
    """What makes one kind of endpoint. It exists as long as its task, running or not."""

    def open(self) -> AbstractAsyncContextManager[Sender]:
        """May raise `Blocked`."""

    def claims(self) -> list[str]:
        """What tells it from others when its name changes."""
        return []

    def changes(self, dead: Sequence[Message]) -> dict[str, bytes | None]:
        """State of its own, to commit with the position and with these dead letters."""
        return {}

    def condition(self) -> Condition | None:
        """Where it knows better than "down"."""
        return None

    def acknowledge(self) -> None:
        """An operator has seen its condition, and run `endpoints retry` or `resume`."""

    def figures(self) -> dict[str, float]:
        return {}


class Outlet(NamedTuple):
    """A kind of endpoint, as `bridge.outlet_table` knows it."""

    settings: type[EndpointSettings]
    build: Callable[[Context, Any], EndpointKind]  # given its own settings
    implied: Callable[[Config], Mapping[str, EndpointSettings]] = lambda config: {}  # by name
