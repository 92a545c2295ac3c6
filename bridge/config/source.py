"""Where a configuration comes from. Each load reads afresh; a problem names where it was given."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from bridge.config.accounts_dir import AccountsDir
from bridge.config.document import read_document
from bridge.config.forward import SECRET_FILE, choose_names, new_secret, stored_secret
from bridge.config.models import Config
from bridge.config.projects import Project
from bridge.config.resolve import Resolver, unread
from bridge.config.section import Key
from bridge.config.validation import Draft, Setting
from bridge.events import CONTENT_PREFIX

TOKEN_VARIABLE = "THREADPAGE_TOKEN"
FEED_VARIABLE = "THREADPAGE_FEED_ID"

_ACCOUNT = ("accounts", "default")
_FEED = (*_ACCOUNT, "feeds", "default")
_TOKEN = (*_ACCOUNT, "token")
_NO_TOKEN = "is not set; set it to a ThreadPage token, or name a configuration file with -c"


@dataclass(frozen=True)
class Source:
    """A file or, with no `path`, the environment; and the flags, as they were typed."""

    path: Path | None = None
    kafka: str | None = field(default=None, repr=False)
    events: str | None = None
    api_url: str | None = field(default=None, repr=False)
    data_dir: Path | None = None
    listen: str | None = None
    forward_to: tuple[str, ...] = field(default=(), repr=False)
    with_content: bool = False
    default_dir: Path | None = None  # the project's store, if it was found by its tokens
    forward_names: Mapping[str, str] | None = field(default=None, repr=False)  # by URL

    @property
    def project(self) -> Project:
        return Project.of_file(self.path) if self.path else Project.of_token(_token_variable())

    @property
    def secret_file(self) -> Path:
        """Holds the secret that signs for `forward_to`. Loading never creates it."""
        name: str = Config.model_fields["name"].default
        return (self.data_dir or self._default_dir(name)).absolute() / SECRET_FILE

    def _default_dir(self, name: str) -> Path:
        return self.default_dir or self.project.folder(name)

    def load(self, secrets: bool = True) -> Config:
        """Without `secrets`, none is read or needed, and stand-ins take their place."""
        return AccountsDir(self.load_main(secrets), secrets=secrets).config

    def load_main(self, secrets: bool = True, files: set[Path] | None = None) -> Config:
        """Without the customers. The files that it names go into `files`, even if it is refused."""
        return self._load(lambda key: secrets, files)

    def load_store(self) -> Config:
        """With Kafka's secrets alone: enough to open the store, not to call ThreadPage."""
        return AccountsDir(self._load(lambda key: key[0] == "kafka"), secrets=False).config

    def load_admin(self) -> Config:
        """With the admin token alone: enough to talk to the gateway that runs this file."""
        return self._load(lambda key: str(key[0]).startswith("admin_token"))

    def _load(self, reads_secret: Callable[[Key], bool], files: set[Path] | None = None) -> Config:
        settings = list(self._overrides())
        if self.path:
            document = read_document(self.path)
            resolver = Resolver(document, reads_secret, set() if files is None else files)
            draft = Draft.of(Config, document, resolver)
        else:
            token = _token_variable() if reads_secret(_TOKEN) else unread("")
            settings += self._lone_feed(token)
            settings += self._forwards(reads_secret(("endpoints",)))
            draft = Draft() if token else Draft(faults=[(_TOKEN, _NO_TOKEN)], explained={_TOKEN})
        for setting in settings:
            draft.put(setting)
        config = draft.validated(Config)
        return config if config.names_data_dir else config.stored_in(self._default_dir(config.name))

    def _overrides(self) -> Iterator[Setting]:
        yield Setting("--listen", ("listen",), self.listen)
        yield Setting("--data-dir", ("data_dir",), self.data_dir and self.data_dir.absolute())
        yield Setting("--kafka", ("kafka", "bootstrap_servers"), self.kafka)

    def _lone_feed(self, token: str) -> Iterator[Setting]:
        subscription_id = os.environ.get(FEED_VARIABLE, "").strip() or None
        yield Setting(TOKEN_VARIABLE, _TOKEN, token)
        yield Setting(FEED_VARIABLE, (*_FEED, "subscription_id"), subscription_id)
        yield Setting("--api-url", (*_ACCOUNT, "api_url"), self.api_url)
        yield Setting("--events", (*_FEED, "event_types"), self.events)
        yield Setting("--with-content", (*_FEED, "mirror_notes"), self.with_content or None)

    def _forwards(self, reads_secret: bool) -> Iterator[Setting]:
        for url, name in (self.forward_names or choose_names(self.forward_to, {})).items():
            stored = stored_secret(self.secret_file) if reads_secret else None
            secret = new_secret() if stored is None else stored  # a stand-in, where none signs
            yield Setting("--forward-to", ("endpoints", name, "url"), url)
            yield Setting(str(self.secret_file), ("endpoints", name, "secret"), secret)
            if self.with_content:
                types = ("*", f"{CONTENT_PREFIX}*")
                yield Setting("--with-content", ("endpoints", name, "event_types"), types)


def load_file(path: Path | str, *, secrets: bool = True) -> Config:
    return Source(Path(path)).load(secrets)


def _token_variable() -> str:
    return os.environ.get(TOKEN_VARIABLE, "").strip()
