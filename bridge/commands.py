"""What an operator asks of a task. Its shard's owner commits the result with the effect, once."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import msgspec

from bridge.events import Record

TaskKind = Literal["feed", "endpoint", "account", "shard"]


class TaskId(NamedTuple):
    kind: TaskKind
    name: str

    def __str__(self) -> str:
        return f"{self.kind}/{self.name}"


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


TaskAction = Pause | Resume | Retry | Skip | Replay | Resend | ReplayLetters | Snapshot
Action = TaskAction | DiscardLetters | Forget | MoveOut | MoveIn | MoveEnd


class Command(msgspec.Struct, frozen=True, tag=True):
    id: str  # a UUID. The steps of a move share it
    home: Home
    action: Action
    expires: float
    by: str | None = None  # the operator who ran it

    @property
    def step(self) -> str:
        return f"{self.id}/{type(self.action).__name__}"


class Outcome(msgspec.Struct, frozen=True):
    ok: bool
    message: str
    count: int = 0  # of the dead letters that it dealt with


class Result(msgspec.Struct, frozen=True, tag=True):
    id: str
    outcome: Outcome


def to_record(item: Command | Result) -> Record:
    return Record(item.id.encode(), msgspec.json.encode(item))


# The last step of a command. It only queues commits, which become one with the result.
Effect = Callable[[], Outcome]


def done(message: str) -> Effect:
    return lambda: Outcome(True, message)


def refused(message: str) -> Effect:
    return lambda: Outcome(False, message)
