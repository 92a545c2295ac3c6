"""Removes the text of a mirror that is being forgotten or erased."""

import time
from collections.abc import Callable, Mapping
from contextlib import aclosing

from bridge.log.content import ContentIndex
from bridge.outlets.mirror.adoption import current_notes
from bridge.outlets.mirror.notes import MirroredNotes, MirrorServices
from bridge.outlets.mirror.settings import PREFIX
from bridge.outlets.mirror.state import RefreshState, load
from bridge.store.seam import Store
from bridge.task import TaskId, Writer
from bridge.topics import OwnTopics


def holds_notes(stored: Mapping[str, bytes]) -> bool:
    """Whether this is the state of a mirror that has text in the store."""
    state = load(stored)
    return bool(state and (state.notes if state.adopted else state.written))


async def remove_notes(
    store: Store,
    topics: OwnTopics,
    contents: ContentIndex,
    writer: Writer,
    task: TaskId,
    is_configured: Callable[[TaskId], bool],
) -> int:
    """Returns how many. The task must stand still. After a failure, it can be called again."""
    state = load(writer.state_of(task)) if task.name.startswith(PREFIX) else None
    if state is None:
        return 0
    services = MirrorServices(store, topics, contents, writer, task, is_configured)
    notes = MirroredNotes(services, task.name.removeprefix(PREFIX), state)
    state.refresh = RefreshState(time.time(), lists=True)  # in case the mirror runs on half emptied
    count = await notes.remove_all(time.time())
    if not state.adopted:
        async with aclosing(current_notes(store.log, topics.notes, state.feeds)) as reads:
            async for read in reads:
                await notes.room()
                notes.release(read.note_id, read.feed, time.time())
                count += 1
        await writer.flush()
    return count
