"""What an operator's commands do to a feed that stands still."""

import asyncio
import uuid
from collections.abc import Mapping

import msgspec

from bridge.commands import Effect, Outcome, ReplayLetters, done, refused
from bridge.events import Event
from bridge.feeds.conditions import condition_of
from bridge.feeds.publisher import Publisher
from bridge.feeds.state import KEY, FeedState
from bridge.task import ERASED, FORGOTTEN, PAUSED, Commit, Context, Published
from bridge.threadpage import Client, Failure
from bridge.threadpage.failure import UNREACHABLE
from bridge.threadpage.page import parse_event

RESUME_SECONDS = 8.0


async def resume(context: Context, client: Client, operation_id: str) -> Effect:
    """The only place where the gateway lifts a pause at ThreadPage."""
    name, state = context.id.name, _stored(context.state)
    failure = None
    for subscription in (state.current, state.next) if state else ():
        if subscription and subscription.id and not failure:
            # One ID for each call, and the same ones if the command is carried out again.
            call_id = str(uuid.uuid5(uuid.UUID(operation_id), subscription.id))
            try:
                async with asyncio.timeout(RESUME_SECONDS):
                    failure = await client.resume(subscription.id, call_id)
            except TimeoutError:
                failure = Failure(UNREACHABLE, "no turn or no answer in time")
    if failure is None:
        return done(f"{name} is resumed.")
    condition = condition_of(failure, name)
    advice = " ".join(
        filter(None, [condition.advice if condition.who else "Try again.", condition.manage_url])
    )
    return refused(
        f"The gateway polls {name}, but ThreadPage did not resume it ({condition.error}). {advice}"
    )


async def replay_letters(context: Context, publisher: Publisher, action: ReplayLetters) -> Effect:
    kept = await context.letters.batch(action.ids)
    await publisher.refresh_limit()

    def publish() -> Outcome:
        events = {
            each.id: event
            for each in kept
            if isinstance(event := parse_event(each.body), Event) and publisher.takes([event])
        }
        fit = [each for each in kept if each.id in events]
        tombstones = [record for each in fit for record in each.tombstones()]
        context.queue(Commit({context.letters.partition: tombstones}))
        publisher.publish(list(events.values()))
        if unfit := len(kept) - len(fit):
            return Outcome(False, f"Published {len(fit):,}; {unfit:,} still cannot be.", len(fit))
        return Outcome(True, f"Published {len(fit):,}.", len(fit))

    return publish


def retry(context: Context) -> Effect:
    name = context.id.name
    if PAUSED in context.state or context.condition.state == "paused":
        return refused(f"{name} is paused. Run `threadpage-bridge feeds resume {name}`.")
    return done(f"{name} tries again now.")


def snapshot(context: Context, publisher: Publisher) -> Outcome:
    name, state = context.id.name, publisher.state
    state.snapshot_due = "command"
    publisher.save()
    if PAUSED in context.state:
        return Outcome(True, f"{name} is paused, and takes a snapshot once it is resumed.")
    if state.walk and not state.walk.error:
        return Outcome(True, f"{name} takes a snapshot once the one under way has ended.")
    return Outcome(True, f"{name} takes a snapshot. `threadpage-bridge status` shows its progress.")


def remains_of(state: Mapping[str, bytes], *, erased: bool = False) -> dict[str, bytes | None]:
    """What is left of a forgotten feed, so that its name never repeats a sequence number.

    The successor of an erased one is another customer's, which has missed nothing.
    """
    last = state.get(FORGOTTEN)
    if stored := _stored(state):
        last = msgspec.json.encode(Published(stored.partition, stored.sequence))
    return {FORGOTTEN: last, ERASED: b"1" if erased and last else state.get(ERASED)}


def account_in(state: Mapping[str, bytes]) -> str | None:
    """The account that a feed last ran under, if its state says."""
    return stored.account if (stored := _stored(state)) else None


def _stored(state: Mapping[str, bytes]) -> FeedState | None:
    return msgspec.json.decode(state[KEY], type=FeedState) if KEY in state else None
