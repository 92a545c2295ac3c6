"""An endpoint's commits. The position moves in one commit with what was parked or died."""

import time
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from bridge.delivery.delivery import Delivery
from bridge.delivery.follower import Follower
from bridge.delivery.kind import EndpointKind
from bridge.delivery.queue import DeliveryQueue
from bridge.delivery.state import KEY, EndpointState, parked_keys, stored_keys
from bridge.events import Record
from bridge.log import dead_letters
from bridge.store.seam import Partition, Topic
from bridge.task import Commit, Context


class Checkpoints:
    def __init__(
        self,
        context: Context,
        state: EndpointState,
        kind: EndpointKind,
        state_topic: Topic,
        letters: Topic,
    ) -> None:
        self._context = context
        self._state = state
        self._kind = kind
        self._state_topic = state_topic
        self._letters = letters
        self._dead = context.metrics.dead_letters.labels(context.id.name)

    def queue(self, queue: DeliveryQueue, follower: Follower) -> None:
        context, state, changes = self._context, self._state, queue.collect_changes()
        in_window: dict[Partition, set[int]] = defaultdict(set)
        for partition, offset in queue.window:
            in_window[partition].add(offset)
        for partition, position in follower.positions.items():
            unsettled = min([position.first_needed, *in_window[partition]])
            if position.rerun and unsettled >= position.rerun.resume:
                position.rerun = None
        state.positions = [
            msgspec.structs.replace(position, owed=position.owed | in_window[partition])
            for partition, position in follower.positions.items()
        ]
        state.gone, state.held_until = queue.gone, queue.breaker.held_until
        needed = follower.needs()

        def durable() -> None:
            context.store.keep(str(context.id), needed)
            for delivery in changes.dead:
                self._dead.inc()
                context.log.error("dead letter", event_id=delivery.message.id)

        commit = Commit(
            state={KEY: msgspec.json.encode(state, order="deterministic")}, then=durable
        )
        commit.state |= self._kind.changes([delivery.message for delivery in changes.dead])
        for number in changes.released:
            commit.state.update(dict.fromkeys(stored_keys(number, context.state)))
        for delivery in changes.parked.values():
            commit.state.update(parked_keys(delivery, self._state_topic.max_record_bytes))
        if changes.dead:
            letters = [record for delivery in changes.dead for record in self._letter(delivery)]
            commit.records[context.letters.partition] = letters
        context.queue(commit)

    def _letter(self, delivery: Delivery) -> Iterable[Record]:
        message, last = delivery.message, delivery.spent[-1]
        letter = dead_letters.Letter(
            task=str(self._context.id),
            feed=message.feed,
            event_id=message.id,
            reason=f"answered {last.status}" if last.status else last.answer,
            time=time.time(),
            size=len(message.body),
            message=message.without_body(),
            attempts=delivery.spent,
        )
        return dead_letters.to_records(letter, message.body, self._letters.max_record_bytes)
