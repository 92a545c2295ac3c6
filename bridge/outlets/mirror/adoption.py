"""Fills the content topic from the notes topic, with no call to ThreadPage.

A mirror does so once: when it comes from format 1, or its content events are gone. The mirrors of
a shard share each pass over the topic, or the cost would grow with the square of their number.
"""

import asyncio
from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing

from bridge.events import source_of
from bridge.log.content.packed_table import PackedTable, short_hash
from bridge.outlets.mirror.notes import MirroredNotes, Read, TooLarge
from bridge.store.scan import scan
from bridge.store.seam import Log
from bridge.threadpage.notes import parse_note

_PARTS = 4_096


async def current_notes(log: Log, topic: str, feeds: Collection[str]) -> AsyncGenerator[Read]:
    """The notes whose newest record these feeds wrote. Older records wait for compaction."""
    by_source = {source_of(feed): feed for feed in feeds}
    extents, newest = await log.extents(topic), PackedTable(_PARTS)
    async with aclosing(scan(log, extents)) as chunks:
        async for chunk in chunks:
            for entry in chunk.entries:
                is_ours = entry.value and dict(entry.headers).get("ce_source") in by_source
                newest.set(short_hash(entry.key), str(entry.offset) if is_ours else None)
    async with aclosing(scan(log, extents if newest else {})) as chunks:
        async for chunk in chunks:
            for entry in chunk.entries:
                if entry.value and newest.get(short_hash(entry.key)) == str(entry.offset):
                    feed = by_source[dict(entry.headers)["ce_source"]]
                    yield Read(entry.key.decode(), entry.value, feed, entry.time)


class Adoption:
    def __init__(self, log: Log, topic: str) -> None:
        self._log = log
        self._topic = topic
        self._waiting: set[MirroredNotes] = set()
        self._reading = asyncio.Lock()

    async def adopt_into(self, notes: MirroredNotes) -> None:
        """Whoever gets to read the topic does so for all that wait by then."""
        self._waiting.add(notes)
        try:
            async with self._reading:
                if notes in self._waiting:
                    await self._serve(served := {*self._waiting})
                    self._waiting -= served
        finally:
            self._waiting.discard(notes)

    async def _serve(self, mirrors: Collection[MirroredNotes]) -> None:
        by_feed = {feed: notes for notes in mirrors for feed in notes.state.feeds}
        async with aclosing(current_notes(self._log, self._topic, by_feed)) as reads:
            async for read in reads:
                notes = by_feed[read.feed]
                await notes.room()
                if notes in self._waiting:  # or its task has been stopped
                    try:
                        notes.adopt(read._replace(body=parse_note(read.body).body))
                    except (TooLarge, ValueError):
                        notes.check_later(read.note_id, read.feed, None)
