"""What a task is given and what it shows. A task's only durable act is an atomic commit."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import msgspec
from structlog.typing import FilteringBoundLogger

from bridge.byte_budget import ByteBudget
from bridge.commands import Effect, TaskAction
from bridge.commands import TaskId as TaskId
from bridge.events import Record
from bridge.http import Pools
from bridge.log.content import ContentIndex
from bridge.log.dead_letters import LetterIndex
from bridge.log.follower import Follower
from bridge.log.history import History
from bridge.metrics import Metrics
from bridge.store.seam import Partition, Store, Throttle
from bridge.topics import OwnTopics

T = TypeVar("T")

# State keys that mean the same for every task.
CLAIMS = "claims"  # what the task is, whatever its name: see `RenameGuard`
PAUSED = "paused"
MOVING = "moving"
FORGOTTEN = "forgotten"  # a `Published`
ERASED = "erased"  # of an account, when it was; of a feed, that it is not to announce a gap
LOST = "lost"  # the store lost a feed's state while it ran: see `Recovery`
COPIED = "copied"  # the store is a copy, which may hold a feed's events and not yet its state


@dataclass
class Commit:
    records: dict[Partition, Sequence[Record]] = field(default_factory=dict)
    state: dict[str, bytes | None] = field(default_factory=dict)  # None deletes the key
    then: Callable[[], None] | None = None  # called once it is durable
    unhurried: bool = False  # it may wait a moment, to share its transaction with more


class Condition(msgspec.Struct, frozen=True, omit_defaults=True):
    """The state that a task is in, and who must do what about it."""

    state: str
    who: Literal["owner", "operator"] | None = None  # the owner is that of the ThreadPage account
    advice: str | None = None
    error: str | None = None
    manage_url: str | None = None
    diagnostic_id: str | None = None


LASTING_SECONDS = 60.0  # a failure that may pass by itself needs a person after this long

STARTING = Condition("starting")
RUNNING = Condition("running")
PAUSED_BY_OPERATOR = Condition("paused_by_operator", advice="Resume it when you are ready.")


class RecentAttempt(msgspec.Struct, frozen=True):
    time: float
    event_id: str
    type: str
    outcome: str
    status: int | None
    answer: str
    seconds: float


class Blocked(Exception):
    """The task cannot run until an operator acts. The message says how."""


class Task(Protocol):
    async def run(self) -> None:
        """Work until cancelled."""

    async def drain(self) -> None:
        """Commit what is worth keeping. `run` is cancelled as soon as this returns."""

    async def apply_command(self, command_id: str, action: TaskAction) -> Effect:
        """Called once `run` has been cancelled, or in its place. The task is not used again."""

    def condition(self) -> Condition: ...

    def attempts(self) -> list[RecentAttempt]: ...

    def figures(self) -> dict[str, float]:
        """For its status, and for the gauges `bridge_<kind>_<figure>`."""


class Writer(Protocol):
    """A task's view of its shard. If a commit fails, the task is cancelled and starts afresh."""

    throttle: Throttle | None

    def state_of(self, task: TaskId) -> Mapping[str, bytes]:
        """The task's state as it will be once its queued commits are durable."""

    def queue(self, task: TaskId, commit: Commit) -> None: ...

    async def flush(self, *, patient: bool = False) -> None:
        """Wait until everything queued so far is durable. Unless `patient`, that hastens it."""

    async def room(self, task: TaskId | None = None) -> None:
        """Wait until the queue, and the share of a feed's account, has room for more work."""

    def rely_on(self, topic: str, topic_id: str) -> None:
        """Have the shard start its tasks afresh as soon as the topic has another ID, or none."""

    def tasks(self) -> list[TaskId]:
        """Those that have state."""

    def is_owner(self) -> bool:
        """False on waking from a freeze, in the moment before the task is cancelled."""


class Published(NamedTuple):
    """The last record of a feed."""

    partition: int
    sequence: int


class LastPublished(NamedTuple):
    sequence: int
    time: float  # 0 if the state does not say


class Tail(NamedTuple):
    """The end of a feed in the log."""

    last: Published | None
    ids: Sequence[bytes]


class RenameGuard(Protocol):
    """What the whole store knows, for a task that must not mistake itself for a new one."""

    async def ensure_new(self, task: TaskId, claims: Collection[str]) -> None:
        """Raise `Blocked` if other state has the task's name, or is unused and shares a claim."""

    async def ensure_alone(self, task: TaskId, claim: str) -> None:
        """Raise `Blocked` if any other task has this claim."""

    def is_configured(self, task: TaskId) -> bool: ...

    async def published_before_forgetting(self, task: TaskId) -> Published | None: ...

    async def published_before_state(self, topic: str, feed: str) -> Published | None:
        """What the feed published under a state that has since been lost."""

    async def last_published(self, feed: str, *, fresh: bool = False) -> LastPublished | None:
        """From the feed's state. With `fresh`, from a reading that begins after the call."""

    async def erased_at(self, account: str) -> float:
        """0 if the account has never been erased."""

    async def tail(self, topic: str, feed: str, after: int, since: float, most_ids: int) -> Tail:
        """Search the log from the time `since`. Gives the newest IDs past the sequence `after`."""


class Common:
    """What tasks of one shard have in common while it is open, such as an account's scheduler."""

    def __init__(self) -> None:
        self._made: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        if key not in self._made:
            self._made[key] = make()
        made: T = self._made[key]
        return made

    def drop(self, owners: Collection[TaskId]) -> None:
        """What was made under the key `owner`, or `(owner, ...)`."""
        for key in list(self._made):
            if key in owners or (isinstance(key, tuple) and key[0] in owners):
                del self._made[key]


@dataclass
class Context:
    id: TaskId
    shard: int
    store: Store
    topics: OwnTopics
    writer: Writer
    rename_guard: RenameGuard
    letters: LetterIndex
    contents: ContentIndex
    follower: Follower
    history: History
    budget: ByteBudget
    pools: Pools
    common: Common
    metrics: Metrics
    log: FilteringBoundLogger
    on_change: Callable[[], None]  # of its state
    person: Callable[[Condition], str | None] = lambda condition: condition.who  # as in status
    condition: Condition = STARTING

    @property
    def state(self) -> Mapping[str, bytes]:
        return self.writer.state_of(self.id)

    def queue(self, commit: Commit) -> None:
        self.writer.queue(self.id, commit)

    async def commit(self, commit: Commit) -> None:
        self.queue(commit)
        await self.writer.flush()

    def report(self, condition: Condition) -> None:
        """Show a condition, and log it when the state changes, or who must act."""
        previous, self.condition = self.condition, condition
        if condition.state != previous.state or condition.who != previous.who:
            log = (
                self.log.info
                if condition in (STARTING, RUNNING, PAUSED_BY_OPERATOR)
                else self.log.warning
            )
            who = {"who": person} if (person := self.person(condition)) else {}
            log(f"{self.id.kind} {condition.state}", **msgspec.to_builtins(condition) | who)
            self.on_change()
