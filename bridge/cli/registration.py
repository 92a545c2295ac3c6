"""How commands find the gateways of the same user on this machine.

Each gateway leaves a registration in a folder that nobody else can enter, and holds its lock while
it runs. One whose lock is free is stale, and is never used: its port may be someone else's.
"""

import json
import os
import secrets
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Registration:
    url: str
    config: str | None  # its project: a file, or the digest of a token
    token: str = field(repr=False)  # the one that it made. A configured one is never written
    about: str = ""  # tells it from the others in a list


def local_url(host: str, port: int) -> str:
    host = _LOOPBACK_OF.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


@contextmanager
def registered(registration: Registration) -> Iterator[None]:
    """Raises `OSError` if there is no safe place for it."""
    folder = _folder()
    folder.mkdir(mode=0o700, exist_ok=True)
    running_gateways()  # which checks the folder, and clears away what killed gateways left
    path = folder / f"{secrets.token_hex(8)}.json"
    try:
        with _lock(path):
            with tempfile.NamedTemporaryFile("w", dir=folder, delete=False) as draft:  # 0600
                json.dump(asdict(registration), draft)
            Path(draft.name).replace(path)
            yield
    finally:
        _remove(path)


def running_gateways() -> list[Registration]:
    """Raises `PermissionError` if others could have written to the folder."""
    folder, found = _folder(), []
    if not os.path.lexists(folder):
        return []
    info = folder.lstat()
    if sys.platform != "win32" and (
        not stat.S_ISDIR(info.st_mode) or info.st_uid != os.getuid() or info.st_mode & 0o077
    ):
        raise PermissionError(f"{folder} is not a private folder of yours: remove it or set TMPDIR")
    for path in folder.glob("*.json"):
        try:
            with _lock(path):
                _remove(path)
        except Timeout:
            with suppress(FileNotFoundError, ValueError, TypeError):  # just ended, or not ours
                found.append(Registration(**json.loads(path.read_bytes())))
    return sorted(found, key=lambda registration: registration.url)


def _folder() -> Path:
    user = "user" if sys.platform == "win32" else os.getuid()  # Windows has a folder for each
    return Path(tempfile.gettempdir(), f"threadpage-bridge-{user}")


def _lock(path: Path) -> FileLock:
    return FileLock(path.with_suffix(".lock"), timeout=0, mode=0o600)


def _remove(path: Path) -> None:
    for each in path, path.with_suffix(".lock"):
        with suppress(OSError):
            each.unlink()
