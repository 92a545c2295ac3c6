"""A gap that a template cannot render. It is shown in status until an operator acknowledges it.

A dead letter would be of no use: no corrected template for notes could send it either.
"""

from datetime import UTC, datetime

import msgspec

from bridge.delivery.kind import Answer, Sender
from bridge.events import GAP, Message
from bridge.task import Condition, Context

_KEY = "unsent_gaps"


class _Unsent(msgspec.Struct, frozen=True):
    """The newest one, and how many there were."""

    count: int
    event_id: str
    time: float


class UnsentGaps:
    def __init__(self, context: Context) -> None:
        stored = context.state.get(_KEY)
        self._name = context.id.name
        self._unsent = self._stored = msgspec.json.decode(stored, type=_Unsent) if stored else None

    def note(self, gap: Message) -> None:
        self._unsent = _Unsent(self._unsent.count + 1 if self._unsent else 1, gap.id, gap.time)

    def acknowledge(self) -> None:
        self._unsent = None

    def take_changes(self) -> dict[str, bytes | None]:
        stored, self._stored = self._stored, self._unsent
        if stored == self._unsent:
            return {}
        return {_KEY: msgspec.json.encode(self._unsent) if self._unsent else None}

    def condition(self) -> Condition | None:
        if not (unsent := self._unsent):
            return None
        when = datetime.fromtimestamp(unsent.time, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
        earlier = f" (and {unsent.count - 1} before it)" if unsent.count > 1 else ""
        advice = (
            f"Events may have been missed, and the receiver was not told: the template cannot "
            f"render the gap {unsent.event_id} of {when}{earlier}. Delivery goes on. To clear "
            f"this, run `threadpage-bridge endpoints retry {self._name}`."
        )
        return Condition("gap_not_sent", "operator", advice)


class GapNotingSender:
    def __init__(self, sender: Sender, gaps: UnsentGaps) -> None:
        self._sender = sender
        self._gaps = gaps

    async def send(self, message: Message) -> Answer:
        answer = await self._sender.send(message)
        if message.type != GAP or answer.outcome != "hopeless":
            return answer
        self._gaps.note(message)
        return Answer("delivered", text=f"not sent: {answer.text}", was_sent=False)
