"""Where a project's embedded store lies when no `data_dir` is named.

A project is its configuration file or, without one, its token. Each has a folder of its own under
the user's data folder. A file `<name>.project` beside a store says which project it belongs to,
so a store can change hands without being moved.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Self

import platformdirs

from bridge.events import fingerprint

_TOKEN = "token "


def data_folder() -> Path:
    """A store that lies directly in it was made before projects had folders."""
    return platformdirs.user_data_path("threadpage-bridge", appauthor=False)


@dataclass(frozen=True)
class Project:
    identity: str

    @classmethod
    def of_file(cls, path: Path) -> Self:
        # The file's own link is not followed: a ConfigMap's leads somewhere new at each change.
        return cls(str(path.absolute().parent.resolve() / path.name))

    @classmethod
    def of_token(cls, token: str) -> Self:
        return cls(_TOKEN + fingerprint(token))

    @property
    def file(self) -> Path | None:
        return None if self.identity.startswith(_TOKEN) else Path(self.identity)

    def folder(self, name: str) -> Path:
        """The one that it has claimed for the gateway `name`, or else a new one."""
        owners = dict(default_folders(name))
        for folder, owner in owners.items():
            if owner == self:
                return folder
        label = self.file.parent.name[:40] if self.file else "token"
        names = (f"{label}-{fingerprint(os.fsencode(self.identity).hex(), n)[:8]}" for n in count())
        folders = (data_folder() / "projects" / each.lstrip("-.") for each in names)
        return next(folder for folder in folders if not owners.get(folder))

    def claim(self, folder: Path, name: str) -> None:
        """Raises `OSError`."""
        data_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = folder / f"{name}.project.{os.getpid()}"
        draft.write_bytes(os.fsencode(self.identity))
        draft.replace(folder / f"{name}.project")


def default_folders(name: str) -> Iterator[tuple[Path, Project | None]]:
    """Each folder that may hold a default store of this name, and the project that claims it."""
    folders = [data_folder()]
    with suppress(OSError):
        folders += sorted((data_folder() / "projects").iterdir())
    for folder in folders:
        try:
            yield folder, Project(os.fsdecode((folder / f"{name}.project").read_bytes()))
        except OSError:
            yield folder, None
