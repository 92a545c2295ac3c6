"""Gives a feed the subscription that its configuration asks for, and a cursor in it.

Each step is durable before the call that depends on it, so a crash repeats a step and never makes a
second subscription. Only a change of the configuration replaces a subscription.
"""

import uuid

from bridge.config import Feed
from bridge.feeds.handover import Handover
from bridge.feeds.poller import Poller
from bridge.feeds.publisher import Publisher
from bridge.feeds.state import Creation, GapReason, Subscription, subscription_claim
from bridge.task import Context
from bridge.threadpage import Client, Failure
from bridge.threadpage.client import subscription_request


class Subscriber:
    def __init__(
        self, context: Context, feed: Feed, client: Client, publisher: Publisher, poller: Poller
    ) -> None:
        self._context = context
        self._feed = feed
        self._client = client
        self._publisher = publisher
        self._poller = poller
        self._state = publisher.state

    async def subscribe(self) -> None:
        state = self._state
        while not (state.current and state.current.serves(self._feed)):
            if not (state.next and (state.next.cursor or state.next.serves(self._feed))):
                await self._choose()
            assert state.next is not None
            if state.next.id is None:
                await self._create(state.next)
            elif state.next.cursor is None:
                await self._poller.take_cursor(state.next)
                if state.current:
                    await self._save()
                else:
                    await self._switch(state.opening_gap)
            else:
                await self._switch(await Handover(self._context, self._poller, state.next).drain())
        if state.next and state.next.takes_over_at:  # a change that was taken back midway
            state.current.move_to(state.next.takes_over_at, state.next.cursor_time)
        state.next = None
        self._publisher.save()

    async def _choose(self) -> None:
        feed = self._feed
        if feed.subscription_id:
            claim = subscription_claim(feed.subscription_id)
            await self._context.rename_guard.ensure_alone(self._context.id, claim)
            self._state.next = Subscription(feed.subscription_id)
        else:
            body = subscription_request(feed.event_types)
            creation = Creation(str(uuid.uuid4()), body, frozenset(feed.event_types))
            self._state.next = Subscription(creation=creation)
        await self._save()

    async def _create(self, subscription: Subscription) -> None:
        creation = subscription.creation
        assert creation is not None
        created = await self._poller.persist(
            lambda: self._client.create_subscription(creation.operation_id, creation.body),
            give_up_on={"operation_id_reused"},  # with another body, so it was never ours
        )
        if isinstance(created, Failure):
            await self._choose()
        else:
            subscription.id = created
            await self._save()
            self._context.log.info("subscription created", subscription_id=created)

    async def _switch(self, gap: GapReason | None) -> None:
        state = self._state
        state.current, state.next, state.opening_gap = state.next, None, None
        if gap:
            self._publisher.announce_gap(gap)
        await self._save()

    async def _save(self) -> None:
        self._publisher.save()
        await self._context.writer.flush()
