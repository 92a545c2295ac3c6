"""What an operator's commands do to an endpoint that stands still. A checkpoint follows each."""

import shlex
import time
from functools import partial

import msgspec

from bridge.commands import Effect, Outcome, Replay, ReplayLetters, Resend, Skip, refused
from bridge.delivery.positions import Positions
from bridge.delivery.queue import DeliveryQueue
from bridge.delivery.sources import Selector
from bridge.delivery.state import Rerun
from bridge.delivery.state import decode as decode_state
from bridge.events import ENDPOINT_PREFIX, GAP, Message
from bridge.filters import Filter
from bridge.log.dead_letters import Kept
from bridge.log.follower import decoder_of
from bridge.store.seam import Partition, PositionLost
from bridge.task import Commit, Context


def resume(name: str, queue: DeliveryQueue) -> Outcome:
    queue.gone, queue.breaker.held_until = False, 0.0
    return Outcome(True, f"{name} is resumed.")


def retry(name: str, queue: DeliveryQueue) -> Outcome:
    if queue.paused or queue.gone:
        return Outcome(False, f"{name} is paused. Run `threadpage-bridge endpoints resume {name}`.")
    queue.breaker.held_until = 0.0
    count = queue.make_retries_due()
    return Outcome(True, f"{name} tries again now, with {count:,} that were waiting for a retry.")


def skip(name: str, queue: DeliveryQueue, action: Skip) -> Outcome:
    owed = list(queue.owed())
    if action.event_id:
        matching = [each for each in owed if each.message.id == action.event_id]
    else:
        matching = [each for each in owed if each.spent or each.failure or each.due]
        if queue.paused or queue.gone:  # it sends nothing, so none is seen to fail
            matching = matching or owed
    if not matching:
        what = "is not among the events that it holds" if action.event_id else "is failing"
        return Outcome(False, f"{name}: {action.event_id or 'no event'} {what}.")
    oldest = min(matching, key=lambda each: each.message.time)
    queue.skip(oldest, time.time())
    return Outcome(True, f"Event {oldest.message.id} is now a dead letter.", 1)


async def replay(
    context: Context, queue: DeliveryQueue, positions: Positions, id_: str, action: Replay
) -> Effect:
    """Go back in the log, so that the replay keeps its order with what follows it."""
    name, marks = context.id.name, positions.marks
    if any(mark.rerun for mark in marks.values()):
        return refused(f"{name} is still in a replay. Wait for its end.")
    if queue.parked:  # they would overtake the replay, and then be part of it
        return refused(f"{name} has events waiting for a retry. Retry or skip them first.")
    starts, ends, log = dict[Partition, int](), dict[Partition, int](), context.store.log
    for topic in {partition.topic for partition in marks}:
        starts |= await log.offsets_at(topic, action.since)
        ends |= await log.offsets_at(topic, action.until or time.time())

    def rewind() -> Outcome:
        for delivery in queue.window:
            delivery.is_in_flight = False  # the requests ended with the task
        positions.owe_again(queue.shed_window())
        for partition in starts.keys() & marks.keys():
            mark, start = marks[partition], starts[partition]
            if start < (end := min(ends[partition], mark.next)):
                mark.rerun = Rerun(id_, action.new_ids, start, end, mark.next, mark.owed)
                mark.next, mark.owed, mark.behind = min(start, mark.first_needed), set(), True
                mark.set_anchor(None)
        if not positions.is_replaying():
            return Outcome(True, f"{name} has had no event from that time.")
        return Outcome(True, f"{name} is replaying.")

    return rewind


async def resend(
    context: Context, queue: DeliveryQueue, selector: Selector, id_: str, action: Resend
) -> Effect:
    name, decode = context.id.name, decoder_of(action.topic, context.topics)
    partition = Partition(action.topic, action.partition)
    try:
        chunk = await context.store.log.fetch(partition, action.offset)
        message = next(
            (decode(each) for each in chunk.entries if each.offset == action.offset), None
        )
    except PositionLost:
        message = None
    if message is None or message.id != action.event_id:
        return refused(f"The log no longer has event {action.event_id}.")
    if rule := selector.filter.broken_rule(message):
        return refused(f"{name} does not take event {message.id}: see its `{rule}`.")
    stored = decode_state(context.state)
    if selector.is_too_early(message):
        was = "its account was erased" if message.time < stored.floor else "its feed was added"
        return refused(f"{name} gets nothing from before {was}, such as event {message.id}.")
    # Sending what is still owed would deliver it twice.
    identity = message.id, message.source
    owed = next((d for d in queue.owed() if (d.message.id, d.message.source) == identity), None)
    if owed and (owed.spent or owed.failure):
        return partial(retry, name, queue)
    if owed or any(
        each.behind and each.partition == partition and each.pending([(action.offset, message)])
        for each in stored.positions
    ):
        return refused(
            f"Event {message.id} has not been sent to {name} yet, and will be in its turn. "
            f"`threadpage-bridge events show {shlex.quote(message.id)}` says what it waits for."
        )
    if queue.at_parked_limit():
        return refused(f"{name} has too many events waiting for a retry. Retry or skip them first.")
    again = msgspec.structs.replace(message, replay=id_)

    def park() -> Outcome:
        queue.admit_parked(again)
        return Outcome(True, f"Queued event {again.id} for {name}.", 1)

    return park


async def replay_letters(
    context: Context, queue: DeliveryQueue, filter_: Filter, id_: str, action: ReplayLetters
) -> Effect:
    kept = await context.letters.batch(action.ids)
    if kept and not any(each.letter.message for each in kept):
        return refused(
            "An agent's reply that the log refused cannot be replayed: show or discard it."
        )
    for each in kept:
        if (message := each.letter.message) and not _may_receive(context, filter_, each, message):
            return refused(f"{context.id.name} may not receive event {message.id}.")

    def park() -> Outcome:
        taken: list[Kept] = []
        for each in kept:
            if each.letter.message and not queue.at_parked_limit():
                message = msgspec.structs.replace(each.letter.message, body=each.body, replay=id_)
                queue.admit_parked(message)
                taken.append(each)
        tombstones = [record for each in taken for record in each.tombstones()]
        context.queue(Commit({context.letters.partition: tombstones}))
        return Outcome(True, f"Queued {len(taken):,} for delivery.", len(taken))

    return park


def _may_receive(context: Context, filter_: Filter, kept: Kept, message: Message) -> bool:
    """Another endpoint's dead letter must not bring it another account's event, or private text."""
    is_endpoints_gap = message.type == GAP and message.source.startswith(ENDPOINT_PREFIX)
    return kept.letter.task == str(context.id) or is_endpoints_gap or filter_.may_see(message)
