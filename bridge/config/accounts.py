"""A ThreadPage account and its feeds: as they are written, and with nothing left to look up."""

from collections.abc import Iterator
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from bridge.config.network import Proxy, Tls
from bridge.config.section import Section
from bridge.config.values import (
    DAY,
    ApiUrl,
    Count,
    Duration,
    DurationOrOff,
    EventTypes,
    Name,
    SubscriptionId,
    Token,
    Topic,
)

API_URL = "https://thread.page/api/integrations/v1"
NOTE_TYPES = ("note.created", "note.updated", "note.trashed")


class Limits(Section):
    """What the gateway allows itself. ThreadPage allows five calls at once: one is left free."""

    calls_at_once: Count = 4
    calls_per_minute: Count = 300
    token_calls_per_minute: Count = 120
    writes_per_minute: Count = 60
    token_writes_per_minute: Count = 30


class RepeatWindow(Section):
    """An event's ID is remembered until either bound is passed."""

    age: Duration = 7 * DAY
    ids: Count = 100_000


class _FeedBase(Section):
    event_types: EventTypes = NOTE_TYPES
    subscription_id: SubscriptionId | None = None
    repeat_window: RepeatWindow = RepeatWindow()
    snapshot: Literal["after_gap", "initial", "never"] = "after_gap"
    mirror_notes: bool = False
    mirror_refresh: DurationOrOff = 7 * DAY


class FeedSettings(_FeedBase):
    """A feed as it is written. What it leaves out comes from its account and the gateway."""

    token: Token | None = None
    topic: Topic | None = None

    @model_validator(mode="after")
    def _a_mirror_has_its_snapshots(self) -> Self:
        if self.mirror_notes and self.snapshot == "never":
            self._refuse([(("snapshot",), "cannot be never with mirror_notes; remove it")])
        return self


class Feed(_FeedBase):
    """A feed with nothing left to look up."""

    name: str
    account: Name
    api_url: ApiUrl
    token: Token
    topic: Topic
    limits: Limits  # of its account
    proxy: Proxy | None = None
    tls: Tls | None = None
    of_customer: bool = False  # its account is a file in `accounts_dir`


class Account(Section):
    """With no `feeds`, the account has one, named after it."""

    api_url: ApiUrl = API_URL
    token: Token
    proxy: Proxy | None = None
    tls: Tls | None = None
    limits: Limits = Limits()
    feeds: dict[Name, FeedSettings] = Field(default_factory=dict)

    def resolved_feeds(self, account: str, default_topic: str) -> Iterator[Feed]:
        for name, settings in (self.feeds or {account: FeedSettings()}).items():
            values: dict[str, Any] = vars(settings) | {
                "name": name,
                "account": account,
                "api_url": self.api_url,
                "limits": self.limits,
                "proxy": self.proxy,
                "tls": self.tls,
                "token": settings.token or self.token,
                "topic": settings.topic or default_topic,
            }
            if settings.mirror_notes:
                values["event_types"] = tuple(dict.fromkeys(settings.event_types + NOTE_TYPES))
            yield Feed.model_construct(**values)
