"""Tells cheaply whether a file may have changed.

It looks at where a path leads, so it also sees the symlink swap of a ConfigMap or a Secret.
"""

import os
from pathlib import Path

Mark = tuple[int, int, int] | None


def mark_of(path: Path | str) -> Mark:
    try:
        stat = os.stat(path)  # noqa: PTH116 (a third faster, for thousands of files a second)
    except OSError:
        return None
    return stat.st_ino, stat.st_ctime_ns, stat.st_size
