"""What `--forward-to` stands for. An endpoint's name depends on its URL alone, so that adding or
reordering flags never hands one endpoint's position to another. The secret is made once."""

import base64
import hashlib
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from urllib.parse import urlsplit

from bridge.config.errors import ConfigError
from bridge.config.values import is_loopback

SECRET_FILE = "webhook-secret"

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://")
_LONGEST_HOST = 64


def forwarded(typed: str) -> tuple[str, str]:
    """The endpoint's name and its whole URL. Validation refuses what is no URL."""
    try:
        url = typed
        if not _SCHEME.match(typed):
            local = is_loopback(urlsplit(f"//{typed}").hostname or "")
            url = f"{'http' if local else 'https'}://{typed}"
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        digest = hashlib.sha256(url.encode()).hexdigest()[:8]
    except ValueError:
        return "invalid", ""
    host = re.sub(r"[^a-z0-9.-]", "_", parts.hostname or "")[:_LONGEST_HOST]
    return f"{host}-{port}-{digest}", url


def new_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


def stored_secret(path: Path) -> str | None:
    try:
        return path.read_text(errors="replace").strip()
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
