"""Reads one customer's file. Its values may come from the customer, so they are not trusted.

They cannot read the environment or anyone else's file, choose where the token or the events go, or
ask for more than a customer's share of the replica.
"""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import jmespath
from pydantic import Field, model_validator

from bridge.config.accounts import Account, FeedSettings, RepeatWindow
from bridge.config.customers import MOST_CONCURRENCY, Customer, Terms
from bridge.config.document import read_document
from bridge.config.endpoints import AnyEndpoint
from bridge.config.matching import FeedSet
from bridge.config.readers import ReaderSettings
from bridge.config.resolve import Refused, Resolver
from bridge.config.section import Fault, Key, Section
from bridge.config.selection import Selection, expression_nodes
from bridge.config.validation import Draft
from bridge.config.values import Name, Token

SUFFIXES = (".yaml", ".yml")
MAX_FILE_BYTES = 128 * 1024
MOST_ENTRIES = 10  # feeds, endpoints and readers, each
MOST_POLLS = 32
LONGEST_TIMEOUT = 60.0

_OPERATORS_KEYS = ("api_url", "proxy", "topic", "limits")
_VARIABLE = re.compile(r"\$\{\w+\}")
# With these, a short filter can build a value that doubles at each step.
_GROWING_FUNCTIONS = ("to_string", "join", "map")
_MOST_PROJECTIONS = 2


class CustomerFile(Section):
    token: Token
    feeds: dict[Name, FeedSettings] = Field(default_factory=dict, max_length=MOST_ENTRIES)
    endpoints: dict[Name, AnyEndpoint] = Field(default_factory=dict, max_length=MOST_ENTRIES)
    readers: dict[Name, ReaderSettings] = Field(default_factory=dict, max_length=MOST_ENTRIES)

    @property
    def account(self) -> Account:
        return Account.model_construct(token=self.token, feeds=self.feeds)

    def selections(self) -> Iterator[tuple[Key, Selection]]:
        yield from ((("endpoints", name), each) for name, each in self.endpoints.items())
        yield from ((("readers", name), each) for name, each in self.readers.items())

    @model_validator(mode="after")
    def _stays_within_its_share(self) -> Self:
        self._refuse([*self._excesses(), *self._repeats()])
        return self

    def _excesses(self) -> Iterator[Fault]:
        most_ids = RepeatWindow().ids
        for name, feed in self.feeds.items():
            if feed.repeat_window.ids > most_ids:
                yield ("feeds", name, "repeat_window", "ids"), _at_most(most_ids)
        for name, endpoint in self.endpoints.items():
            if isinstance(endpoint.concurrency, int) and endpoint.concurrency > MOST_CONCURRENCY:
                yield ("endpoints", name, "concurrency"), _at_most(MOST_CONCURRENCY)
            if endpoint.timeout > LONGEST_TIMEOUT:
                yield ("endpoints", name, "timeout"), _at_most(f"{LONGEST_TIMEOUT:g}s")
        for name, reader in self.readers.items():
            if "polls_at_once" in reader.model_fields_set and reader.polls_at_once > MOST_POLLS:
                yield ("readers", name, "polls_at_once"), _at_most(MOST_POLLS)
        for key, selection in self.selections():
            if selection.filter and _may_take_long(selection.filter):
                yield (
                    (*key, "filter"),
                    f"may take too long for a customer's file; do without "
                    f"{', '.join(_GROWING_FUNCTIONS)}, lists or objects built from fields, and "
                    f"more than {_MOST_PROJECTIONS} projections",
                )

    def _repeats(self) -> Iterator[Fault]:
        tokens = {self.token, *(feed.token for feed in self.feeds.values())}
        for name, reader in self.readers.items():
            if reader.token in tokens:
                yield ("readers", name, "token"), "is in use elsewhere; give each reader its own"
            tokens.add(reader.token)
        readers: dict[str, str] = {}
        for name, feed in self.feeds.items():
            if feed.subscription_id and readers.setdefault(feed.subscription_id, name) != name:
                yield ("feeds", name, "subscription_id"), "is also another feed's; remove one"


def read_customer(path: Path, terms: Terms, files: set[Path], *, secrets: bool) -> Customer:
    """Raises `ConfigError`. The files that it names are added to `files`, even then."""
    name, document = path.stem, read_document(path, MAX_FILE_BYTES, regular=True)
    resolver = _CustomerResolver(document, lambda key: secrets, files)
    draft = Draft.of(CustomerFile, document, resolver)
    file = draft.validated(CustomerFile)
    account = file.account
    feeds = FeedSet({feed.name: feed for feed in account.resolved_feeds(name, terms.topic)})
    for where, selection in file.selections():
        draft.faults += [((*where, *key), text) for key, text in feeds.faults(selection)]
    if draft.faults:
        raise draft.refusal()
    readers = {n: each.inheriting(polls_at_once=MOST_POLLS) for n, each in file.readers.items()}
    return Customer.of(name, account, file.endpoints, readers, terms)


class _CustomerResolver(Resolver):
    _REGULAR_FILES = True

    def _section(self, model: type[Section], given: Mapping[str, object], key: Key) -> object:
        if given.get("kind") == "agent_request":
            raise Refused("needs an api_url, so only the main file can have an agent_request")
        allowed = {}
        for name, value in given.items():
            if name.removesuffix("_file") in _OPERATORS_KEYS:
                self._note((*key, name), "can be set only in the main file; remove it")
            else:
                allowed[name] = value
        return super()._section(model, allowed, key)

    def _is_indirect(self, written: str) -> bool:
        return False

    def _substituted(self, text: str, *, name_variables: bool) -> str:
        if _VARIABLE.fullmatch(text.strip()):
            raise Refused("is not read from the environment in a customer's file; write the value")
        return text

    def _located(self, text: str) -> Path:
        """The folder also holds the other customers' secrets, so a file's name says whose it is."""
        account = self._document.path.stem
        folder = Path(os.path.normpath(self._folder))
        given = Path(os.path.normpath(super()._located(text)))
        inside = given.relative_to(folder).parts if given.is_relative_to(folder) else ()
        path = self._folder.joinpath(*inside)
        in_own_folder = len(inside) > 1 and inside[0] == account
        beside = (
            len(inside) == 1 and path.stem == account and path.suffix.lower() not in ("", *SUFFIXES)
        )
        if not (in_own_folder or beside):
            raise Refused(
                f"must name a file of this account in accounts_dir: {account}.NAME, such as "
                f"{account}.token, or one in the folder {account}/"
            )
        if not Path(os.path.realpath(path)).is_relative_to(os.path.realpath(self._folder)):
            self.files.add(path)
            raise Refused("names a link that leads out of accounts_dir; put the file itself there")
        return path


def _at_most(limit: object) -> str:
    return f"is more than a customer's share; write at most {limit}"


def _may_take_long(expression: str) -> bool:
    nodes: list[dict[str, Any]] = list(expression_nodes(jmespath.compile(expression).parsed))
    return sum(node["type"].endswith("projection") for node in nodes) > _MOST_PROJECTIONS or any(
        (node["type"] == "function_expression" and node["value"] in _GROWING_FUNCTIONS)
        or (
            node["type"].startswith("multi_select")
            and any(child["type"] != "literal" for child in node["children"])
        )
        for node in nodes
    )
