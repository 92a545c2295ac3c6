"""Standard error, written from a thread: a reader that leaves or stops reading stops nothing."""

import os
import select
import sys
import threading
from contextlib import suppress

MOST_WAITING_BYTES = 1024 * 1024
DRAIN_SECONDS = 1.0


class LogStream:
    """While the reader is a megabyte behind, new lines are dropped and counted."""

    def __init__(self) -> None:
        # If it was closed at the start, its number may by now be some other file's.
        self._descriptor = sys.__stderr__.fileno() if sys.__stderr__ else None
        self._changed = threading.Condition()
        self._waiting = bytearray()  # with what is being written
        self._dropped = 0
        threading.Thread(target=self._keep_writing, name="log", daemon=True).start()

    def write(self, text: str) -> None:
        with self._changed:
            if len(self._waiting) > MOST_WAITING_BYTES:
                self._dropped += 1
                return
            if self._dropped:
                lost, self._dropped = self._dropped, 0
                text = (
                    f'{{"event": "log lines dropped", "count": {lost}, "level": "warning"}}\n{text}'
                )
            self._waiting += text.encode(errors="backslashreplace")
            self._changed.notify_all()

    def flush(self) -> None:
        """Loggers call it after each line, and must not wait."""

    def drain(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._waiting, DRAIN_SECONDS)

    def _keep_writing(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                data = bytes(self._waiting)
            done = self._write(data)
            with self._changed:
                del self._waiting[:done]
                self._changed.notify_all()

    def _write(self, data: bytes) -> int:
        """How many bytes are dealt with. What cannot be written is given up."""
        if self._descriptor is not None:
            with suppress(OSError):
                try:
                    return os.write(self._descriptor, data)
                except BlockingIOError:
                    select.select([], [self._descriptor], [])
                    return 0
        return len(data)
