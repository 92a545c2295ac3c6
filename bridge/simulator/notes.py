"""Threads and notes. Lists are live and in no useful order, and their cursors last an hour."""

import uuid
import zlib
from bisect import bisect_right, insort
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from .errors import ApiError
from .settings import Settings

CURSOR_SECONDS = 3_600
LONGEST_PAGE = 50
_CREATED_AT = "2026-01-01T00:00:00Z"


@dataclass(slots=True)
class Thread:
    id: str
    archived: bool = False
    trashed: bool = False
    note_ids: list[str] = field(default_factory=list)  # sorted, which for random IDs is no order

    @property
    def state(self) -> str:
        return "trash" if self.trashed else "archived" if self.archived else "active"


@dataclass(slots=True)
class Note:
    id: str
    thread: Thread
    markdown: str
    trashed: bool = False
    hidden_from: frozenset[str] = frozenset()  # tokens

    @property
    def in_trash(self) -> bool:
        return self.trashed or self.thread.trashed


class Library:
    """An account's notes. A feed hears only the owner's changes: others' have `announce=False`."""

    def __init__(self, settings: Settings, announce: Callable[[str, Note], None]) -> None:
        self.threads: dict[str, Thread] = {}
        self.notes: dict[str, Note] = {}
        self._settings = settings
        self._announce = announce
        self._thread_ids: list[str] = []
        self._context = uuid.uuid4().hex

    def add_thread(
        self, id: str | None = None, *, archived: bool = False, trashed: bool = False
    ) -> Thread:
        thread = Thread(id or str(uuid.uuid4()), archived, trashed)
        self.threads[thread.id] = thread
        insort(self._thread_ids, thread.id)
        return thread

    def thread(self, id: str) -> Thread:
        """It is added if there is none."""
        return self.threads.get(id) or self.add_thread(id)

    def add_note(
        self, thread: Thread, markdown: str, id: str | None = None, *, announce: bool = True
    ) -> Note:
        note = Note(id or str(uuid.uuid4()), thread, markdown)
        self.notes[note.id] = note
        insort(thread.note_ids, note.id)
        if announce:
            self._announce("note.created", note)
        return note

    def fill(self, notes: int, per_thread: int = 100, *, announce: bool = True) -> None:
        """Every third thread is archived."""
        for number in range(notes):
            if number % per_thread == 0:
                thread = self.add_thread(archived=len(self.threads) % 3 == 2)
            self.add_note(thread, f"# Note {number}\n\nSimulated text.", announce=announce)

    def edit(self, note: Note, markdown: str, *, announce: bool = True) -> None:
        note.markdown = markdown
        if announce:
            self._announce("note.updated", note)

    def trash(self, note: Note, *, announce: bool = True) -> None:
        note.trashed = True
        if announce:
            self._announce("note.trashed", note)

    def match_event(self, type: str, note_id: str, thread_id: str, number: int) -> Note:
        """Make the change that an emitted event announces."""
        note = self.notes.get(note_id)
        note = note or self.add_note(self.thread(thread_id), "", note_id, announce=False)
        note.markdown, note.trashed = f"Simulated text of event {number}.", type == "note.trashed"
        return note

    def delete(self, note: Note) -> None:
        del self.notes[note.id]
        note.thread.note_ids.remove(note.id)

    def change_context(self) -> None:
        """End every list cursor, as a change of the connection's access does."""
        self._context = uuid.uuid4().hex

    def list_threads(self, state: str, cursor: str | None, limit: int) -> object:
        def item(id: str) -> object:
            thread = self.threads[id]
            return state in ("all", thread.state) and {
                "id": id,
                "title": "Simulated thread",
                "archived": thread.archived,
                "trashed": thread.trashed,
                "revision": 1,
                "last_activity_at": _CREATED_AT,
            }

        return self._page(f"threads {state}", self._thread_ids, item, cursor, limit)

    def list_notes(self, thread_id: str, token: str, cursor: str | None, limit: int) -> object:
        def item(id: str) -> object:
            note = self.notes[id]
            visible = token not in note.hidden_from
            return visible and {"id": id, "created_at": _CREATED_AT, "trashed": note.in_trash}

        if thread_id not in self.threads:
            raise ApiError("not_found")
        return self._page(thread_id, self.threads[thread_id].note_ids, item, cursor, limit)

    def read(self, note_id: str, token: str) -> object:
        note = self.notes.get(note_id)
        if note is None or token in note.hidden_from:
            raise ApiError("not_found")
        return {"markdown": note.markdown, "created_at": _CREATED_AT, "trashed": note.in_trash}

    def _page(
        self,
        name: str,
        ids: list[str],
        item: Callable[[str], object],
        cursor: str | None,
        limit: int,
    ) -> object:
        now, mark = self._settings.clock.now(), f"{zlib.crc32(name.encode()):x}"
        start = bisect_right(ids, self._after(cursor, mark, now)) if cursor else 0
        found: Iterator[tuple[str, object]] = (
            (ids[n], item(ids[n])) for n in range(start, len(ids))
        )
        page = list(islice((each for each in found if each[1]), limit + 1))
        more = len(page) > limit and f"{mark}_{self._context}_{now:.0f}_{page[limit - 1][0]}"
        return {"items": [each for _, each in page[:limit]], "next_cursor": more or None}

    def _after(self, cursor: str, mark: str, now: float) -> str:
        match cursor.split("_", 3):
            case [list_mark, context, issued, after] if list_mark == mark and issued.isdigit():
                if context != self._context or now - int(issued) > CURSOR_SECONDS:
                    raise ApiError("context_changed")
                return after
        raise ApiError("invalid_request", message="This cursor is from another list.")
