"""One member's talk with its group's coordinator. No heartbeat ever queues behind a join."""

import asyncio
import secrets
import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import msgspec
import structlog
from aiokafka import errors
from aiokafka.conn import collect_hosts
from aiokafka.protocol.admin import DescribeGroupsRequest
from aiokafka.protocol.api import Request
from aiokafka.protocol.coordination import FindCoordinatorRequest
from aiokafka.protocol.group import JoinGroupRequest, SyncGroupRequest

from bridge.store.kafka.assignor import Claim, Grant
from bridge.store.kafka.brokers import Address, Brokers
from bridge.store.kafka.connection import REQUEST_SECONDS
from bridge.store.kafka.failures import check, translate
from bridge.store.kafka.requests import HeartbeatRequest, LeaveRequest
from bridge.store.kafka.workarounds import metadata_request
from bridge.store.seam import Refused, StoreError

logger = structlog.get_logger()

SESSION_SECONDS = 6  # the least that a broker allows by default
_LONGEST_SESSION_SECONDS = 600
# A round that times out goes on with the absent member's old claim. Its session must end first.
_SESSIONS_PER_ROUND = 10
_ANSWER_SECONDS = 1.5
_LEAVE_SECONDS = 1.0
_LOOKS, _LOOK_SECONDS = 100, 0.01  # for a join to arrive
_VACANT = ("Empty", "Dead")

_PROTOCOL_TYPE = "threadpage-bridge"
_PROTOCOL = "shards-v1"
_FOREIGN = "another application uses a group of this name: give the gateway another `name`"
_REMEDIES: dict[type[Exception], str] = {
    errors.GroupAuthorizationFailedError: (
        "grant Read on the group, as `threadpage-bridge kafka plan` lists"
    ),
    errors.InconsistentGroupProtocolError: _FOREIGN,
    errors.GroupIdNotFound: _FOREIGN,  # it is of a kind that cannot be joined this way
    errors.InvalidSessionTimeoutError: (
        f"let the brokers' group.min.session.timeout.ms and group.max.session.timeout.ms allow "
        f"{SESSION_SECONDS * 1000}"
    ),
}


def explain(error: Exception, group: str) -> StoreError:
    doing = f"take part in the Kafka group {group}"
    if remedy := _REMEDIES.get(type(error)):
        return Refused(f"cannot {doing} ({type(error).__name__}): {remedy}")
    return translate(error, doing)


async def examine_group(brokers: Brokers, group: str) -> None:
    """Raise what joining would, without joining. Read is tried by a heartbeat from nobody."""
    try:
        address = _address_in(await brokers.send_to_any(_find_request(group)))
        beat = await brokers.send(address, HeartbeatRequest(group, -1, "check", None))
        if beat.error_code != errors.UnknownMemberIdError.errno:
            check(beat.error_code)
        described = await brokers.send(address, DescribeGroupsRequest([group]))
        [(code, _, _, protocol_type, _, members, *_)] = described.groups
        check(code)
        if members and protocol_type != _PROTOCOL_TYPE:
            raise errors.InconsistentGroupProtocolError
    except tuple(_REMEDIES) as error:
        raise explain(error, group) from None


async def has_members(brokers: Brokers, group: str) -> bool:
    try:
        address = _address_in(await brokers.send_to_any(_find_request(group)))
        described = await brokers.send(address, DescribeGroupsRequest([group]))
        [(code, _, _, _, _, members, *_)] = described.groups
        check(code)
    except tuple(_REMEDIES) as error:
        raise explain(error, group) from None
    return bool(members)


def _find_request(group: str) -> FindCoordinatorRequest:
    return FindCoordinatorRequest(group, coordinator_type=0)


def _address_in(found: Any) -> Address:
    check(found.error_code)
    return Address(found.host, found.port)


