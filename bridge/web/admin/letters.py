"""Dead letters. A list never holds their bodies, and a command takes one bounded batch."""

import math
from collections.abc import Sequence
from typing import Annotated

import msgspec
from msgspec import Meta

from bridge.commands import Outcome, TaskId
from bridge.log.dead_letters import Kept, SpentAttempt
from bridge.runtime.accounts import account_of
from bridge.runtime.operations import Conflict, NotFound, Receipt
from bridge.web.admin.route import (
    AdminRequest,
    Ask,
    Limit,
    Name,
    Offset,
    OffsetCursor,
    Route,
    Search,
)
from bridge.web.admin.tasks import at_once

LETTERS_AT_ONCE = 1_000

LetterId = Annotated[str, Meta(max_length=64)]


class _OfTask(Ask, frozen=True):
    endpoint: Name | None = None
    feed: Name | None = None

    def __post_init__(self) -> None:
        if self.endpoint and self.feed:
            raise ValueError("give endpoint or feed, not both")

    @property
    def task(self) -> TaskId | None:
        if self.endpoint:
            return TaskId("endpoint", self.endpoint)
        return TaskId("feed", self.feed) if self.feed else None


class LettersQuery(_OfTask, frozen=True):
    limit: Limit = 50
    cursor: OffsetCursor | None = None
    offset: Offset = 0
    account: Name | None = None
    search: Search | None = None


class Letters(_OfTask, frozen=True):
    """Either `ids`, all of one task, or with `all` the task's oldest, up to `limit`."""

    ids: Annotated[tuple[LetterId, ...], Meta(max_length=LETTERS_AT_ONCE)] = ()
    all: bool = False
    limit: Annotated[int, Meta(ge=1, le=LETTERS_AT_ONCE)] = LETTERS_AT_ONCE

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.ids) == self.all or (self.all and not self.task):
            raise ValueError("give either ids, or all with an endpoint or a feed")


class LettersToReplay(Letters, frozen=True):
    to: Name | None = None  # the new name of their task


class DeadLetter(msgspec.Struct, frozen=True):
    id: str
    task: str
    kind: str
    name: str
    feed: str
    event_id: str
    type: str | None
    reason: str
    time: float
    size: int
    attempts: tuple[SpentAttempt, ...]


class WholeDeadLetter(DeadLetter, frozen=True):
    body: str | None  # None for a viewer


class DeadLetters(msgspec.Struct, frozen=True):
    items: list[DeadLetter]
    total: int
    next_cursor: str | None


async def page(request: AdminRequest, ask: LettersQuery) -> DeadLetters:
    index, config, part = request.services.letters, request.gateway.config, ask.search or ""
    await _ensure_known(request, ask.task)
    counts = {
        owner: count
        for owner, count in index.counts().items()
        if ask.task in (None, task := TaskId.parse(owner))
        and ask.account in (None, account_of(task, config))
        and part.lower() in task.name.lower()
    }
    if not counts and not part:
        request.ensure_account(ask.account)
    before = int(ask.cursor) if ask.cursor else math.inf
    ids = index.newest(counts, before, ask.offset + ask.limit + 1)[ask.offset :]
    kept = [each async for each in index.load(ids[: ask.limit], bodies=False)]
    cursor = str(kept[0].offset) if kept and len(ids) > ask.limit else None
    return DeadLetters([_described(each) for each in reversed(kept)], sum(counts.values()), cursor)


async def show(request: AdminRequest, ask: Ask) -> WholeDeadLetter:
    for kept in await request.services.letters.batch([request.path["id"]]):
        described = msgspec.structs.asdict(_described(kept))
        body = kept.body.decode(errors="replace") if request.sees_contents else None
        return WholeDeadLetter(**described, body=body)
    raise _no_such_letter()


async def replay(request: AdminRequest, ask: LettersToReplay) -> Receipt:
    task, ids = await _chosen(request, ask)
    return await request.operations.replay_letters(task, ids, ask.to) if ids else _none(task)


async def discard(request: AdminRequest, ask: Letters) -> Receipt:
    task, ids = await _chosen(request, ask)
    return await request.operations.discard_letters(task, ids) if ids else _none(task)


async def _chosen(request: AdminRequest, ask: Letters) -> tuple[TaskId, Sequence[str]]:
    index = request.services.letters
    await _ensure_known(request, ask.task)
    if ask.task:
        return ask.task, ask.ids or index.oldest(str(ask.task), ask.limit)
    task, *others = tasks = set(map(index.task_of, ask.ids))
    if task is None or None in tasks:
        raise _no_such_letter()
    if others:
        raise Conflict("these dead letters are of several tasks: send one request for each task")
    return TaskId.parse(task), ask.ids


async def _ensure_known(request: AdminRequest, task: TaskId | None) -> None:
    """Catches up. A mistyped name must not read as "no dead letters"."""
    await request.services.letters.catch_up()
    if task and not request.services.letters.count(str(task)):
        request.operations.home_of(task)


def _none(task: TaskId) -> Receipt:
    return at_once(Outcome(True, f"{task.name} has no dead letters."))


def _no_such_letter() -> NotFound:
    return NotFound("there is no dead letter with that ID: it may have been replayed or discarded")


def _described(kept: Kept) -> DeadLetter:
    letter = kept.letter
    kind, _, name = letter.task.partition("/")
    return DeadLetter(
        id=kept.id,
        task=letter.task,
        kind=kind,
        name=name,
        feed=letter.feed,
        event_id=letter.event_id,
        type=letter.message.type if letter.message else None,
        reason=letter.reason,
        time=letter.time,
        size=letter.size,
        attempts=letter.attempts,
    )


ROUTES = [
    Route("GET", "/dead-letters", "Dead letters, newest first", page),
    Route("GET", "/dead-letters/{id}", "One dead letter, with its body", show),
    Route("POST", "/dead-letters/replay", "Try dead letters again", replay),
    Route("POST", "/dead-letters/discard", "Delete dead letters", discard),
]
