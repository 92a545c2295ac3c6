import pytest
from structlog.testing import capture_logs

from bridge.config import Selection
from bridge.events import GAP, Message
from bridge.filters import Filter


def message(body=b"{}", type_="note.created", feed="notes"):
    return Message("e1", type_, f"/feeds/{feed}", None, "1", 0.0, body)


def takes(event, **settings):
    return Filter(Selection(**settings)).takes(event)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, True),
        ({"feeds": ["other", "notes"]}, True),
        ({"feeds": ["other"]}, False),
        ({"event_types": ["thread.*", "*.created"]}, True),
        ({"event_types": ["note"]}, False),
        ({"event_types": ["Note.*"]}, False),
        ({"event_types": ["note.*"], "filter": "missing"}, False),
    ],
)
def test_an_event_must_pass_every_part(settings, expected):
    assert takes(message(), **settings) is expected


def test_only_the_feed_filter_hides_a_gap():
    gap = message(type_=GAP)
    assert takes(gap, event_types=["note.*"], filter="`false`")
    assert not takes(gap, feeds=["other"])


def test_truth_is_that_of_jmespath():
    values = [b"0", b"0.0", b"true", b'"x"', b"[0]", b"false", b"null", b'""', b"[]", b"{}"]
    taken = [value for value in values if takes(message(b'{"a":%s}' % value), filter="a")]
    assert taken == values[:5]


@pytest.mark.parametrize("odd", [b"1" * 30, b"1e999", rb'"\ud800"'])
def test_an_event_with_an_odd_value_is_still_judged(odd):
    event = message(b'{"a":1,"odd":%s}' % odd)
    assert takes(event, filter="a == `1`")
    assert not takes(event, filter="a == `2`")


@pytest.mark.parametrize(
    ("body", "expression"),
    [
        (b'{"a":"private"}', "a > `1`"),
        (b'{"a":"private"}', "abs(a)"),
        (b"private", "a"),
        (b"\xff", "a"),
        pytest.param(b"[" * 100_000, "a", id="deep"),
    ],
)
def test_an_event_that_cannot_be_judged_is_left_out_with_one_warning(body, expression):
    selected = Filter(Selection(filter=expression))
    with capture_logs() as logs:
        assert not selected.takes(message(body))
        assert not selected.takes(message(body))
    assert len(logs) == 1
    assert "private" not in str(logs)
