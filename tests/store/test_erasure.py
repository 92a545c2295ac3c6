"""What is deleted from the embedded store leaves its files."""

import random
import sqlite3
from contextlib import closing

import pytest

from bridge.events import Event, Record, source_of, to_records
from bridge.store.seam import Partition, Unavailable
from bridge.store.sqlite import open_store, schema
from tests.store.support import entries_of

NOTES, EVENTS = Partition("gateway.notes", 0), Partition("gateway.events", 0)


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.glob("gateway.sqlite3*"))


def notes(word, count):
    sizes = random.Random(1).choices([5, 40, 2_000], k=count)
    return [
        Record(word + b"%d" % number, (word + b" text ") * size)
        for number, size in enumerate(sizes)
    ]


@pytest.mark.parametrize("others", [0, 50])
async def test_removed_notes_leave_the_file_and_its_log_with_their_commit(tmp_path, others):
    async with open_store("gateway", tmp_path, 60) as store, store.open_shard(0) as shard:
        await store.topic(NOTES.topic)
        await shard.commit({NOTES: notes(b"secret", 300) + notes(b"public", others)})
    with closing(sqlite3.connect(tmp_path / "gateway.sqlite3")) as db, db:
        db.execute("PRAGMA secure_delete = OFF")  # as an earlier release may have run
        db.execute("DELETE FROM batches WHERE key LIKE 'secret1%' OR rowid % 2 AND rowid < 300")
    async with open_store("gateway", tmp_path, 60) as store, store.open_shard(0) as shard:
        await shard.commit({NOTES: notes(b"secret", 20)})
        await shard.commit({NOTES: [Record(each.key, None) for each in notes(b"secret", 300)]})
        assert b"secret text" not in on_disk(tmp_path)
        assert sum(bool(each.value) for each in await entries_of(store.log, NOTES)) == others


async def test_erasing_an_account_removes_its_events_and_keeps_the_others_offsets(tmp_path):
    def record(number, source, account):
        event = Event(b"%d" % number, b"t", None, b'"text of %b"' % source)
        return to_records([event], source, number, account)[0]

    writers = [
        (source_of("acme"), None),  # as format 1 has them
        (source_of("acme-2"), "acme-2"),
        (b"/endpoints/acme:agent", "acme"),
        (source_of("globex"), "globex"),
    ]
    async with open_store("gateway", tmp_path, 60) as store, store.open_shard(0) as shard:
        await store.topic(EVENTS.topic)
        await shard.commit({EVENTS: [record(n, *writers[n % 4]) for n in range(3_000)]})
        marks = {("ce_account", b"acme"), ("ce_source", source_of("acme"))}
        for _ in range(2):
            assert await store.erase(lambda _, entry: bool(marks & set(entry.headers)))
        await shard.commit({EVENTS: [record(3_000, *writers[3])]})
        kept = [(entry.offset, int(entry.key)) for entry in await entries_of(store.log, EVENTS)]
        assert kept == [(number, number) for number in [*range(1, 3_000, 2), 3_000]]
        assert b'/feeds/acme"' not in on_disk(tmp_path)
        assert b"acme:agent" not in on_disk(tmp_path)


async def test_after_a_full_disk_a_shard_opens_only_once_a_large_commit_fits(tmp_path, monkeypatch):
    settings = schema._WRITER_SETTINGS + "PRAGMA max_page_count = 50;"
    monkeypatch.setattr(schema, "_WRITER_SETTINGS", settings)
    async with open_store("gateway", tmp_path, 60) as store:
        await store.topic(EVENTS.topic)
        async with store.open_shard(0) as shard:
            with pytest.raises(Unavailable, match="is full"):
                await shard.commit({EVENTS: [Record(b"a", bytes(500_000))]})
        with pytest.raises(Unavailable, match="is full"):
            async with store.open_shard(0):
                pass
