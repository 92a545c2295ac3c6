"""An endpoint's commit. The position moves in one commit with what was parked or died."""

from collections.abc import Iterable

from bridge.delivery.delivery import Delivery
from bridge.delivery.kind import EndpointKind
from bridge.delivery.queue import Changes
from bridge.delivery.state import KEY, EndpointState, encode, parked_keys, stored_keys
from bridge.events import CONTENT_PREFIX, Record
from bridge.log.append import LetterWriter, Records
from bridge.task import Commit, Context

_LOGGED_LETTERS = 20  # of one commit


class CheckpointWriter:
    def __init__(
        self, context: Context, kind: EndpointKind, state_record_bytes: int, letters: LetterWriter
    ) -> None:
        self._context = context
        self._kind = kind
        self._state_record_bytes = state_record_bytes
        self._letters = letters

    @classmethod
    async def open(cls, context: Context, kind: EndpointKind) -> "CheckpointWriter":
        state_topic = await context.store.topic(context.topics.state)
        letters = await LetterWriter.open(context.store, context.topics, context.id)
        return cls(context, kind, state_topic.max_record_bytes, letters)

    def queue(self, state: EndpointState, changes: Changes, history: Records) -> None:
        context = self._context
        commit = Commit(history, {KEY: encode(state)})
        commit.state |= self._kind.changes([delivery.message for delivery in changes.dead])
        for number in changes.released:
            commit.state.update(dict.fromkeys(stored_keys(number, context.state)))
        for delivery in changes.parked.values():
            commit.state.update(parked_keys(delivery, self._state_record_bytes))
        if changes.dead:
            letters = [record for delivery in changes.dead for record in self._letter(delivery)]
            commit.records[self._letters.partition] = letters
            event_ids = [delivery.message.id for delivery in changes.dead]
            commit.then = lambda: self._report_dead(event_ids)
        context.queue(commit)

    def _letter(self, delivery: Delivery) -> Iterable[Record]:
        message, last = delivery.message, delivery.spent[-1]
        reason = f"answered {last.status}" if last.status else last.answer
        body = b"" if message.type.startswith(CONTENT_PREFIX) else message.body
        return self._letters.records(
            message.feed, message.id, reason, body, message, delivery.spent
        )

    def _report_dead(self, event_ids: list[str]) -> None:
        context = self._context
        context.metrics.endpoint(context.id.name).dead_letters += len(event_ids)
        for event_id in event_ids[:_LOGGED_LETTERS]:
            context.log.error("dead letter", event_id=event_id)
        if len(event_ids) > _LOGGED_LETTERS:
            context.log.error("more dead letters", count=len(event_ids) - _LOGGED_LETTERS)
