"""What an endpoint stores. Changing it changes the stored format."""

import time
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from bridge.delivery.delivery import Delivery
from bridge.events import Message
from bridge.log.dead_letters import SpentAttempt, split
from bridge.log.follower import Anchor, Logged
from bridge.store.seam import Partition

KEY = "endpoint"
ALL_FEEDS = "*"  # in `added`, once `feeds` has been taken out
OUTBOX = "outbox"  # of one that makes agent requests
_NOT_BEFORE = "not_before"
_PARKED = "parked/"
_ROOM_FOR_KEY = 1024


class Rerun(msgspec.Struct, frozen=True, omit_defaults=True):
    """Reading a second time up to `resume`, where it had got to with these offsets still owed.

    A replay sends `start` to `end` again. After a move, the events published `before` that time are
    those that the endpoint's predecessor was still owed. The rest is passed over.
    """

    id: str
    new_ids: bool
    start: int
    end: int
    resume: int
    owed: set[int]
    before: float | None = None

    def apply(self, message: Message, offset: int) -> Message | None:
        if offset >= self.resume or offset in self.owed:
            return message
        if self.before is not None:
            return message if message.time < self.before else None
        if not self.start <= offset < self.end:
            return None
        id_ = f"{message.id}~{self.id[:8]}" if self.new_ids else message.id
        return msgspec.structs.replace(message, id=id_, replay=self.id)


class Position(msgspec.Struct, omit_defaults=True):
    """All before `next` is settled, but for `owed`. So a crash repeats only its last moments."""

    partition: Partition
    next: int
    owed: set[int] = set()
    last: tuple[int, bytes] | None = None  # the offset and the key of its anchor
    rerun: Rerun | None = None
    time: float = 0.0  # of its anchor
    ahead: set[int] = set()  # from `next` on, and settled already as probes
    settled: dict[str, int] = {}  # where a migration merged partitions: `next` for each source
    behind: bool = False  # it has events left to read, so the shard's watermark does not apply

    @property
    def first_needed(self) -> int:
        return min([self.next, *self.owed])

    @property
    def is_plain(self) -> bool:
        """Whether `next` says all."""
        return not (self.owed or self.rerun or self.ahead or self.settled)

    @property
    def anchor(self) -> Anchor | None:
        return Anchor(*self.last, self.time) if self.last else None

    def set_anchor(self, anchor: Anchor | None) -> None:
        self.last, self.time = (anchor[:2], anchor.time) if anchor else (None, 0.0)

    def pending(self, events: Sequence[Logged]) -> list[Logged]:
        """Those of the events that are not settled, as they are to be sent."""
        unsettled = [
            (offset, message)
            for offset, message in events
            if offset in self.owed
            or (
                offset >= max(self.next, self.settled.get(message.source, 0))
                and offset not in self.ahead
            )
        ]
        if not (rerun := self.rerun):
            return unsettled
        return [(at, again) for at, message in unsettled if (again := rerun.apply(message, at))]


class EndpointState(msgspec.Struct, omit_defaults=True):
    since: float  # it takes the events published from then on
    positions: list[Position] = []
    gone: bool = False
    held_until: float = 0.0  # by Retry-After
    feeds: tuple[str, ...] = ()  # that it has named, to know them after they were renamed
    added: dict[str, float] = {}  # feeds that an edit added, and when
    topics_since: dict[str, float] = {}  # the same for topics of note contents and agent requests
    sequences: dict[str, int] = {}  # of the last event read, for each source that it names
    floor: float = 0.0  # its account was erased then, so even a replay sends nothing older
    contents_at: float = 0.0  # it has missed no removal of a note from before then
    gap_at: float = 0.0  # when it last announced one
    unread: int = 0  # events, when they were last counted


class _Parked(msgspec.Struct, omit_defaults=True):
    message: Message  # without its body, which follows in parts
    spent: tuple[SpentAttempt, ...] = ()
    due: float = 0.0


def remains_of(state: Mapping[str, bytes]) -> dict[str, bytes | None]:
    """What is left of a forgotten endpoint, so that its next "now" is no earlier than this, and
    its own events never repeat a sequence number."""
    return {_NOT_BEFORE: b"%f" % time.time(), OUTBOX: state.get(OUTBOX)}


def decode(state: Mapping[str, bytes]) -> EndpointState:
    return msgspec.json.decode(state[KEY], type=EndpointState)


def encode(state: EndpointState) -> bytes:
    return msgspec.json.encode(state, order="deterministic")


def first_state(state: Mapping[str, bytes], start: str, named_at: float) -> EndpointState:
    now = max(named_at, float(state.get(_NOT_BEFORE, 0)))
    return EndpointState(since=now if start == "now" else 0.0, contents_at=time.time())


def backlog_of(state: Mapping[str, bytes]) -> int:
    """How many events the endpoint was owed when it last ran, at least."""
    if KEY not in state:
        return 0
    stored = decode(state)
    owed = sum(len(position.owed) for position in stored.positions)
    return len(_parked_numbers(state)) + owed + stored.unread


def merged(origin: Mapping[str, bytes], target: Mapping[str, bytes]) -> dict[str, bytes | None]:
    """The changes with which an endpoint that has run takes over all that another was owed."""
    theirs, ours = decode(origin), decode(target)
    positions = {position.partition: position for position in ours.positions}
    for old in theirs.positions:
        if new := positions.get(old.partition):
            owed = old.owed | {offset for offset in new.owed if offset < old.next}
            rerun = Rerun("", False, 0, 0, new.next, new.owed | old.owed, before=ours.since)
            old.rerun, old.owed = rerun if old.next < new.next else None, owed
            old.ahead |= new.ahead
        old.behind, positions[old.partition] = True, old
    ours.positions, ours.since = list(positions.values()), min(ours.since, theirs.since)
    ours.unread += theirs.unread
    ours.sequences = theirs.sequences
    changes: dict[str, bytes | None] = {key: None for key in target if key.startswith(_PARKED)}
    stored = [(state, number) for state in (origin, target) for number in _parked_numbers(state)]
    for renumbered, (state, number) in enumerate(stored):
        for key in stored_keys(number, state):
            changes[key.replace(f"{_PARKED}{number}", f"{_PARKED}{renumbered}")] = state[key]
    return changes | {KEY: encode(ours)}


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
    for number in _parked_numbers(state):
        description, *parts = (state[key] for key in stored_keys(number, state))
        parked = msgspec.json.decode(description, type=_Parked)
        message = msgspec.structs.replace(parked.message, body=b"".join(parts))
        yield Delivery(message, number=number, spent=parked.spent, due=parked.due)


def _parked_numbers(state: Mapping[str, bytes]) -> list[int]:
    numbers = (key.removeprefix(_PARKED) for key in state if key.startswith(_PARKED))
    return sorted(int(each) for each in numbers if each.isdigit())
