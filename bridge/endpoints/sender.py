"""What an endpoint task needs of whatever carries its messages. A failure is an outcome."""

from typing import Literal, Protocol

import msgspec

from bridge.events import Message

Outcome = Literal[
    "delivered",
    "rejected",  # the receiver answered, and would not take this message
    "unavailable",  # looks like an outage: no answer, 429, 502, 503 or 504
    "gone",  # 410: the receiver asks for nothing more
]


class Answer(msgspec.Struct, frozen=True, gc=False):
    outcome: Outcome
    status: int | None = None
    text: str = ""  # the start of a failure's body, or what went wrong. Never a secret
    retry_after: float | None = None


class Sender(Protocol):
    async def send(self, message: Message) -> Answer:
        """One attempt, within a deadline."""
