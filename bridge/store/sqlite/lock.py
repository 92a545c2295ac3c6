"""The operating system's lock on a store, which ends with the process however that ends."""

from contextlib import ExitStack
from pathlib import Path

import filelock

from bridge.store.seam import Refused
from bridge.store.sqlite.database import identity_of, translated_errors


class StoreLock:
    def __init__(self, store: Path) -> None:
        self._store = store
        self._path = store.with_suffix(".lock")
        self._held = ExitStack()
        self._file: tuple[int, int] | None = None

    def hold(self) -> None:
        """Take it, or take it again if its file has been deleted meanwhile."""
        with translated_errors(self._store):
            if self._file and self._file == identity_of(self._path):
                return
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            lock = filelock.FileLock(self._path, blocking=False, mode=0o600, thread_local=False)
            try:
                self._held.enter_context(lock)
            except filelock.Timeout:
                raise Refused(
                    f"another gateway is using {self._store}; stop it, or set another name or "
                    "data_dir"
                ) from None
            self._file = identity_of(self._path)

    def close(self) -> None:
        self._held.close()
