"""Where a configuration comes from. Each load reads afresh; a problem names where it was given."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from bridge.config.document import Document, read_document
from bridge.config.errors import ConfigError, dotted, faults_of
from bridge.config.forward import SECRET_FILE, choose_names, new_secret, stored_secret
from bridge.config.models import Config
from bridge.config.projects import Project
from bridge.config.resolve import Resolver, unread
from bridge.config.section import Fault, Key
from bridge.events import CONTENT_PREFIX

TOKEN_VARIABLE = "THREADPAGE_TOKEN"
FEED_VARIABLE = "THREADPAGE_FEED_ID"

_ACCOUNT = ("accounts", "default")
_FEED = (*_ACCOUNT, "feeds", "default")
_TOKEN = (*_ACCOUNT, "token")
_NO_TOKEN = "is not set; set it to a ThreadPage token, or name a configuration file with -c"


class _Setting(NamedTuple):
    """A value given outside a file."""

    origin: str
    key: Key
    value: object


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

    def load(self, secrets: bool = True, files: set[Path] | None = None) -> Config:
        """Without `secrets`, none is read or needed, and stand-ins take their place.

        The files that the configuration names are added to `files`, even if it is refused.
        """
        return self._load(lambda key: secrets, files)

    def load_store(self) -> Config:
        """With Kafka's secrets alone: enough to open the store, not to call ThreadPage."""
        return self._load(lambda key: key[0] == "kafka")

    def load_admin(self) -> Config:
        """With the admin token alone: enough to talk to the gateway that runs this file."""
        return self._load(lambda key: str(key[0]).startswith("admin_token"))

    def _load(self, reads_secret: Callable[[Key], bool], files: set[Path] | None = None) -> Config:
        settings = list(self._overrides())
        document = read_document(self.path) if self.path else None
        data: dict[str, Any] | None = {}
        faults: list[Fault] = []
        explained: set[Key] = set()
        if document:
            resolver = Resolver(document, reads_secret)
            data = resolver.resolve(Config, document.data)
            if files is not None:
                files |= resolver.files
            faults, explained = document.faults + resolver.faults, resolver.explained
        else:
            token = _token_variable() if reads_secret(_TOKEN) else unread("")
            settings += self._lone_feed(token)
            settings += self._forwards(reads_secret(("endpoints",)))
            if not token:
                faults, explained = [(_TOKEN, _NO_TOKEN)], {_TOKEN}
        if data is not None:
            for setting in settings:
                _put(data, setting)
            try:
                config = Config.model_validate(data)
            except ValidationError as error:
                faults += [each for each in faults_of(error) if not _within(each[0], explained)]
            else:
                if not faults:
                    named = config.names_data_dir
                    return config if named else config.stored_in(self._default_dir(config.name))
        if document:
            faults.sort(key=lambda fault: document.line_of(fault[0]))
        problems = (f"{_place(key, settings, document)}: {text}" for key, text in faults)
        raise ConfigError(*dict.fromkeys(problems))

    def _overrides(self) -> Iterator[_Setting]:
        yield _Setting("--listen", ("listen",), self.listen)
        yield _Setting("--data-dir", ("data_dir",), self.data_dir and self.data_dir.absolute())
        yield _Setting("--kafka", ("kafka", "bootstrap_servers"), self.kafka)

    def _lone_feed(self, token: str) -> Iterator[_Setting]:
        subscription_id = os.environ.get(FEED_VARIABLE, "").strip() or None
        yield _Setting(TOKEN_VARIABLE, _TOKEN, token)
        yield _Setting(FEED_VARIABLE, (*_FEED, "subscription_id"), subscription_id)
        yield _Setting("--api-url", (*_ACCOUNT, "api_url"), self.api_url)
        yield _Setting("--events", (*_FEED, "event_types"), self.events)
        yield _Setting("--with-content", (*_FEED, "mirror_notes"), self.with_content or None)

    def _forwards(self, reads_secret: bool) -> Iterator[_Setting]:
        for url, name in (self.forward_names or choose_names(self.forward_to, {})).items():
            stored = stored_secret(self.secret_file) if reads_secret else None
            secret = new_secret() if stored is None else stored  # a stand-in, where none signs
            yield _Setting("--forward-to", ("endpoints", name, "url"), url)
            yield _Setting(str(self.secret_file), ("endpoints", name, "secret"), secret)
            if self.with_content:
                types = ("*", f"{CONTENT_PREFIX}*")
                yield _Setting("--with-content", ("endpoints", name, "event_types"), types)


def load_file(path: Path | str, *, secrets: bool = True) -> Config:
    return Source(Path(path)).load(secrets)


def _token_variable() -> str:
    return os.environ.get(TOKEN_VARIABLE, "").strip()


def _put(data: dict[Any, Any], setting: _Setting) -> None:
    if setting.value is None:
        return
    *sections, name = setting.key
    for section in sections:
        data[section] = data.get(section) or {}
        data = data[section]
    data[name] = setting.value


def _within(key: Key, keys: set[Key]) -> bool:
    return any(key[:length] in keys for length in range(1, len(key) + 1))


def _place(key: Key, settings: list[_Setting], document: Document | None) -> str:
    for setting in settings:
        if setting.value is not None and _within(key, {setting.key}):
            return setting.origin
    line = f"{document.path}:{document.line_of(key)}" if document else ""
    return ": ".join(filter(None, [line, dotted(key)]))
