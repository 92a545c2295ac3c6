"""Shares the shards out. Each is in one member's share, and is never taken from a holder unasked.

The records here travel between replicas as JSON. A new field needs a default; any other change
needs a new protocol name in `coordinator.py`.
"""

from collections.abc import Mapping, Sequence

import msgspec


class Claim(msgspec.Struct, frozen=True):
    """What a member says as it joins a round."""

    id: str = ""  # new each time, since Kafka starts no round for a claim that it already has
    busy: frozenset[int] = frozenset()  # the shards on which it has tasks
    share: frozenset[int] = frozenset()  # from its last grant
    held: frozenset[int] = frozenset()  # the shards that it may be running


class Grant(msgspec.Struct, frozen=True):
    """What a member is told at the end of a round."""

    claim_id: str = ""
    share: frozenset[int] = frozenset()
    shards: frozenset[int] = frozenset()  # to run: its share, less what others have yet to release


def assign(shard_count: int, claims: Mapping[str, Claim]) -> dict[str, Grant]:
    """A busy shard goes to a member that has tasks on it. Busy and idle are each spread evenly."""
    everyone = sorted(claims)
    able = {s: [m for m in everyone if s in claims[m].busy] for s in range(shard_count)}
    owners = _spread({s: members for s, members in able.items() if members}, claims)
    owners |= _spread({s: everyone for s, members in able.items() if not members}, claims)
    held = {shard for claim in claims.values() for shard in claim.held}
    grants = {}
    for member, claim in claims.items():
        share = frozenset(shard for shard, owner in owners.items() if owner == member)
        grants[member] = Grant(claim.id, share, share - (held - claim.held))
    return grants


def _spread(candidates: Mapping[int, Sequence[str]], claims: Mapping[str, Claim]) -> dict[int, str]:
    """Keep what can stay, place the rest, then move shards for as long as that evens the load."""
    owners: dict[int, str] = {}
    load = dict.fromkeys(claims, 0)

    def give(shard: int, member: str) -> None:
        if shard in owners:
            load[owners[shard]] -= 1
        owners[shard] = member
        load[member] += 1

    def lightest(shard: int) -> str:
        return min(candidates[shard], key=load.__getitem__)

    def running(shard: int, member: str) -> bool:
        return shard in claims[member].held

    for shard, members in candidates.items():
        if keepers := [member for member in members if shard in claims[member].share]:
            give(shard, max((running(shard, member), member) for member in keepers)[1])
    for shard in sorted(candidates.keys() - owners.keys()):
        give(shard, lightest(shard))
    while movable := [s for s, owner in owners.items() if load[owner] > load[lightest(s)] + 1]:
        shard = max(movable, key=lambda s: (load[owners[s]], not running(s, owners[s]), s))
        give(shard, lightest(shard))
    return owners
