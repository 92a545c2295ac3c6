"""Notices that a configuration's files have changed, and loads it once they have come to rest.

It looks at where each path leads, so it also sees a ConfigMap's or a Secret's symlink swap.
"""

from pathlib import Path

from bridge.config.models import Config
from bridge.config.source import Source

_Marks = dict[Path, tuple[int, int, int] | None]


class Watch:
    def __init__(self, source: Source, path: Path) -> None:
        self._source = source
        self._files = {path}
        self._loaded: _Marks = {}
        self._glimpsed: _Marks = {}

    def poll(self) -> Config | None:
        """None if there is nothing new. Raises `ConfigError` for as long as it cannot be loaded."""
        marks = {path: _mark(path) for path in self._files}
        resting, self._glimpsed = marks == self._glimpsed, marks
        if marks == self._loaded or not resting:
            return None
        # Marked before they are read, so a change in between leads to another load.
        config = self._source.load(files=self._files)
        self._loaded = marks
        return config


def _mark(path: Path) -> tuple[int, int, int] | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_ino, stat.st_ctime_ns, stat.st_size
