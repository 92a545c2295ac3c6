"""An event is serialised once, when it is made, and has an ID that no other run shares."""

import os

import orjson

_THREADS = 10


def make_event(type: str, note_id: str, thread_id: str, padding: int) -> tuple[str, bytes]:
    """The ID and the body of a new event."""
    # Random filler, so that compression does not flatter a benchmark.
    noise = os.urandom(17 + padding // 2).hex()
    id = f"{noise[:8]}-{noise[8:12]}-4{noise[13:16]}-8{noise[17:20]}-{noise[20:32]}"
    data = {"thread": {"id": thread_id}}
    if not type.startswith("thread."):
        data["note"] = {"id": note_id}
    event = {"id": id, "type": type, "data": data, "simulator_padding": noise[32 : 32 + padding]}
    # The copy sheds the spare capacity of orjson's buffer, which is several times the event.
    return id, bytes(memoryview(orjson.dumps(event)))


def numbered_note(number: int) -> tuple[str, str]:
    """The IDs of a note and of its thread."""
    return (
        f"{number:08x}-0000-4000-8000-000000000001",
        f"{number % _THREADS:08x}-0000-4000-8000-000000000002",
    )
