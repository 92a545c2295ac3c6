"""Properties of the assignor, over any claims and over whole hand-overs."""

from hypothesis import given
from hypothesis import strategies as st

from bridge.store.kafka.assignor import Claim, Grant, assign

COUNT = 16
ALL = frozenset(range(COUNT))
subsets = st.frozensets(st.integers(0, COUNT - 1))
any_claims = st.dictionaries(
    st.sampled_from("abcde"),
    st.builds(Claim, busy=subsets, share=subsets, held=subsets),
    min_size=1,
)


def next_round(busy, grants):
    """Each member has released what it was not granted."""
    last = {member: grants.get(member, Grant()) for member in busy}
    return assign(COUNT, {m: Claim("", busy[m], last[m].share, last[m].shards) for m in busy})


def alike(members, busy):
    return {f"m{number}": busy for number in range(members)}


@given(any_claims)
def test_every_shard_is_in_one_share_and_none_is_granted_away_from_its_holder(claims):
    grants = assign(COUNT, claims)
    assert sorted(shard for grant in grants.values() for shard in grant.share) == sorted(ALL)
    for member, grant in grants.items():
        for claim in claims.values():
            assert grant.shards & claim.held <= claims[member].held


@given(any_claims)
def test_a_busy_shard_goes_to_a_member_with_tasks_on_it(claims):
    busy = frozenset().union(*(claim.busy for claim in claims.values()))
    for member, grant in assign(COUNT, claims).items():
        assert grant.share & busy <= claims[member].busy


@given(any_claims)
def test_the_second_round_grants_what_the_first_promised(claims):
    first = assign(COUNT, claims)
    second = next_round({member: claim.busy for member, claim in claims.items()}, first)
    assert {m: grant.shards for m, grant in second.items()} == {m: first[m].share for m in first}


@given(any_claims, subsets)
def test_busy_and_idle_shards_are_each_spread_evenly(claims, busy):
    grants = assign(COUNT, {m: Claim("", busy, c.share, c.held) for m, c in claims.items()})
    for kind in (busy, ALL - busy):
        loads = [len(grant.share & kind) for grant in grants.values()]
        assert max(loads) - min(loads) <= 1


@given(st.integers(1, 6), subsets)
def test_a_join_moves_shards_to_the_newcomer_only(members, busy):
    before = next_round(alike(members, busy), {})
    after = next_round(alike(members, busy) | {"a newcomer": busy}, before)
    assert all(
        after[member].shards == after[member].share <= before[member].share for member in before
    )


@given(st.integers(2, 6), subsets, st.data())
def test_a_leave_takes_nothing_from_those_who_stay(members, busy, data):
    group = alike(members, busy)
    before = next_round(group, {})
    del group[data.draw(st.sampled_from(sorted(group)))]
    after = next_round(group, before)
    assert all(after[member].shards >= before[member].shards for member in group)
