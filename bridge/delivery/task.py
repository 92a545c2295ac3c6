"""The endpoint task. The log is its queue: it holds a bounded window, and commits its position."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import msgspec

from bridge.commands import (
    Effect,
    Outcome,
    Replay,
    ReplayLetters,
    Resume,
    Skip,
    Snapshot,
    TaskAction,
    refused,
)
from bridge.concurrency import within
from bridge.config import EndpointSettings
from bridge.delivery import commands
from bridge.delivery.checkpoint import Checkpoints
from bridge.delivery.conditions import condition_of
from bridge.delivery.follower import Follower
from bridge.delivery.kind import Answer, EndpointKind
from bridge.delivery.queue import DeliveryQueue
from bridge.delivery.send_loop import Attempt, SendLoop
from bridge.delivery.state import KEY, load, load_parked
from bridge.filters import Filter
from bridge.task import CLAIMS, PAUSED, Commit, Condition, Context, RecentAttempt, TaskId

CHECKPOINT_SECONDS = 0.25
COUNT_SECONDS = 2.0  # how often a backlog is counted
DRAIN_SECONDS = 0.75  # for requests under way. The rest are sent again by the next owner
REFILL = 64  # free places for which the follower is worth waking
RECENT = 10  # attempts of each endpoint in its status

OnAttempt = Callable[[Attempt], None] | None


class Sources(NamedTuple):
    """What the configuration's feeds mean for one endpoint."""

    topics: frozenset[str]
    one_lane: bool  # a single feed, in feed order


class EndpointTask:
    def __init__(
        self,
        context: Context,
        endpoint: EndpointSettings,
        kind: EndpointKind,
        sources: Sources,
        named_at: float,
        on_attempt: OnAttempt,
    ) -> None:
        self._context = context
        self._endpoint = endpoint
        self._kind = kind
        self._recent = context.common.get(context.id, lambda: deque[Attempt](maxlen=RECENT))
        self._on_attempt = on_attempt
        self._is_new = KEY not in context.state
        self._state = load(context.state, endpoint.start, named_at)
        self._queue = DeliveryQueue(endpoint, load_parked(context.state), sources.one_lane)
        self._queue.gone, self._queue.paused = self._state.gone, PAUSED in context.state
        self._queue.breaker.held_until = self._state.held_until
        self._follower = Follower(
            context, sources.topics, self._filter(), self._state, self._queue, self._moved
        )
        self._changed = asyncio.Event()
        self._last_failure: Answer | None = None
        self._send_loop: SendLoop | None = None
        self._checkpoints: Checkpoints | None = None

    async def run(self) -> None:
        context = self._context
        self._checkpoints = await self._begin()
        async with self._kind.open() as sender, asyncio.TaskGroup() as group:
            self._send_loop = SendLoop(context, self._queue, sender, group, self._settled)
            try:
                group.create_task(self._keep_committing(), name=f"{context.id} commits")
                group.create_task(self._keep_counting(), name=f"{context.id} backlog")
                await self._follower.run()
            finally:
                self._send_loop.stop()

    async def drain(self) -> None:
        if self._send_loop:
            self._send_loop.stop()
            await within(DRAIN_SECONDS, self._send_loop.idle.wait())
            self._checkpoint()

    async def apply_command(self, command_id: str, action: TaskAction) -> Effect:
        context, queue, name = self._context, self._queue, self._context.id.name
        self._checkpoints = self._checkpoints or await self._begin()
        effect: Effect
        match action:
            case Skip():
                effect = partial(commands.skip, name, queue, action)
            case Replay():
                positions = self._follower.positions
                effect = await commands.replay(context, queue, positions, command_id, action)
            case ReplayLetters():
                effect = await commands.replay_letters(context, queue, command_id, action)
            case Snapshot():
                return refused("That is for feeds.")
            case _:
                remedy = commands.resume if isinstance(action, Resume) else commands.retry
                effect = partial(remedy, name, queue)

        def with_checkpoint() -> Outcome:
            outcome = effect()
            self._checkpoint()
            return outcome

        return with_checkpoint

    def attempts(self) -> list[RecentAttempt]:
        return [
            RecentAttempt(
                at, message.id, message.type, answer.outcome, answer.status, answer.text, seconds
            )
            for _, message, answer, seconds, at in reversed(self._recent)
        ]

    def condition(self) -> Condition:
        if not self._send_loop:
            return self._context.condition
        own = None if self._queue.paused else self._kind.condition()
        return own or condition_of(self._queue, self._last_failure, time.time())

    def figures(self) -> dict[str, float]:
        queue, oldest = self._queue, self._queue.oldest()
        return {
            **self._kind.figures(),
            "backlog_events": self._backlog(),
            "oldest_event_age_seconds": max(0.0, time.time() - oldest) if oldest else 0.0,
            "in_flight_requests": queue.in_flight,
            "parked_events": len(queue.parked),
            "replaying": int(any(each.rerun for each in self._follower.positions.values())),
        }

    def _filter(self) -> Filter:
        named, state = self._endpoint.feeds, self._state
        is_configured = self._context.rename_guard.is_configured

        def is_former(feed: str) -> bool:
            return feed in state.feeds and not is_configured(TaskId("feed", feed))

        state.feeds = (*named, *filter(is_former, state.feeds)) if named else ()
        return Filter(self._endpoint, is_former)

    async def _begin(self) -> Checkpoints:
        """Commit what "now" means before anything else, so that a restart cannot move it."""
        context, claims = self._context, self._kind.claims()
        if self._is_new:
            await context.rename_guard.ensure_new(context.id, claims)
        state = {KEY: self._state, CLAIMS: claims}
        await context.commit(Commit(state={k: msgspec.json.encode(v) for k, v in state.items()}))
        state_topic = await context.store.topic(context.topics.state)
        letters = await context.store.topic(context.topics.dead_letters)
        return Checkpoints(context, self._state, self._kind, state_topic, letters)

    async def _keep_committing(self) -> None:
        while True:
            self._context.report(self.condition())
            await self._changed.wait()
            await asyncio.sleep(CHECKPOINT_SECONDS)
            self._changed.clear()
            self._checkpoint()
            await self._context.writer.flush()

    async def _keep_counting(self) -> None:
        shown: object = None
        while True:
            await asyncio.sleep(COUNT_SECONDS)
            if (figures := (self._recent and self._recent[-1], self._backlog())) != shown:
                shown = figures
                self._context.on_change()
            if self._follower.behind:
                await self._follower.unread.count()

    def _backlog(self) -> int:
        return self._follower.unread.total() + len(self._queue.window) + len(self._queue.parked)

    def _checkpoint(self) -> None:
        assert self._checkpoints is not None
        self._checkpoints.queue(self._queue, self._follower)

    def _moved(self) -> None:
        self._changed.set()
        if self._send_loop:
            self._send_loop.pump()

    def _settled(self, attempt: Attempt) -> None:
        queue = self._queue
        failed = attempt.answer.outcome != "delivered"
        if failed:
            self._last_failure = attempt.answer
        if failed or len(queue.window) <= queue.window_size - REFILL:
            self._follower.room.set()
        self._changed.set()
        self._recent.append(attempt)
        if self._on_attempt:
            self._on_attempt(attempt)
