import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bridge.events import Event
from bridge.threadpage.page import MAX_DEPTH, MAX_PAGE_EVENTS, Unusable, parse_page

texts = st.text(st.characters() | st.sampled_from('\ud800\udfff"\\[]{}u'))
values = st.recursive(
    st.none() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


def events_of(*bodies):
    """The usable ones first."""
    page = parse_page(b'{"events": [ %b ], "cursor": "c", "has_more": true}' % b" ,".join(bodies))
    return [*page.events, *page.unusable]


def nested(depth):
    return b'{"id": "e", "data": %b}' % (b"[" * (depth - 1) + b"]" * (depth - 1))


@given(st.lists(values, max_size=4), st.booleans())
def test_every_event_keeps_its_bytes_beside_any_other(datas, with_a_very_deep_one):
    bodies = [json.dumps({"id": f"e{n}", "data": data}).encode() for n, data in enumerate(datas)]
    events = events_of(*[nested(5_000)] * with_a_very_deep_one, *bodies)
    assert [(event.id, event.body) for event in events if isinstance(event, Event)] == [
        (b"e%d" % n, body) for n, body in enumerate(bodies)
    ]


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 900, 100_000])
def test_an_event_past_the_nesting_limit_is_unusable_alone(depth):
    fine, deep = events_of(nested(MAX_DEPTH), nested(depth))
    assert isinstance(fine, Event)
    assert deep == Unusable("nested deeper than 100 levels", nested(depth), b"e")


def test_the_shortest_event_that_nests_objects_too_deeply_is_unusable():
    fine, deep = events_of(
        *(b'{"id":1,"":%b0%b}' % (b'{"":' * n, b"}" * n) for n in (MAX_DEPTH - 1, MAX_DEPTH))
    )
    assert isinstance(fine, Event)
    assert deep.reason == "nested deeper than 100 levels"


def test_brackets_in_text_and_side_by_side_are_not_nesting():
    body = json.dumps({"id": "e", "text": '\\"' + "[" * 500, "data": [{}] * 500}).encode()
    assert isinstance(events_of(body)[0], Event)


@pytest.mark.parametrize(
    "body",
    [b"7", b"null", b"[]", b"{}", b'{"id": ""}', b'{"id": null}', b'{"id": true}', b'{"id": {}}']
    + [b'{"id": "%b"}' % text for text in (b"a\\r\\nb", b"\\ud800", b"x" * 513)],
)
def test_an_event_without_a_usable_id_is_unusable(body):
    [event] = events_of(body)
    assert (type(event), event.body, event.id) == (Unusable, body, None)


@pytest.mark.parametrize(
    ("fields", "type_", "subject"),
    [
        ({"type": "t", "data": {"thread": {"id": "t1"}, "note": {"id": "n1"}}}, b"t", b"n1"),
        ({"type": "t", "data": {"note": None, "thread": {"id": "t1"}}}, b"t", b"t1"),
        ({"type": "t", "data": {"note": "n1"}}, b"t", None),
        ({"type": ["t"], "data": [1]}, b"unknown", None),
        ({}, b"unknown", None),
    ],
)
def test_type_and_subject_are_taken_where_they_are_given(fields, type_, subject):
    [event] = events_of(json.dumps({"id": 12, **fields}).encode())
    assert (event.id, event.type, event.subject) == (b"12", type_, subject)


def test_a_number_beyond_any_float_passes_through():
    body = b'{"id": "e", "type": "t", "data": {"thread": 1e999}}'
    assert events_of(body) == [Event(b"e", b"t", None, body)]


def test_a_page_with_too_many_events_is_refused():
    with pytest.raises(ValueError, match="length <= 100000"):
        events_of(*[b"1"] * (MAX_PAGE_EVENTS + 1))


ids = st.text(max_size=3) | st.sampled_from(["é" * 128, "é" * 257, "x" * 129, "a\nb"])
items = st.none() | st.fixed_dictionaries({}, optional={"id": ids})
usual = st.fixed_dictionaries(
    {"id": ids, "type": ids},
    optional={"data": st.fixed_dictionaries({}, optional={"note": items, "thread": items})},
)


@given(st.lists(usual, max_size=3), st.booleans())
def test_a_page_read_as_a_whole_gives_what_it_gives_beside_an_odd_event(events, escaped):
    bodies = [json.dumps(event, ensure_ascii=escaped).encode() for event in events]
    for odd in b"7", b'{"id": "\\n", "type": "t"}':  # the second has all read one at a time
        assert events_of(*bodies) == events_of(*bodies, odd)[:-1]


@pytest.mark.parametrize("nest", [b"[%b]", b'{"":%b}'])
def test_a_usual_event_that_nests_too_deeply_is_unusable(nest):
    inner = b"0"
    for _ in range(MAX_DEPTH):
        inner = nest % inner
    fine, deep = events_of(b'{"id":"a","type":"t"}', b'{"id":"b","type":"t","":%b}' % inner)
    assert (fine.id, deep.id, deep.reason) == (b"a", b"b", "nested deeper than 100 levels")


@pytest.mark.parametrize(
    ("shape", "item", "events"),
    [
        (b"%b", b"0", None),
        (b'{"id": "e", "data": [%b]}', b"0", 1),
        (b'{"id": [%b]}', b"{}", 1),
        (b'{"id": "\\ud800", "data": [%b]}', b'"\\n["', 1),
    ],
)
def test_a_page_of_tiny_values_takes_a_small_multiple_of_its_size(shape, item, events):
    listed = shape % b",".join([item] * (2**20 // len(item)))
    body = b'{"events": [%b], "cursor": "c", "has_more": true}' % listed
    tracemalloc.start()
    try:
        size = parse_page(body).size
    except ValueError:
        size = None
    finally:
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert size == events
    assert peak < 6 * len(body)
