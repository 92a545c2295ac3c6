"""The configuration as frozen values. In one that validates, no two feeds can collide."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from bridge.config.accounts import API_URL, Account, Feed
from bridge.config.customers import Customer
from bridge.config.endpoints import AnyEndpoint
from bridge.config.kafka import KafkaConfig
from bridge.config.matching import FeedSet
from bridge.config.network import Proxy
from bridge.config.operators import Operator
from bridge.config.projects import data_folder
from bridge.config.readers import ReaderSettings
from bridge.config.section import Derived, Fault, Key, Section
from bridge.config.selection import Selection
from bridge.config.values import (
    DAY,
    Address,
    AdminToken,
    ApiUrl,
    Duration,
    DurationOrOff,
    Listen,
    Name,
    Networks,
    in_clear,
    is_loopback,
    parse_address,
    travels_in_clear,
)
from bridge.topics import OwnTopics


class Config(Section):
    name: Name = "threadpage"
    listen: Listen = Address("127.0.0.1", 8080)
    admin_token: AdminToken | None = None
    operators: dict[Name, Operator] = Field(default_factory=dict)
    api_url: ApiUrl = API_URL
    proxy: Proxy | None = None
    kafka: KafkaConfig | None = None
    data_dir: Path = Field(default_factory=data_folder)
    retention: Duration = 7 * DAY
    history: DurationOrOff = 3 * DAY
    accounts: dict[Name, Account] = Field(default_factory=dict)
    accounts_dir: Path | None = None
    customer_destinations: Networks = ()
    endpoints: dict[Name, AnyEndpoint] = Field(default_factory=dict)
    readers: dict[Name, ReaderSettings] = Field(default_factory=dict)
    customers: Annotated[Mapping[str, Customer], Derived] = Field(default_factory=dict)
    """Those that run. `accounts`, `feeds`, `endpoints` and `readers` include theirs."""
    refused: Annotated[Mapping[str, str], Derived] = Field(default_factory=dict)
    """What is wrong with a customer's file. If it is in `customers`, its last good version runs."""
    folder_fault: Annotated[str | None, Derived] = None
    """Why `accounts_dir` as a whole cannot be used. The customers stay as they were."""

    @field_validator("accounts")
    @classmethod
    def _accounts_inherit(cls, accounts: dict[str, Account], info: ValidationInfo) -> object:
        defaults = {key: info.data.get(key) for key in ("api_url", "proxy")}
        return {name: account.inheriting(**defaults) for name, account in accounts.items()}

    @field_validator("endpoints")
    @classmethod
    def _endpoints_inherit(cls, endpoints: dict[str, Section], info: ValidationInfo) -> object:
        proxy = info.data.get("proxy")
        return {name: endpoint.inheriting(proxy=proxy) for name, endpoint in endpoints.items()}

    @field_validator("kafka")
    @classmethod
    def _kafka_inherits(cls, kafka: KafkaConfig | None, info: ValidationInfo) -> object:
        if not (kafka and kafka.sasl and kafka.sasl.oauth):
            return kafka
        oauth = kafka.sasl.oauth.inheriting(proxy=info.data.get("proxy"))
        return kafka.model_copy(update={"sasl": kafka.sasl.model_copy(update={"oauth": oauth})})

    @cached_property
    def feeds(self) -> Mapping[str, Feed]:
        """The feeds of all accounts by name, in the order written."""
        return {feed.name: feed for _, feed in self._resolved()}

    @property
    def topics(self) -> set[str]:
        """Those that it needs beside the ones that every gateway has."""
        own = self.own_topics
        mirroring = [feed for feed in self.feeds.values() if feed.mirror_notes]
        may_mirror = mirroring or self.accounts_dir  # a customer can turn it on at any time
        topics = self.event_topics | ({own.content} if may_mirror else set())
        return topics | {own.notes for feed in mirroring if not feed.of_customer}

    @property
    def names_data_dir(self) -> bool:
        return "data_dir" in self.model_fields_set

    def stored_in(self, folder: Path) -> Self:
        """A copy with another folder for the embedded store. One that was a default stays one."""
        copy = self.model_copy()
        vars(copy)["data_dir"] = folder
        return copy

    def embedded(self) -> Self:
        """A copy without its `kafka` section."""
        return self.model_copy(update={"kafka": None})

    def with_customers(
        self, customers: Mapping[str, Customer], refused: Mapping[str, str], fault: str | None
    ) -> Self:
        """A copy of a main file's configuration. It shares the customers' objects."""
        accounts, feeds = dict(self.accounts), dict(self.feeds)
        endpoints, readers = dict(self.endpoints), dict(self.readers)
        for name, customer in customers.items():
            accounts[name] = customer.account
            feeds |= customer.feeds
            endpoints |= customer.endpoints
            readers |= customer.readers
        merged = {"accounts": accounts, "feeds": feeds, "endpoints": endpoints, "readers": readers}
        state = {"customers": dict(customers), "refused": refused, "folder_fault": fault}
        return self.model_copy(update=merged | state)

    def tokens(self) -> Iterator[SecretStr]:
        """Every token that lets someone in, here or at ThreadPage."""
        for holders in self.accounts, self.feeds, self.operators, self.readers:
            yield from (holder.token for holder in holders.values())
        if self.admin_token:
            yield self.admin_token

    @property
    def own_topics(self) -> OwnTopics:
        return OwnTopics(self.name)

    @property
    def event_topics(self) -> set[str]:
        asks = any(each.publishes_events for each in self.endpoints.values())
        topics = {feed.topic for feed in self.feeds.values()}
        return topics | ({self.own_topics.events} if asks or self.accounts_dir else set())

    def topics_of(self, selection: Selection) -> frozenset[str]:
        feeds, events = self.feeds, self.own_topics.events
        # Customers' feeds come and go, and all of them publish to the one topic.
        topics = {feeds[f].topic if f in feeds else events for f in selection.feeds or feeds}
        if self.accounts_dir and not selection.feeds:
            topics.add(events)
        return frozenset(topics | selection.further_topics(self.own_topics))

    def cautions(self) -> Iterator[str]:
        """What the main file may say, but sends a secret in clear or can never match an event."""
        yield from self._secrets_in_clear()
        yield from self._own_feeds().cautions(
            {name: each for name, each in self.endpoints.items() if not each.customer},
            {name: each for name, each in self.readers.items() if not each.customer},
        )

    def _own_feeds(self) -> FeedSet:
        feeds = {name: feed for name, feed in self.feeds.items() if not feed.of_customer}
        return FeedSet(feeds, complete=self.accounts_dir is None)

    def _selections(self) -> Iterator[tuple[tuple[str, str], Selection]]:
        yield from ((("endpoints", name), each) for name, each in self.endpoints.items())
        yield from ((("readers", name), each) for name, each in self.readers.items())

    def _secrets_in_clear(self) -> Iterator[str]:
        for name, account in self.accounts.items():
            if name not in self.customers and travels_in_clear(account.api_url):
                yield in_clear(f"the token of account {name}", "an https:// api_url")
        if self.accounts_dir and travels_in_clear(self.api_url):
            yield in_clear("each customer's token", "an https:// api_url")
        if self.kafka and (sasl := self.kafka.sasl):
            if sasl.oauth and travels_in_clear(sasl.oauth.token_url):
                yield in_clear("the OAuth client secret", "an https:// token_url")
            hosts = [parse_address(broker).host for broker in self.kafka.bootstrap_servers]
            exposed = sasl.mechanism in ("PLAIN", "OAUTHBEARER") and not self.kafka.tls
            if exposed and not all(map(is_loopback, hosts)):
                yield in_clear(f"Kafka's {sasl.mechanism} credential", "kafka.tls")

    def _resolved(self) -> Iterator[tuple[Key, Feed]]:
        for name, account in self.accounts.items():
            for feed in account.resolved_feeds(name, self.own_topics.events):
                yield ("accounts", name, "feeds", feed.name), feed

    @model_validator(mode="after")
    def _nothing_collides(self) -> Self:
        self._refuse(
            [
                *self._missing_accounts(),
                *self._shared_tokens(),
                *self._feed_collisions(),
                *self._unmet_selections(),
                *self._reused_tokens(),
            ]
        )
        return self

    def _missing_accounts(self) -> Iterator[Fault]:
        if self.accounts_dir is None and not self.accounts:
            yield ("accounts",), "is missing or empty; add an account, or set accounts_dir"
        if self.accounts_dir is None and self.customer_destinations:
            yield ("customer_destinations",), "applies only to accounts_dir; remove it"

    def _unmet_selections(self) -> Iterator[Fault]:
        feeds = self._own_feeds()
        for where, selection in self._selections():
            for key, text in feeds.faults(selection):
                yield (*where, *key), text

    def _reused_tokens(self) -> Iterator[Fault]:
        taken = {self.admin_token, *(feed.token for _, feed in self._resolved())}
        holders = [("operator", name, each.token) for name, each in self.operators.items()]
        holders += [("reader", name, each.token) for name, each in self.readers.items()]
        for kind, name, token in holders:
            if token in taken:
                yield (f"{kind}s", name, "token"), f"is in use elsewhere; give each {kind} its own"
            taken.add(token)

    def _shared_tokens(self) -> Iterator[Fault]:
        owners: dict[SecretStr, str] = {}
        for name, account in self.accounts.items():
            tokens: dict[Key, SecretStr | None] = {(): account.token}
            tokens |= {("feeds", feed): each.token for feed, each in account.feeds.items()}
            for key, token in tokens.items():
                if token and (owner := owners.setdefault(token, name)) != name:
                    yield (
                        ("accounts", name, *key, "token"),
                        f"is also a token of account {owner}; put these feeds under one account, "
                        "so that they share its limits",
                    )

    def _feed_collisions(self) -> Iterator[Fault]:
        accounts: dict[str, str] = {}
        subscriptions: dict[str, Feed] = {}
        spellings: dict[str, str] = {}
        reserved = {_as_kafka_compares(topic) for topic in self.own_topics.reserved}
        for key, feed in self._resolved():
            if (account := accounts.setdefault(feed.name, feed.account)) != feed.account:
                yield key, f"is also a feed of account {account}; rename one of the two"
            subscription = feed.subscription_id
            if subscription and (first := subscriptions.setdefault(subscription, feed)) is not feed:
                yield (
                    (*key, "subscription_id"),
                    f"is also read by feed {first.name}, and the two would displace each other's "
                    "polls; remove one feed, or leave the ID out to have a subscription created",
                )
            topic = _as_kafka_compares(feed.topic)
            if topic in reserved:
                yield (*key, "topic"), "is one of the gateway's own topics; choose another"
            elif (spelling := spellings.setdefault(topic, feed.topic)) != feed.topic:
                yield (
                    (*key, "topic"),
                    f"differs from {spelling} only in '.' and '_', which Kafka refuses; "
                    "spell them alike or choose another",
                )


def _as_kafka_compares(topic: str) -> str:
    return topic.replace(".", "_")
