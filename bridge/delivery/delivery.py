"""A message that an endpoint still owes. It is in the log's window, or parked in the state."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from bridge.delivery.kind import AttemptOutcome
from bridge.events import Message
from bridge.log.dead_letters import SpentAttempt
from bridge.store.seam import Partition

RecordAddress = tuple[Partition, int]  # in the log


class Doubt(NamedTuple):
    """A failure that may be the endpoint's, and how many requests had been sent by then."""

    outcome: AttemptOutcome
    requests: int


@dataclass(slots=True, eq=False)
class Delivery:
    message: Message
    place: RecordAddress | None = None  # while it is in the window
    number: int | None = None  # once it is parked
    spent: tuple[SpentAttempt, ...] = ()
    due: float = 0.0
    doubt: Doubt | None = None
    request: int = 0  # the number of its latest
    lane: Hashable = None
