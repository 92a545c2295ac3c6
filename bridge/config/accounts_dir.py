"""Adds the customers of `accounts_dir` to a main file's configuration, and keeps them current."""

from bridge.config.customers import Terms
from bridge.config.folder import Folder, FolderFault
from bridge.config.models import Config
from bridge.config.roster import Roster, Traces


class AccountsDir:
    def __init__(self, main: Config, *, secrets: bool = True) -> None:
        """Reads the folder. Until `start`, repeated tokens are judged without the store."""
        self._main = main
        self._secrets = secrets
        self._roster = Roster()
        self._folder: Folder | None = None
        self._fault: str | None = None
        self._has_had_customers = False
        self._read(at_once=True)
        self.config = self._merged()

    @property
    def has_conflicts(self) -> bool:
        """Whether a file is refused for a reason that a change in the store may end."""
        return self._roster.has_conflicts

    def start(self, main: Config, stored: Traces) -> None:
        self._main = main
        self._roster.start_over(stored)
        self._has_had_customers |= any(name not in main.accounts for name in stored)
        self._read(at_once=True)
        self.config = self._merged()

    def update(self, main: Config | None = None, stored: Traces | None = None) -> None:
        """Looks at the folder again. `config` stays the same object if nothing has changed."""
        if main:
            if _terms(main) != _terms(self._main):
                self._roster.set_terms(_terms(main))
            self._main = main
        if stored is not None:
            self._roster.set_stored(stored)
        changed = self._read(at_once=False) or main or stored is not None
        if changed and (config := self._merged()) != self.config:
            self.config = config

    def _read(self, *, at_once: bool) -> bool:
        """Whether anything has changed."""
        path, fault_before = self._main.accounts_dir, self._fault
        self._fault = None
        if path is None:
            self._roster, self._folder, self._has_had_customers = Roster(), None, False
            return False
        if self._folder is None:
            self._folder, at_once = Folder(path, secrets=self._secrets), True
        self._folder.path = path
        try:
            changes = self._folder.changes(
                _terms(self._main), at_once=at_once, may_be_empty=not self._has_had_customers
            )
        except FolderFault as fault:
            changes, self._fault = {}, str(fault)
        for account, change in changes.items():
            self._roster.offer(account, change)
        self._has_had_customers |= bool(changes)
        return bool(changes) or self._fault != fault_before

    def _merged(self) -> Config:
        if self._main.accounts_dir is None:
            return self._main
        self._roster.admit(self._main)
        return self._main.with_customers(self._roster.running, self._roster.refused, self._fault)


def _terms(main: Config) -> Terms:
    return Terms(main.api_url, main.proxy, main.own_topics.events, main.customer_destinations)
