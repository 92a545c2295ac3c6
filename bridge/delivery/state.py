"""What an endpoint stores. Changing it changes the stored format."""

import time
from collections.abc import Iterator, Mapping

import msgspec

from bridge.delivery.delivery import Delivery
from bridge.events import Message
from bridge.log.dead_letters import SpentAttempt, split
from bridge.store.seam import Partition

KEY = "endpoint"
OUTBOX = "outbox"  # of one that makes agent requests
_NOT_BEFORE = "not_before"
_PARKED = "parked/"
_ROOM_FOR_KEY = 1024


class Rerun(msgspec.Struct, frozen=True):
    """A replay of `start` to `end`. The rest before `resume` is passed over, unless it was owed."""

    id: str
    new_ids: bool
    start: int
    end: int
    resume: int
    owed: set[int]

    def apply(self, message: Message, offset: int) -> Message | None:
        if offset >= self.resume or offset in self.owed:
            return message
        if not self.start <= offset < self.end:
            return None
        id_ = f"{message.id}~{self.id[:8]}" if self.new_ids else message.id
        return msgspec.structs.replace(message, id=id_, replay=self.id)


class Position(msgspec.Struct, omit_defaults=True):
    """All before `next` is settled, but for `owed`. So a crash repeats only its last moments."""

    partition: Partition
    next: int
    owed: set[int] = set()
    last: tuple[int, bytes] | None = None  # an offset and its key: is it still the same topic?
    rerun: Rerun | None = None

    @property
    def first_needed(self) -> int:
        return min(self.owed, default=self.next)


class EndpointState(msgspec.Struct, omit_defaults=True):
    since: float  # it takes the events published from then on
    positions: list[Position] = []
    gone: bool = False
    held_until: float = 0.0  # by Retry-After
    feeds: tuple[str, ...] = ()  # that it has named, to know them after they were renamed


class _Parked(msgspec.Struct, omit_defaults=True):
    message: Message  # without its body, which follows in parts
    spent: tuple[SpentAttempt, ...] = ()
    due: float = 0.0


def remains_of(state: Mapping[str, bytes]) -> dict[str, bytes | None]:
    """What is left of a forgotten endpoint, so that its next "now" is no earlier than this, and
    its own events never repeat a sequence number."""
    return {_NOT_BEFORE: b"%f" % time.time(), OUTBOX: state.get(OUTBOX)}


def load(state: Mapping[str, bytes], start: str, named_at: float) -> EndpointState:
    if KEY in state:
        return msgspec.json.decode(state[KEY], type=EndpointState)
    now = max(named_at, float(state.get(_NOT_BEFORE, 0)))
    return EndpointState(since=now if start == "now" else 0.0)


def parked_keys(delivery: Delivery, max_record_bytes: int) -> Iterator[tuple[str, bytes]]:
    key, message = f"{_PARKED}{delivery.number}", delivery.message
    yield key, msgspec.json.encode(_Parked(message.without_body(), delivery.spent, delivery.due))
    for number, part in enumerate(split(message.body, max_record_bytes - _ROOM_FOR_KEY)):
        yield f"{key}/{number}", part


def stored_keys(number: int, state: Mapping[str, bytes]) -> list[str]:
    """The keys of a parked delivery: its description, then the parts of its body."""
    keys = [first := f"{_PARKED}{number}"]
    while (part := f"{first}/{len(keys) - 1}") in state:
        keys.append(part)
    return keys


def load_parked(state: Mapping[str, bytes]) -> Iterator[Delivery]:
    numbers = (key.removeprefix(_PARKED) for key in state if key.startswith(_PARKED))
    for number in sorted(int(each) for each in numbers if each.isdigit()):
        description, *parts = (state[key] for key in stored_keys(number, state))
        parked = msgspec.json.decode(description, type=_Parked)
        message = msgspec.structs.replace(parked.message, body=b"".join(parts))
        yield Delivery(message, number=number, spent=parked.spent, due=parked.due)
