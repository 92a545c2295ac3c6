"""What an operator's commands do to an endpoint that stands still. A checkpoint follows each."""

import time
from collections.abc import Mapping

import msgspec

from bridge.commands import Effect, Outcome, Replay, ReplayLetters, Skip, refused
from bridge.delivery.queue import DeliveryQueue
from bridge.delivery.state import Position, Rerun
from bridge.log.dead_letters import Kept
from bridge.store.seam import Partition
from bridge.task import Commit, Context


def resume(name: str, queue: DeliveryQueue) -> Outcome:
    queue.gone, queue.breaker.held_until = False, 0.0
    return Outcome(True, f"{name} is resumed.")


def retry(name: str, queue: DeliveryQueue) -> Outcome:
    if queue.paused or queue.gone:
        return Outcome(False, f"{name} is paused. Resume it first.")
    queue.breaker.held_until = 0.0
    return Outcome(
        True,
        f"{name} tries again now, with {queue.make_retries_due():,} that were waiting for a retry.",
    )


def skip(name: str, queue: DeliveryQueue, action: Skip) -> Outcome:
    owed = [*queue.parked.values(), *queue.window.values()]
    if action.event_id:
        matching = [each for each in owed if each.message.id == action.event_id]
    else:
        matching = [each for each in owed if each.spent or each.doubt]
        if queue.paused or queue.gone:  # it sends nothing, so none is seen to fail
            matching = matching or owed
    if not matching:
        what = "is not among the events that it holds" if action.event_id else "is failing"
        return Outcome(False, f"{name}: {action.event_id or 'no event'} {what}.")
    oldest = min(matching, key=lambda each: each.message.time)
    queue.give_up(oldest, time.time())
    return Outcome(True, f"Event {oldest.message.id} is now a dead letter.", 1)


async def replay(
    context: Context,
    queue: DeliveryQueue,
    positions: Mapping[Partition, Position],
    id_: str,
    action: Replay,
) -> Effect:
    """Go back in the log, so that the replay keeps its order with what follows it."""
    if any(position.rerun for position in positions.values()):
        return refused(f"{context.id.name} is still in a replay. Wait for its end.")
    if queue.parked:  # they would overtake the replay, and then be part of it
        return refused(
            f"{context.id.name} has events waiting for a retry. Retry or skip them first."
        )
    starts, ends, log = dict[Partition, int](), dict[Partition, int](), context.store.log
    for topic in {partition.topic for partition in positions}:
        starts |= await log.offsets_at(topic, action.since)
        ends |= await log.offsets_at(topic, action.until or time.time())

    def rewind() -> Outcome:
        for partition, offset in queue.put_window_back():
            positions[partition].owed.add(offset)
        for partition in starts.keys() & positions.keys():
            position, start = positions[partition], starts[partition]
            if start < (end := min(ends[partition], position.next)):
                position.rerun = Rerun(
                    id_, action.new_ids, start, end, position.next, position.owed
                )
                position.next = min(start, position.first_needed)
                position.owed, position.last = set(), None
        if not any(position.rerun for position in positions.values()):
            return Outcome(True, f"{context.id.name} has had no event from that time.")
        return Outcome(True, f"{context.id.name} is replaying.")

    return rewind


async def replay_letters(
    context: Context, queue: DeliveryQueue, id_: str, action: ReplayLetters
) -> Effect:
    kept = await context.letters.batch(action.ids)
    if kept and not any(each.letter.message for each in kept):
        return refused(
            "An agent's reply that the log refused cannot be replayed: show or discard it."
        )

    def park() -> Outcome:
        taken: list[Kept] = []
        for each in kept:
            if each.letter.message and not queue.at_parked_limit():
                queue.admit(
                    msgspec.structs.replace(each.letter.message, body=each.body, replay=id_), None
                )
                taken.append(each)
        tombstones = [record for each in taken for record in each.tombstones()]
        context.queue(Commit({context.letters.partition: tombstones}))
        return Outcome(True, f"Queued {len(taken):,} for delivery.", len(taken))

    return park
