"""A short campaign with every kind of fault, and the rules by which campaigns are judged."""

import re
import subprocess
import sys
from collections import Counter

import pytest

from dev.audit import Verdict
from dev.chaos.campaign import Plan
from dev.chaos.cast import Endpoint
from dev.chaos.checker import Findings, Published, judge_with_gaps, sequence_breaks, strays
from dev.chaos.faults import KINDS
from dev.chaos.soak import Sample, compare
from dev.receiver import Arrival, Mood


@pytest.mark.timeout(600)
def test_one_fault_of_every_kind_does_no_damage(pytestconfig):
    options = f"--faults={len(KINDS)}", "--events=15000", "--duration=25"
    ended = subprocess.run(
        [sys.executable, "-m", "dev.chaos", *options],
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
        timeout=600,
    )
    print(ended.stdout)
    assert ended.returncode == 0, ended.stderr
    assert sum(map(int, re.findall(r": (\d+) endpoints", ended.stdout))) == 200
    for kind in KINDS:
        assert f" 1  {kind.name}\n" in ended.stdout


@pytest.mark.parametrize("growing", Sample._fields)
def test_a_soak_fails_unless_every_sum_is_flat(growing):
    usual = Sample(100, 100, 100, 100)
    assert compare([[usual, usual]] * 50)[1]
    assert not compare([[usual, usual._replace(**{growing: 100 + 2 * n})] for n in range(50)])[1]
    assert not compare([[usual, usual]] * 3)[1]


def test_the_seed_decides_the_schedule():
    first, again, other = (Plan(seed, KINDS, 300, 1, 1).schedule() for seed in (1, 1, 2))
    assert first == again != other
    assert len(first) == 300


@pytest.mark.parametrize(
    ("log", "verdict", "excused"),
    [
        ("ab_ef", Verdict(), 2),
        ("ab_ecf", Verdict(), 2),
        ("ab_eccf", Verdict(doubled=1), 2),
        ("ab_bcdef", Verdict(doubled=1), 0),
        ("abef", Verdict(lost=2), 0),
        ("a_bef", Verdict(lost=2), 0),
        ("ac_ef", Verdict(lost=1), 1),
        ("abcd_", Verdict(lost=2), 0),
        ("ba_ef", Verdict(out_of_order=1), 2),
    ],
)
def test_a_gap_excuses_only_the_events_missing_at_its_place(log, verdict, excused):
    records = [Published(id_, 0, is_gap=id_ == "_") for id_ in log]
    assert judge_with_gaps("abcdef", records) == (verdict, excused)


@pytest.mark.parametrize(
    ("numbers", "breaks"), [([1, 2, 3], 0), ([2, 3], 1), ([1, 3], 1), ([1, 2, 2, 3], 1)]
)
def test_a_sequence_must_count_up_from_one(numbers, breaks):
    assert sequence_breaks(Published("", number) for number in numbers) == breaks


def test_an_event_of_another_feed_is_a_stray_even_if_it_was_refused():
    endpoint = Endpoint("hooks", ("own",), "none", Mood())
    requests = [("own", 204), ("other", 204), ("other", 500)]
    arrivals = [Arrival("id", f"/feeds/{feed}", "", "", status, 0) for feed, status in requests]
    assert strays(endpoint, arrivals) == 2


def test_any_damage_fails_a_campaign_but_redeliveries_and_dead_letters_do_not():
    assert Findings(webhooks={"a": Counter(redelivered=1, dead_letters=1)}).sound
    for damage in (
        {"kafka": Counter(doubled=1)},
        {"expiring": Counter(lost=1)},
        {"webhooks": {"a": Counter(lost=1)}},
        {"webhooks": {"a": Counter(out_of_order=1)}},
        {"webhooks": {"a": Counter(unexpected=1)}},
        {"stalled": ["a"]},
        {"mishaps": ["a replica ended"]},
    ):
        assert not Findings(**damage).sound
