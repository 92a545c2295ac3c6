"""A message that an endpoint still owes. It is in the window, or parked in the stored state."""

from dataclasses import dataclass

from bridge.delivery.kind import Answer
from bridge.events import Message
from bridge.log.dead_letters import SpentAttempt
from bridge.store.seam import Partition


@dataclass(slots=True, eq=False)
class Delivery:
    message: Message
    lane: str | None = None  # the events that must be sent one after the other
    partition: Partition | None = None  # with `offset`, its place in the log, until it is parked
    offset: int = 0
    number: int | None = None  # once it is parked
    spent: tuple[SpentAttempt, ...] = ()
    due: float = 0.0
    next: "Delivery | None" = None  # in its lane
    is_in_flight: bool = False
    is_ahead: bool = False  # a probe from beyond the window
    request: int = 0  # the number of its latest, among the endpoint's
    failure: "Failure | None" = None  # its latest, since the endpoint started


@dataclass(slots=True, frozen=True)
class Failure:
    answer: Answer
    count: int
    requests: int  # how many the endpoint had sent by then
    is_proven: bool  # to be the event's own, and not the receiver's


def shape_of(message: Message) -> tuple[str, int]:
    """What a receiver most often rejects an event for: its type, or its size."""
    return message.type, len(message.body).bit_length()
