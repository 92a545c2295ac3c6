"""The endpoint task. The log is its queue: it holds a bounded window, and commits its position."""

import asyncio
import time
from collections.abc import Set
from functools import partial
from typing import assert_never

import msgspec

from bridge.commands import (
    Effect,
    Outcome,
    Pause,
    Replay,
    ReplayLetters,
    Resend,
    Resume,
    Retry,
    Skip,
    Snapshot,
    TaskAction,
    refused,
)
from bridge.config import EndpointSettings
from bridge.delivery import commands
from bridge.delivery import state as stored
from bridge.delivery.checkpoint import CheckpointWriter
from bridge.delivery.conditions import condition_of
from bridge.delivery.delivery import Delivery
from bridge.delivery.gaps import note_starting_sequences
from bridge.delivery.kind import Answer, EndpointKind
from bridge.delivery.lookahead import Lookahead
from bridge.delivery.queue import DeliveryQueue
from bridge.delivery.reading import Reading
from bridge.delivery.references import ResolvingSender
from bridge.delivery.send_loop import Attempt, OnAttempt, SendLoop
from bridge.delivery.shard_checkpoints import Needs, ShardCheckpoints
from bridge.delivery.sources import Selector, Sources, note_edits
from bridge.delivery.tally import Tally
from bridge.store.seam import Partition
from bridge.task import CLAIMS, PAUSED, Commit, Condition, Context, RecentAttempt, TaskId

DRAIN_SECONDS = 0.75  # for requests under way. The rest are sent again by the next owner


