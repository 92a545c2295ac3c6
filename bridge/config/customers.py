"""A customer: an account with its own file in `accounts_dir`, and its own endpoints and readers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self, TypeVar

from pydantic import SecretStr

from bridge.config.accounts import Account, Feed
from bridge.config.endpoints import EndpointSettings
from bridge.config.matching import FeedSet
from bridge.config.network import DIRECT
from bridge.config.readers import ReaderSettings
from bridge.config.section import Section
from bridge.config.selection import Selection
from bridge.config.values import Network
from bridge.events import fingerprint

MOST_CONCURRENCY = 32  # requests at once to one endpoint of a customer

S = TypeVar("S", bound=Section)
Chooser = TypeVar("Chooser", bound=Selection)


class Terms(NamedTuple):
    """What the main file decides for every customer."""

    api_url: str
    proxy: SecretStr | None
    topic: str
    destinations: tuple[Network, ...]


@dataclass(frozen=True)
class Customer:
    """What one file configures, under the names that are used outside that file."""

    name: str
    account: Account
    feeds: Mapping[str, Feed]
    endpoints: Mapping[str, EndpointSettings]
    readers: Mapping[str, ReaderSettings]

    @classmethod
    def of(
        cls,
        name: str,
        account: Account,
        endpoints: Mapping[str, EndpointSettings],
        readers: Mapping[str, ReaderSettings],
        terms: Terms,
    ) -> Self:
        """The arguments have the names that are written in the file."""
        feeds = {
            feed_name(name, feed.name): _with(
                feed, name=feed_name(name, feed.name), of_customer=True
            )
            for feed in account.resolved_feeds(name, terms.topic)
        }

        def confined(selections: Mapping[str, Chooser]) -> dict[str, Chooser]:
            return {
                f"{name}:{own}": _with(
                    each,
                    customer=name,
                    feeds=tuple(feed_name(name, f) for f in each.feeds or ()) or tuple(feeds),
                )
                for own, each in selections.items()
            }

        return cls(name, account, feeds, confined(endpoints), confined(readers)).under(terms)

    def under(self, terms: Terms) -> Self:
        upstream = {"api_url": terms.api_url, "proxy": terms.proxy}
        # The environment's proxy may reach private addresses, and nobody chose it for customers.
        outward = {"proxy": terms.proxy or SecretStr(DIRECT), "destinations": terms.destinations}
        return type(self)(
            self.name,
            _with(self.account, **upstream),
            {name: _with(feed, topic=terms.topic, **upstream) for name, feed in self.feeds.items()},
            {name: _with(endpoint, **outward) for name, endpoint in self.endpoints.items()},
            self.readers,
        )

    @cached_property
    def tokens(self) -> frozenset[str]:
        """The fingerprints of its ThreadPage tokens."""
        tokens = [self.account.token, *(feed.token for feed in self.feeds.values())]
        return frozenset(map(token_fingerprint, tokens))

    @cached_property
    def reader_tokens(self) -> Mapping[str, str]:
        """By reader, its token's fingerprint."""
        return {name: token_fingerprint(reader.token) for name, reader in self.readers.items()}

    @cached_property
    def destinations(self) -> frozenset[str]:
        """The fingerprints of where its events go: its endpoints' URLs and its readers' tokens."""
        routes = (route for endpoint in self.endpoints.values() for route in endpoint.routes())
        urls = (fingerprint(url) for setting, url, _ in routes if setting == "url")
        return frozenset((*urls, *self.reader_tokens.values()))

    def mismatches(self) -> Iterator[str]:
        return FeedSet(self.feeds).mismatches(self.endpoints, self.readers)

    def cautions(self) -> Iterator[str]:
        return FeedSet(self.feeds).cautions(self.endpoints, self.readers)


def feed_name(account: str, name: str) -> str:
    """Outside its file. The feed that an account has by default keeps the account's name."""
    return name if name == account else f"{account}:{name}"


def token_fingerprint(token: SecretStr) -> str:
    return fingerprint(token.get_secret_value())


def _with(section: S, **values: object) -> S:
    return section.model_copy(update=values)
