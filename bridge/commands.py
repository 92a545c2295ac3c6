"""What an operator asks of a task. Its shard's owner commits the result with the effect, once."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal, NamedTuple, assert_never, cast

import msgspec

from bridge.events import Record

TaskKind = Literal["feed", "endpoint", "account", "shard"]


class TaskId(NamedTuple):
    kind: TaskKind
    name: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"

    @classmethod
    def parse(cls, text: str) -> "TaskId":
        kind, _, name = text.partition("/")
        return cls(cast(TaskKind, kind), name)


class Home(NamedTuple):
    """Where a task's state is."""

    task: TaskId
    shard: int


class _Action(msgspec.Struct, frozen=True, tag=True):
    pass


class Pause(_Action, frozen=True):
    pass


class Resume(_Action, frozen=True):
    pass


class Retry(_Action, frozen=True):
    pass


class Skip(_Action, frozen=True):
    event_id: str | None = None  # None: the oldest one that is failing


class Replay(_Action, frozen=True):
    since: float
    until: float | None = None
    new_ids: bool = False


class Resend(_Action, frozen=True):
    """Sends the event at this place in the log again."""

    topic: str
    partition: int
    offset: int
    event_id: str  # which must still be the one at that place


class Snapshot(_Action, frozen=True):
    pass


class _OnLetters(_Action, frozen=True):
    ids: tuple[str, ...]


class ReplayLetters(_OnLetters, frozen=True):
    pass


class DiscardLetters(_OnLetters, frozen=True):
    pass


class Forget(_Action, frozen=True):
    pass


class MoveOut(_Action, frozen=True):
    to: Home


class MoveIn(_Action, frozen=True):
    origin: Home


class MoveEnd(_Action, frozen=True):
    to: Home
    taken: bool


class Erase(_Action, frozen=True):
    tasks: tuple[Home, ...]  # whose state has yet to be deleted
    feeds: tuple[str, ...]  # all of the account's
    began: float | None = None  # None in the first step
    notes: int = 0  # that have been removed so far


class EraseEnd(_Action, frozen=True):
    feeds: tuple[str, ...]
    began: float
    notes: int


TaskAction = Pause | Resume | Retry | Skip | Replay | Resend | ReplayLetters | Snapshot
Action = TaskAction | DiscardLetters | Forget | MoveOut | MoveIn | MoveEnd | Erase | EraseEnd


class Command(msgspec.Struct, frozen=True, tag=True):
    id: str  # a UUID. The steps of a move share it
    home: Home
    action: Action
    expires: float
    by: str | None = None  # the operator who ran it

    @property
    def step(self) -> str:
        return f"{self.id}/{type(self.action).__name__}"

    @property
    def is_later_step(self) -> bool:
        """Of a move or an erasure, which must not be given up half done."""
        return words_for(self) is None


class Outcome(msgspec.Struct, frozen=True):
    ok: bool
    message: str
    count: int = 0  # of the dead letters that it dealt with


class Result(msgspec.Struct, frozen=True, tag=True):
    id: str
    outcome: Outcome


class Performed(msgspec.Struct, frozen=True, tag=True):
    """A command that needed no owner. It is recorded only so that `audit` lists it."""

    id: str
    task: TaskId
    words: str
    by: str | None
    outcome: Outcome


_read_item = msgspec.json.Decoder(Command | Result | Performed).decode


def to_record(item: Command | Result | Performed) -> Record:
    return Record(item.id.encode(), msgspec.json.encode(item))


def from_value(value: bytes | None) -> Command | Result | Performed | None:
    """None for any other record, such as a command that only a newer release knows."""
    try:
        item: Command | Result | Performed = _read_item(value or b"")
    except msgspec.DecodeError:
        return None
    return item


def words_for(item: Command | Performed) -> str | None:
    """Much as the operator typed it. None for a step that follows from an earlier one."""
    if isinstance(item, Performed):
        return item.words
    kind, name = item.home.task
    match action := item.action:
        case Pause() | Resume() | Retry() | Snapshot() | Forget():
            return f"{kind}s {type(action).__name__.lower()} {name}"
        case Skip():
            return f"endpoints skip {name} {action.event_id or ''}".strip()
        case Replay():
            until = f" --until {written_time(action.until)}" if action.until else ""
            new_ids = " --new-ids" if action.new_ids else ""
            return f"endpoints replay {name} --since {written_time(action.since)}{until}{new_ids}"
        case Resend():
            return f"events resend {action.event_id} --endpoint {name}"
        case ReplayLetters() | DiscardLetters():
            verb = "replay" if isinstance(action, ReplayLetters) else "discard"
            which = action.ids[0] if len(action.ids) == 1 else f"({len(action.ids):,} IDs)"
            return f"dead-letters {verb} --{kind} {name} {which}"
        case MoveOut():
            return f"{kind}s move {name} {action.to.task.name}"
        case Erase():
            return None if action.began else f"accounts erase {name}"
        case MoveIn() | MoveEnd() | EraseEnd():
            return None
        case _:
            assert_never(action)


def written_time(seconds: float) -> str:
    """As the option --since takes it."""
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


# The last step of a command. It only queues commits, which become one with the result.
Effect = Callable[[], Outcome]


def done(message: str) -> Effect:
    return lambda: Outcome(True, message)


def refused(message: str) -> Effect:
    return lambda: Outcome(False, message)