class EndpointTask:
    def __init__(
        self,
        context: Context,
        endpoint: EndpointSettings,
        kind: EndpointKind,
        sources: Sources,
        on_attempt: OnAttempt,
    ) -> None:
        self._context = context
        self._endpoint = endpoint
        self._kind = kind
        self._on_attempt = on_attempt
        self._shard = ShardCheckpoints.of(
            context.common, context.writer, context.follower, context.store
        )
        self._is_new = stored.KEY not in context.state
        self._state = state = self._load_state(sources)
        self._queue = queue = DeliveryQueue(endpoint, stored.load_parked(context.state))
        queue.gone, queue.paused = state.gone, PAUSED in context.state
        queue.breaker.held_until = state.held_until
        name = context.id.name
        self._tally = context.common.get(context.id, lambda: Tally(context.metrics.endpoint(name)))
        self._journal = context.history.journal(name, endpoint.customer or endpoint.lives_with())
        self._selector = Selector(endpoint, state, self._is_configured)
        self._reading = Reading(
            context, state, sources, self._selector, queue, self._tally, self._read
        )
        self._stored_lagging: Set[Partition] = self._reading.positions.lagging()
        self._has_changes = False
        self._read_on_at = 0  # the size of the window at which the next events are worth reading
        self._writer: CheckpointWriter | None = None
        self._send_loop: SendLoop | None = None
        self._lookahead: asyncio.Task[None] | None = None

    async def run(self) -> None:
        context, endpoint = self._context, self._endpoint
        self._writer = await self._begin()
        async with self._kind.open() as sender, asyncio.TaskGroup() as self._group:
            if endpoint.content_types or self._queue.parked:
                sender = ResolvingSender(sender, context.contents, self._selector.filter)
            budget = context.budget if endpoint.concurrency == "auto" else None
            self._send_loop = SendLoop(
                self._queue, sender, self._group, self._settled, context.writer.is_owner, budget
            )
            self._shard.running[context.id] = self
            try:
                context.report(self.condition())
                self._send_loop.start_requests()
                await self._reading.run()
            finally:
                self._send_loop.stop()
                self._shard.remove(context.id)
                context.budget.parked.pop(context.id, None)

    async def drain(self) -> None:
        if self._send_loop:
            self._send_loop.stop()
            await self._send_loop.finish(DRAIN_SECONDS)
            self.prepare_for_watermark()

    async def apply_command(self, command_id: str, action: TaskAction) -> Effect:
        self._writer = self._writer or await self._begin()
        effect = await self._effect_of(command_id, action)

        def with_checkpoint() -> Outcome:
            outcome = effect()
            if outcome.ok and isinstance(action, Retry | Resume):
                self._kind.acknowledge()
            if outcome.ok and isinstance(action, Replay | Resend | ReplayLetters):
                self._tally.note_replay(command_id, of_letters=isinstance(action, ReplayLetters))
            self.checkpoint()
            return outcome

        return with_checkpoint

    def attempts(self) -> list[RecentAttempt]:
        return self._tally.recent_attempts()

    def condition(self) -> Condition:
        if not self._send_loop:
            return self._context.condition
        own = None if self._queue.paused else self._kind.condition()
        usual = condition_of(self._context.id.name, self._queue, self._tally, time.time())
        return own if own and (own.error or not usual.who) else usual

    def figures(self) -> dict[str, float]:
        queue, oldest, unread = self._queue, self._queue.oldest_time(), self._reading.unread()
        figures = {
            **self._kind.figures(),
            **self._tally.figures(queue.parked.values()),
            "oldest_event_age_seconds": max(0.0, time.time() - oldest) if oldest else 0.0,
            "in_flight_requests": queue.in_flight,
            "concurrency_limit": queue.limit.value,
            "parked_events": len(queue.parked),
            "replaying": int(self._reading.positions.is_replaying()),
        }
        if self._state.gap_at:
            figures["last_gap_age_seconds"] = time.time() - self._state.gap_at
        if unread is not None:
            figures["backlog_events"] = unread + len(queue.window) + len(queue.parked)
        return figures

    # For the shard's checkpoints

    def checkpoint(self) -> None:
        assert self._writer is not None
        context, state, queue, reading = self._context, self._state, self._queue, self._reading
        if self._endpoint.content_types:
            queue.park_creations()
        state.positions = reading.positions.to_store(queue.window)
        state.gone, state.held_until = queue.gone, queue.breaker.held_until
        unread = reading.unread()
        self._stored_lagging = reading.positions.lagging()
        state.unread = unread if unread is not None else max(state.unread, int(reading.is_full))
        changes = queue.collect_changes()
        for delivery in changes.dead:
            self._tally.note_dead(delivery)
        self._writer.queue(state, changes, self._journal.collect())
        self._has_changes = reading.has_unstored_progress = False
        if context.id in self._shard.running:
            queue.most_parked_bytes = context.budget.parked_share(context.id, queue.parked_bytes)
            reading.read_on()
            context.report(self.condition())
            context.on_change()

    def prepare_for_watermark(self) -> None:
        is_outdated = self._reading.positions.lagging() != self._stored_lagging
        if self._has_changes or self._reading.has_unstored_progress or is_outdated:
            self.checkpoint()

    def needs(self) -> Needs:
        return self._reading.needs()

    def _load_state(self, sources: Sources) -> stored.EndpointState:
        context, endpoint = self._context, self._endpoint
        if self._is_new:
            state = stored.first_state(context.state, endpoint.start, sources.named_at)
        else:
            state = self._shard.watermark.state_of(context.id, context.state)
        note_edits(state, endpoint, sources, self._is_configured, is_new=self._is_new)
        return state

    def _is_configured(self, feed: str) -> bool:
        return self._context.rename_guard.is_configured(TaskId("feed", feed))

    async def _begin(self) -> CheckpointWriter:
        """Commit what "now" means before anything else, so that a restart cannot move it."""
        context, claims = self._context, self._kind.claims()
        if self._is_new:
            await context.rename_guard.ensure_new(context.id, claims)
        if self._is_new and (customer := self._endpoint.customer):
            self._state.floor = await context.rename_guard.erased_at(customer)
        await note_starting_sequences(context, self._state)
        changes: dict[str, bytes | None] = {CLAIMS: msgspec.json.encode(claims)}
        if self._is_new or self._state != self._shard.watermark.state_of(context.id, context.state):
            changes[stored.KEY] = stored.encode(self._state)
        await context.commit(Commit(state=changes))
        self._state.positions = []  # `Positions` has them
        return await CheckpointWriter.open(context, self._kind)

    async def _effect_of(self, id_: str, action: TaskAction) -> Effect:
        context, queue, filter_ = self._context, self._queue, self._selector.filter
        match action:
            case Resume():
                return partial(commands.resume, context.id.name, queue)
            case Retry():
                return partial(commands.retry, context.id.name, queue)
            case Skip():
                return partial(commands.skip, context.id.name, queue, action)
            case Replay():
                return await commands.replay(context, queue, self._reading.positions, id_, action)
            case Resend():
                return await commands.resend(context, queue, self._selector, id_, action)
            case ReplayLetters():
                return await commands.replay_letters(context, queue, filter_, id_, action)
            case Snapshot() | Pause():  # the shard itself pauses a task
                return refused("That is for feeds.")
            case _:
                assert_never(action)

    def _read(self) -> None:
        """The queue has taken events, or the position has changed in another way."""
        self._read_on_at = len(self._queue.window) // 2
        self._note_change()
        self._look_ahead_if_stuck()
        if self._send_loop:
            self._send_loop.start_requests()

    def _settled(self, delivery: Delivery, answer: Answer, seconds: float, now: float) -> None:
        queue = self._queue
        self._tally.note_attempt(delivery, answer, seconds, now, self._journal)
        if not self._has_changes:
            self._note_change()
        if self._lookahead or delivery.number is not None or answer.outcome != "delivered":
            if delivery.is_ahead and answer.outcome in ("delivered", "hopeless"):
                self._reading.note_settled_ahead(delivery)
            self._reading.read_on()
            self._look_ahead_if_stuck()
        elif len(queue.window) <= self._read_on_at:
            self._read_on_at = len(queue.window) // 2
            self._reading.read_on()
        if self._on_attempt:
            self._on_attempt(Attempt(self._context.id.name, delivery.message, answer, seconds, now))

    def _note_change(self) -> None:
        if self._context.id in self._shard.running:
            self._has_changes = True
            self._shard.note_change(self)

    def _look_ahead_if_stuck(self) -> None:
        if self._reading.is_full and not self._lookahead and self._queue.is_stuck():
            self._lookahead = self._group.create_task(self._look_ahead(), name="look ahead")

    async def _look_ahead(self) -> None:
        assert self._send_loop is not None
        reading = self._reading
        lookahead = Lookahead(
            self._context.follower, reading.positions, self._selector, self._queue
        )
        reading.on_upset = lookahead.forget
        try:
            await lookahead.run(self._send_loop.start_requests)
        finally:
            self._lookahead = None
