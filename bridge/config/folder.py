"""Follows the files in `accounts_dir`. Only a customer whose files have changed is read again."""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from bridge.config.customer_file import MAX_FILE_BYTES, SUFFIXES, read_customer
from bridge.config.customers import Customer, Terms
from bridge.config.document import read_bounded
from bridge.config.errors import HIDDEN, ConfigError, shown
from bridge.config.marks import Mark, mark_of
from bridge.config.values import SECRET_PREFIX, TOKEN_PREFIX

EMPTY_ON_PURPOSE = "EMPTY"
_MOST_PROBLEMS = 5

Change = Customer | str | None
"""What an account's file now holds: a customer, a problem, or nothing because it is gone."""


class FolderFault(Exception):
    """The folder as a whole cannot be believed."""


class _Read(NamedTuple):
    named: tuple[str, ...]  # the files that it names
    marks: tuple[Mark, ...]
    digest: bytes


class Folder:
    def __init__(self, path: Path, *, secrets: bool = True) -> None:
        self.path = path
        self._secrets = secrets
        self._read: dict[str, _Read] = {}
        self._glimpsed: dict[str, tuple[Mark, ...]] = {}

    def changes(self, terms: Terms, *, at_once: bool, may_be_empty: bool) -> dict[str, Change]:
        """By account, since the last call. Raises `FolderFault`, and then nothing has changed.

        Unless `at_once`, a file counts once two calls have found it the same: until then it may be
        half written, or gone only because an editor is replacing it.
        """
        listing = self._list(may_be_empty)
        glimpsed, self._glimpsed = self._glimpsed, {}
        changes: dict[str, Change] = {}
        for account in sorted(listing.keys() | self._read.keys()):
            own, last = listing.get(account, []), self._read.get(account)
            marks = _marks([*own, *last.named] if own and last else own)
            if last and marks == last.marks:
                continue
            if not at_once and glimpsed.get(account) != marks:
                self._glimpsed[account] = marks
            elif not own:
                del self._read[account]
                changes[account] = None
            elif last and _digest([*own, *last.named]) == last.digest:
                # In a projected volume, any change replaces every file.
                self._read[account] = last._replace(marks=marks)
            else:
                changes[account] = self._load(account, own, terms)
        return changes

    def _list(self, may_be_empty: bool) -> Mapping[str, list[str]]:
        try:
            names = os.listdir(self.path)  # noqa: PTH208 (paths are slow to make by the thousand)
            os.stat(f"{self.path}{os.sep}.")  # noqa: PTH116 (a folder may list, and not open)
        except OSError as error:
            raise FolderFault(
                f"accounts_dir {self.path} cannot be read ({error.strerror}), so no customer is "
                "added, changed or removed; restore the folder, or correct the setting"
            ) from None
        listing: dict[str, list[str]] = {}
        prefix = f"{self.path}{os.sep}"
        for name in sorted(names):
            if name.lower().endswith(SUFFIXES) and not name.startswith("."):
                account = name.rpartition(".")[0]
                account = account if account in self._read else _label(account)
                listing.setdefault(account, []).append(prefix + name)
        if not (listing or may_be_empty or EMPTY_ON_PURPOSE in names):
            raise FolderFault(
                f"accounts_dir {self.path} has no customer's file left. That is taken for a "
                "fault, so nobody is removed; restore the files or, if the last customer has "
                f"left, put a file named {EMPTY_ON_PURPOSE} there"
            )
        return listing

    def _load(self, account: str, own: list[str], terms: Terms) -> Customer | str:
        """Marks are taken before a file is read, so a change in between leads to another read."""
        last, files = self._read.get(account), set[Path]()
        named = last.named if last else ()
        self._read[account] = _Read(named, _marks([*own, *named]), _digest([*own, *named]))
        result = self._parse(account, own, terms, files)
        if (now_named := tuple(sorted(map(str, files)))) == named:
            return result
        self._read[account] = _Read(
            now_named, _marks([*own, *now_named]), _digest([*own, *now_named])
        )
        return self._parse(account, own, terms, files)

    def _parse(
        self, account: str, own: list[str], terms: Terms, files: set[Path]
    ) -> Customer | str:
        path = Path(own[0])
        if shown(account) == HIDDEN:
            return (
                f"{self.path / account}.yaml: this cannot be an account's name; use 1 to 100 "
                "letters, digits, '.', '_' or '-'. Any other character is shown here as '?'"
            )
        if len(own) > 1:
            return f"{path}: the account also has {Path(own[1]).name}; keep one of the two"
        try:
            return read_customer(path, terms, files, secrets=self._secrets)
        except ConfigError as error:
            return "\n".join(error.problems[:_MOST_PROBLEMS])
        except Exception as error:  # whatever one file provokes must stop no other
            return f"{path}: cannot be loaded ({type(error).__name__}); simplify it"


def _label(stem: str) -> str:
    """A file's name reaches logs and metrics, so only its harmless characters are kept."""
    if stem.startswith((TOKEN_PREFIX, SECRET_PREFIX)):
        return HIDDEN
    return re.sub(r"[^A-Za-z0-9._-]", "?", stem)


def _marks(paths: Iterable[str]) -> tuple[Mark, ...]:
    return tuple(map(mark_of, paths))


def _digest(paths: Iterable[str]) -> bytes:
    digest = hashlib.sha256()
    for path in paths:
        try:
            content = read_bounded(Path(path), 8 * MAX_FILE_BYTES, regular=True)
            digest.update(b"%d %b" % (len(content), content))
        except OSError as error:
            digest.update(f"{error.errno}!".encode())
    return digest.digest()
