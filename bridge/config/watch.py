"""Notices that the main file or its secrets have changed, and loads it once they are at rest."""

from pathlib import Path

from bridge.config.marks import Mark, mark_of
from bridge.config.models import Config
from bridge.config.source import Source

_Marks = dict[Path, Mark]


class Watch:
    def __init__(self, source: Source, path: Path) -> None:
        self._source = source
        self._files = {path}
        self._loaded: _Marks = {}
        self._glimpsed: _Marks = {}

    def poll(self) -> Config | None:
        """None if there is nothing new. Raises `ConfigError` for as long as it cannot be loaded."""
        marks = {path: mark_of(path) for path in self._files}
        resting, self._glimpsed = marks == self._glimpsed, marks
        if marks == self._loaded or not resting:
            return None
        # Marked before they are read, so a change in between leads to another load.
        config = self._source.load_main(files=self._files)
        self._loaded = marks
        return config

    def forget(self) -> None:
        """What was loaded last was not put in force, so it is offered again."""
        self._loaded = {}