class Coordinator:
    """Its calls raise aiokafka's errors. After any of them, `find` comes next."""

    def __init__(self, brokers: Brokers, group: str, replica: str) -> None:
        self.group = group
        self.session: int = SESSION_SECONDS
        self._replica = replica
        self._instance = replica
        self._member = ""
        self._generation = -1
        self._quick, self._slow = brokers.apart(), brokers.apart()
        seeds = collect_hosts(brokers.bootstrap_servers)
        self._seeds = {Address(host, port) for host, port, _ in seeds}
        self._contacts = deque(self._seeds)
        self._address: Address | None = None
        self._patience = _ANSWER_SECONDS

    async def find(self) -> None:
        """Each call asks the next broker, so that a stalled one costs one short wait."""
        self._close()
        self._contacts.rotate()
        contact = self._contacts[0]
        cluster = await self._ask(contact, metadata_request([]))
        alive = {Address(host, port) for _, host, port, _ in cluster.brokers}
        self._contacts = deque([contact, *(alive | self._seeds) - {contact}])
        self._address = _address_in(await self._ask(contact, _find_request(self.group)))

    async def is_vacant(self) -> bool:
        state, _ = await self._describe()
        return state in _VACANT

    async def first_at(self) -> float | None:
        """While a join to a vacant group is under way: a time at which it alone had come.

        The broker orders joins, so of replicas that start together at most one is told this.
        """
        for _ in range(_LOOKS):
            sent = time.monotonic()
            state, members = await self._describe()
            if state not in _VACANT:
                ours = [each.startswith(f"{self._instance}-") for each in members]
                return sent if (state, ours) == ("PreparingRebalance", [True]) else None
            await asyncio.sleep(_LOOK_SECONDS)
        return None

    async def join(
        self, claim: Claim, assign: Callable[[Mapping[str, Claim]], Mapping[str, Grant]]
    ) -> tuple[Grant, float]:
        """Go through a round. Returns its grant, and a time at which the member was in it."""
        joined = await self._enter(claim)
        self._member, self._generation = joined.member_id, joined.generation_id
        claims = {row[0]: msgspec.json.decode(row[-1], type=Claim) for row in joined.members}
        grants = assign(claims) if claims else {}  # only the round's leader is shown the claims
        rows = [(member, msgspec.json.encode(grant)) for member, grant in grants.items()]
        request = SyncGroupRequest(self.group, self._generation, self._member, self._instance, rows)
        sent = time.monotonic()
        synced = await self._await(request)
        return msgspec.json.decode(synced.member_assignment or b"{}", type=Grant), sent

    async def heartbeat(self) -> tuple[bool, bool]:
        """Whether membership was proved, and whether the member should join a round."""
        if not self._member:
            return False, False
        generation = self._generation
        request = HeartbeatRequest(self.group, generation, self._member, self._instance)
        code = (await self._ask(self._found(), request)).error_code
        self._patience = _ANSWER_SECONDS
        current = generation == self._generation  # else a round has ended since it was sent
        if code == errors.IllegalGenerationError.errno:
            return False, current
        if code == errors.RebalanceInProgressError.errno:
            return True, current
        check(code)
        return True, False

    def forget(self, *, replaced: bool) -> None:
        """Join as a newcomer next. If `replaced`, leave the name to the one that took it."""
        self._member = ""
        if replaced:
            self._instance = f"{self._replica}-{secrets.token_hex(4)}"
            logger.warning(
                "another replica has the same name: give each its own",
                replica=self._replica,
                continuing_as=self._instance,
            )

    async def leave(self) -> None:
        """If this fails, the session runs out instead."""
        self._close()
        try:
            if self._address:
                request = LeaveRequest(self.group, self._member, self._instance)
                with suppress(OSError, errors.KafkaError, StoreError):
                    async with asyncio.timeout(_LEAVE_SECONDS):
                        await self._quick.send(self._address, request)
        finally:
            self._close()

    async def _describe(self) -> tuple[str, list[str]]:
        """The group's state and its members' IDs. A static member's begins with its name."""
        described = await self._ask(self._found(), DescribeGroupsRequest([self.group]))
        [(code, _, state, _, _, members, *_)] = described.groups
        return "" if code else state, [member[0] for member in members]

    async def _enter(self, claim: Claim) -> Any:
        while True:
            request = JoinGroupRequest(
                self.group,
                self.session * 1000,
                self.session * 1000 * _SESSIONS_PER_ROUND,
                self._member,
                self._instance,
                _PROTOCOL_TYPE,
                [(_PROTOCOL, msgspec.json.encode(claim))],
            )
            try:
                return await self._await(request)
            except errors.InvalidSessionTimeoutError:  # Kafka does not say what it would accept
                if self.session >= _LONGEST_SESSION_SECONDS:
                    raise
                self.session += self.session // 2

    async def _await(self, request: Request[Any]) -> Any:
        """For an answer that waits on other members."""
        answer = await self._slow.send(self._found(), request)
        check(answer.error_code)
        return answer

    async def _ask(self, address: Address, request: Request[Any]) -> Any:
        """For an answer that is due at once. Patience grows, lest a slow link never get through."""
        try:
            async with asyncio.timeout(self._patience):
                return await self._quick.send(address, request)
        except TimeoutError:
            self._patience = min(self._patience + 0.5, REQUEST_SECONDS)
            raise

    def _found(self) -> Address:
        assert self._address, "`find` comes first"
        return self._address

    def _close(self) -> None:
        self._quick.close()
        self._slow.close()
