"""What `--forward-to` stands for: an endpoint with a short name, and a secret that is made once."""

import base64
import os
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import urlsplit

from bridge.config.errors import ConfigError
from bridge.config.values import is_loopback
from bridge.events import fingerprint

SECRET_FILE = "webhook-secret"

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_PORT = re.compile(r":?([0-9]{1,5}(?:[/?].*)?)")
_LOCAL = "local"
# With the names that forwards had in format 1.
_LOCAL_NAME = re.compile(r"local(-\d+)?|(localhost|127(\.\d+){3}|__1)-\d+-[0-9a-f]{8}")


def whole_url(typed: str) -> str:
    """Validation refuses what is no URL."""
    if port := _PORT.fullmatch(typed):
        return f"http://localhost:{port[1]}"
    if _SCHEME.match(typed):
        return typed
    return f"{'http' if is_local(f'//{typed}') else 'https'}://{typed}"


def is_local(url: str) -> bool:
    return is_loopback(_host(url))


def choose_names(typed: Iterable[str], stored: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """By URL, the name of its endpoint. `stored` has the claims of the endpoints that have state.

    A name carries a position and a backlog. So a URL keeps the name that it had, and a new URL gets
    an unused one. The exception: one that replaces another on this machine takes over its name.
    """
    urls = list(dict.fromkeys(map(whole_url, typed)))
    by_claim = {claim: name for name, claims in stored.items() for claim in claims}
    names = {url: by_claim[key] for url in urls if (key := f"URL {fingerprint(url)}") in by_claim}
    arrived = [url for url in urls if url not in names and is_local(url)]
    departed = [name for name in stored.keys() - names.values() if _LOCAL_NAME.fullmatch(name)]
    if len(arrived) == len(departed) == 1:
        names[arrived[0]] = departed[0]
    for url in urls:
        if url not in names:
            stem = _stem(url)
            candidates = chain([stem], (f"{stem}-{number}" for number in count(2)))
            names[url] = next(n for n in candidates if n not in stored and n not in names.values())
    return {url: names[url] for url in urls}


def _stem(url: str) -> str:
    if is_local(url):
        return _LOCAL
    host = re.sub(r"[^a-z0-9.-]", "_", _host(url))[:24].strip(".")
    return "remote" if not host or _LOCAL_NAME.fullmatch(host) else host


def _host(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def new_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


def stored_secret(path: Path) -> str | None:
    try:
        return path.read_text("utf-8-sig", errors="replace").strip()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise _unusable(path, error) from None


def ensure_secret(path: Path) -> None:
    """The file appears whole and private, or not at all. In a race, the first one stays."""
    if stored_secret(path) is not None:
        return
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with NamedTemporaryFile("w", dir=path.parent) as draft, suppress(FileExistsError):
            print(new_secret(), file=draft, flush=True)
            os.fsync(draft.fileno())
            os.link(draft.name, path)
    except OSError as error:
        raise _unusable(path, error) from None


def _unusable(path: Path, error: OSError) -> ConfigError:
    return ConfigError(
        f"{path}: cannot keep the signing secret here: {error.strerror}; "
        "choose a folder of your own with --data-dir"
    )
