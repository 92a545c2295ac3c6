"""Shares shards through a Kafka group. The host runs one only under a lease on the membership.

No shard stays unassigned: one is withheld only for a member that claimed to hold it, and that
member joins again once it has released it. If it dies first, its session ends, or its successor
of the same name gets a grant for a claim that it never made. Either starts the next round.
"""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

import structlog
from aiokafka import errors

from bridge.store.kafka.assignor import Claim, Grant, assign
from bridge.store.kafka.coordinator import Coordinator, explain
from bridge.store.kafka.failures import RETRY_SECONDS, bounded
from bridge.store.kafka.lease import Lease
from bridge.store.seam import Host, Refused

logger = structlog.get_logger()

HEARTBEAT_SECONDS = 0.25
_NEW_SECONDS = 10.0  # since the state began
_DRAIN_SECONDS = 2.0  # of a session, for an orderly stop before its lease ends
_LONGEST_RETRY_SECONDS = 1.0
_QUIET_SECONDS = 3.0  # a coordinator that moves or loads is away for less, and that is no news


class KafkaOwnership:
    _host: Host
    _outage: "_Outage"

    def __init__(
        self, coordinator: Coordinator, shard_count: Callable[[], int], created_at: float
    ) -> None:
        self._created_at = created_at
        self._coordinator = coordinator
        self._shard_count = shard_count
        self._lease = Lease(on_end=self._abandon)
        self._claim = Claim()
        self._grant = Grant()
        self._releasing: frozenset[int] = frozenset()
        self._alone: asyncio.TimerHandle | None = None
        self._must_join = asyncio.Event()
        self._beat_now = asyncio.Event()

    def holds(self) -> bool:
        return self._lease.holds()

    async def confirm(self) -> None:
        self._beat_now.set()
        async with bounded("confirm which shards are this replica's"):
            await self._lease.proved_after(time.monotonic())

    async def run(self, host: Host) -> None:
        self._host, self._outage = host, _Outage()
        self._must_join.set()
        try:
            while True:
                self._recover(await self._take_part())
                await asyncio.sleep(self._outage.pause())
        finally:
            self._lease.end()
            await self._coordinator.leave()

    async def _take_part(self) -> Exception:
        """Until something fails. So a missed heartbeat also ends a join that would wait in vain."""
        try:
            await self._coordinator.find()
            early = await self._may_start_early()
        except Exception as error:
            return error
        # Returned, not raised: a task group that fails swallows a cancellation of the same moment.
        async with asyncio.TaskGroup() as tasks:
            both = (
                tasks.create_task(_failure_of(partial(self._beat, early)), name="group-heartbeats"),
                tasks.create_task(_failure_of(self._join_rounds), name="group-rounds"),
            )
            ended, going = await asyncio.wait(both, return_when=asyncio.FIRST_COMPLETED)
            for task in going:
                task.cancel()
        return ended.pop().result()

    async def _may_start_early(self) -> bool:
        """A broker holds an empty group's first round back for 3 s, while nobody is working.

        A new installation waits for it: a feed that changed hands before it had its first cursor
        would announce a gap.
        """
        is_new = time.time() - self._created_at < _NEW_SECONDS
        if self._claim.id or is_new or not await self._coordinator.is_vacant():
            return False
        everything = frozenset(range(self._shard_count()))
        self._grant = Grant(share=everything, shards=everything)  # so that the join claims them
        return True

    async def _start_if_first(self) -> None:
        """Nothing renews this lease, and newcomers prolong the round, so it may have to stop."""
        first_at, session = await self._coordinator.first_at(), self._coordinator.session
        if first_at and not self._grant.claim_id:
            self._lease.begin(first_at, session)
            self._host.own(self._grant.shards)
            left = first_at + session - _DRAIN_SECONDS - time.monotonic()
            self._alone = asyncio.get_running_loop().call_later(left, self._host.own, frozenset())

    def _end_alone(self) -> None:
        if self._alone:
            self._alone.cancel()

    def _recover(self, error: Exception) -> None:
        if isinstance(error, errors.UnknownMemberIdError | errors.FencedInstanceIdError):
            logger.warning("the Kafka group went on without this replica, which joins it again")
            self._lease.end()
            self._coordinator.forget(replaced=isinstance(error, errors.FencedInstanceIdError))
            self._must_join.set()
            return
        failure = explain(error, self._coordinator.group)
        if isinstance(failure, Refused):
            raise failure from None
        self._outage.note(str(failure))

    def _abandon(self) -> None:
        """If the membership is intact after all, the next round brings shards back."""
        self._end_alone()
        self._grant, self._releasing = Grant(), frozenset()
        self._must_join.set()
        self._host.abandon()

    async def _beat(self, early: bool) -> NoReturn:
        if early:
            await self._start_if_first()
        while True:
            self._beat_now.clear()
            sent = time.monotonic()
            proved, round_due = await self._coordinator.heartbeat()
            if proved:
                self._outage.end()
                self._lease.renew(sent, self._coordinator.session)
            if round_due or self._host.busy() != self._claim.busy:
                self._must_join.set()
            with suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_SECONDS):
                    await self._beat_now.wait()

    async def _join_rounds(self) -> NoReturn:
        while True:
            # A slow release must not hold up a round: what is still running is claimed again.
            async with asyncio.TaskGroup() as tasks:
                release = tasks.create_task(self._release(), name="group-release")
                await self._must_join.wait()
                release.cancel()
            with suppress(errors.RebalanceInProgressError, errors.IllegalGenerationError):
                await self._join()

    async def _release(self) -> None:
        if self._releasing:
            await self._host.released()
            self._releasing = frozenset()
            self._must_join.set()

    async def _join(self) -> None:
        """`_must_join` stays set until a round has answered this very claim."""
        held = self._grant.shards | self._releasing
        claim = Claim(secrets.token_hex(8), frozenset(self._host.busy()), self._grant.share, held)
        self._claim = claim
        grant, proved_at = await self._coordinator.join(claim, partial(assign, self._shard_count()))
        self._outage.end()
        self._end_alone()
        if not self._lease.holds():
            self._lease.end()  # its timer may not have run yet
        self._lease.begin(proved_at, self._coordinator.session)
        if self._lease.holds():
            self._grant, self._releasing = grant, held - grant.shards
            self._host.own(grant.shards)
            if grant.claim_id == claim.id:
                self._must_join.clear()


async def _failure_of(work: Callable[[], Awaitable[NoReturn]]) -> Exception:
    try:
        await work()
    except Exception as error:
        return error


class _Outage:
    """Says once that Kafka is away, and once that it is back."""

    def __init__(self) -> None:
        self._heard_at = time.monotonic()
        self._reported = False

    def note(self, cause: str) -> None:
        if not self._reported and self._seconds() >= _QUIET_SECONDS:
            self._reported = True
            logger.warning("Kafka is away: waiting for it", cause=cause)

    def end(self) -> None:
        if self._reported:
            logger.info("Kafka is back", away_seconds=round(self._seconds()))
        self._heard_at, self._reported = time.monotonic(), False

    def pause(self) -> float:
        """Short for as long as the lease might be saved."""
        return min(max(RETRY_SECONDS, self._seconds() / 20), _LONGEST_RETRY_SECONDS)

    def _seconds(self) -> float:
        return time.monotonic() - self._heard_at
