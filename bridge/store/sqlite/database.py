"""A connection is used on its own thread alone, and its failures leave here as `StoreError`s."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from bridge.store.seam import Refused, StoreError, Unavailable

T = TypeVar("T")

CALL_SECONDS = 30.0


class DiskFull(Unavailable):
    """Or over its quota, which SQLite reports like any failed write."""


def path_of(name: str, data_dir: Path) -> Path:
    return data_dir.absolute() / f"{name}.sqlite3"


class Database:
    """Runs one transaction at a time, in the order asked. It connects on first use."""

    def __init__(self, path: Path, connect: Callable[[Path], sqlite3.Connection]) -> None:
        self._path = path
        self._connect = connect
        self._connection: sqlite3.Connection | None = None
        self._file: tuple[int, int] | None = None  # that it has open
        self._thread = ThreadPoolExecutor(max_workers=1, thread_name_prefix="sqlite")

    async def run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Do `work` in a transaction. Once begun, it runs to its end even if this is cancelled."""
        return await self._on_thread(lambda: self._transact(work))

    async def aclose(self) -> None:
        try:
            await asyncio.shield(self._on_thread(self._disconnect))
        finally:
            self._thread.shutdown(wait=False)

    async def _on_thread(self, job: Callable[[], T]) -> T:
        with translated_errors(self._path):
            async with asyncio.timeout(CALL_SECONDS):
                return await asyncio.wrap_future(self._thread.submit(job))

    def _transact(self, work: Callable[[sqlite3.Connection], T]) -> T:
        if self._connection and identity_of(self._path) != self._file:
            self._disconnect()  # or it would go on in a deleted file, which ends with the process
        if self._connection is None:
            self._connection = self._connect(self._path)
            self._file = identity_of(self._path)
        with self._connection:
            self._connection.execute("BEGIN")
            return work(self._connection)

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None


def identity_of(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except FileNotFoundError:
        return None
    return found.st_dev, found.st_ino


@contextmanager
def translated_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except TimeoutError as error:
        raise Unavailable(f"{path} did not answer in {CALL_SECONDS:g} s; check its disk") from error
    except OSError as error:
        raise _unusable(path, error.strerror) from error
    except msgspec.DecodeError as error:
        raise _damaged(path, error) from error
    except sqlite3.Error as error:
        raise _explained(path, error) from error


def _explained(path: Path, error: sqlite3.Error) -> StoreError:
    # An extended code has its primary code in the low byte. Python's own errors have no code.
    match getattr(error, "sqlite_errorcode", 0) & 0xFF:
        case sqlite3.SQLITE_FULL:
            return DiskFull(f"the disk that holds {path} is full; free some space")
        case sqlite3.SQLITE_IOERR:
            return DiskFull(f"disk I/O failed on {path}; check the disk, its space and quota")
        case sqlite3.SQLITE_BUSY:
            return Unavailable(f"another program has locked {path}; close that program")
        case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
            return _unusable(path, error)
        case sqlite3.SQLITE_NOTADB:
            return foreign(path)
        case _:
            return _damaged(path, error)


def foreign(path: Path) -> Refused:
    return Refused(f"{path} is not a threadpage-bridge store; move it, or set another data_dir")


def _unusable(path: Path, cause: object) -> Refused:
    return Refused(f"cannot use {path} ({cause}); set data_dir to a folder that you can write to")


def _damaged(path: Path, cause: Exception) -> Refused:
    return Refused(f"{path} is damaged ({cause}); restore a backup, or move it away to start anew")
