"""A selection that can never match draws a warning, and one that cannot be served is refused."""

import pytest

FILE = """
accounts:
  acme:
    token: tp_a
    feeds:
      new: {event_types: [note.created]}
      other: {event_types: [%s]}
      given: {subscription_id: 5b1f0c52-7a3e-4c1d-9d55-0e6f6a1b2c3d}
      a: {mirror_notes: true}
      b: {mirror_notes: true}
readers:
  script:
    token: a-token-of-enough-length
    feeds: [%s]
    %s
"""


def file(setting="", feeds="new", other="thread.created"):
    return FILE % (other, feeds, setting)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (file("event_types: [note.create]"), "note.create: did you mean note.created?"),
        (file("event_types: [Note.Created]", "given"), "did you mean note.created?"),
        (file("event_types: [note.trashed]"), "none of its feeds subscribes"),
        (file("event_types: ['thread.*']"), "never receive thread.*"),
        (file("event_types: [bridge.gaps]"), "own types are bridge.gap,"),
        (file("event_types: [bridge.content.created]", "a, b"), "bridge.content.updated"),
        (file('filter: data.thread.id == "abc"'), "single quotes"),
        (file("filter: data.thread.id == abc"), "single quotes"),
        (file("filter: thread.id == 'abc'"), "starts with id, type or data"),
        (file('filter: starts_with(type, "note")'), "single quotes"),
        (file("filter: data.thread_id == 'a'"), "did you mean data.thread.id?"),
        (file("filter: data.thred.id != 'a'"), "did you mean data.thread.id?"),
        (file("filter: type == 'note.create'"), "did you mean note.created?"),
        (file("filter: \"'data.note.id == 1'\""), "is one fixed value"),
        (file(other="note.update"), "feed other subscribes to note.update; did you mean"),
        (file(other="bridge.gap"), "only endpoints can ask for"),
    ],
)
def test_what_can_match_nothing_draws_a_warning(load, text, warning):
    [caution] = load(text).cautions()
    assert warning in caution


@pytest.mark.parametrize(
    "text",
    [
        file("event_types: ['note.*', bridge.gap, 'bridge.request.*']"),
        file("event_types: [message.created]", "given"),
        file("event_types: ['bridge.content.*']", "a, b, new"),
        file("filter: data.thread.id == 'abc' && !contains(data.tags[?on].name, id)"),
        file("filter: sort_by(data.rows, &size)[0].name | length(name) > `1`"),
        file("filter: data.notes > `0` || data.rows[1:] || type == 'note.created'"),
        file("event_types: ['bridge.content.*']\n    filter: data.note_id == 'a'", "a, b"),
        file(other="note.restored, note.deleted, note.moved, message.created"),
    ],
)
def test_what_can_match_draws_none(load, text):
    assert list(load(text).cautions()) == []


@pytest.mark.parametrize(
    ("feeds", "fix"), [("new", "set mirror_notes: true"), ("a", "all of a, b")]
)
def test_contents_need_the_whole_of_a_mirror(refusal, feeds, fix):
    assert fix in str(refusal(file("event_types: ['bridge.content.*']", feeds)))
