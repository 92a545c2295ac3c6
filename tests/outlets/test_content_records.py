import json

from hypothesis import given
from hypothesis import strategies as st

from bridge.log.content import NoteVersion, message_of, to_record
from bridge.log.content.packed_table import PackedTable
from bridge.log.content.records import brought_up_to_date
from bridge.store.seam import Entry

printable = st.text().filter(str.isprintable)
awkward = st.sampled_from(['","note":{}}', "a/b", "}}", "é"])


def entry(note_id, thread, reason, note, sequence=1):
    version = NoteVersion("notes", 1.0, "digest", thread)
    record = to_record("acme", note_id, sequence, version, reason, note)
    return Entry(0, 1.0, record.key, record.value, list(record.headers))


@given(st.lists(st.tuples(st.sampled_from(["a", "ab", "b", "é a"]), st.none() | printable)))
def test_a_packed_table_behaves_as_a_dict(changes):
    table, expected = PackedTable(2), {}
    for key, value in changes:
        table.set(key, value)
        expected = {k: v for k, v in (expected | {key: value}).items() if v is not None}
        assert {k: table.get(k) for k in table.keys_in(0) + table.keys_in(1)} == expected
        assert (len(table), table.get(key)) == (len(expected), value)


@given(awkward, awkward, st.text() | awkward)
def test_a_reference_is_filled_with_the_newest_text_and_stays_a_creation(note_id, thread, text):
    reference = message_of(entry(note_id, thread, "created", b"{}")).without_body()
    answer = {"markdown": text, "note": {"id": 1}}
    newest = entry(note_id, thread, "updated", json.dumps(answer).encode(), 2)
    data = {"account": "acme", "note_id": note_id}
    assert json.loads(brought_up_to_date(reference, newest).body) == {
        "id": reference.id,
        "type": "bridge.content.updated",
        "data": data | {"thread": {"id": thread}, "reason": "created", "note": answer},
    }
    gone = brought_up_to_date(reference, None)
    assert (gone.id, gone.type) == (reference.id, "bridge.content.removed")
    assert json.loads(gone.body)["data"] == data | {"note": {"id": note_id}}


def test_a_removal_is_a_tombstone_whose_event_names_the_note_and_its_thread():
    removal = entry("n", "t", "updated", None)
    message = message_of(removal)
    assert (removal.key, removal.value) == (b"acme/n", None)
    assert json.loads(message.body) == {
        "id": message.id,
        "type": "bridge.content.removed",
        "data": {"account": "acme", "note_id": "n", "thread": {"id": "t"}, "note": {"id": "n"}},
    }


def test_a_record_that_someone_else_wrote_is_no_event():
    assert message_of(Entry(0, 1.0, b"acme/n", b"{}", [("bridge_note", b"[")])) is None
