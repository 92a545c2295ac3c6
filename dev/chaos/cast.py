"""The feeds and endpoints of a campaign. Each event that is emitted belongs to exactly one feed."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from dev.receiver import Mood
from dev.stage import UNLIMITED, Receiver

NAME = "chaos"
EVENTS_TOPIC = f"{NAME}.events"
STATE_TOPIC = f"{NAME}.state"
LETTERS_TOPIC = f"{NAME}.dead-letters"

Edition = Literal["usual", "retuned", "partial"]


class Feed(NamedTuple):
    account: str
    kind: str

    @property
    def name(self) -> str:
        return f"{self.account}-{self.kind}"

    @property
    def event_type(self) -> str:
        return f"note.{self.kind}"

    @property
    def token(self) -> str:
        """Its own, so that a fault can single it out and its subscription can be found."""
        return f"tp_{self.name}"


class Endpoint(NamedTuple):
    name: str
    feeds: tuple[str, ...]
    ordering: Literal["subject", "feed", "none"]
    mood: Mood
    retries: int = 10


EXPIRING = Feed("fir", "updated")  # the only one whose cursors expire
FEEDS = (
    *(
        Feed(account, kind)
        for account in ("ash", "birch", "cedar", "elm", "oak")
        for kind in ("created", "updated", "trashed")
    ),
    EXPIRING,
)
GIVEN = tuple(feed for feed in FEEDS if feed.kind != "created")  # the gateway subscribes the rest

ENDPOINTS = (
    Endpoint("healthy", ("ash-created", "birch-updated"), "subject", Mood()),
    Endpoint("flaky", ("cedar-updated",), "subject", Mood(flaky=0.01, unavailable=0.05)),
    Endpoint("serial", ("elm-created",), "feed", Mood(flaky=0.001)),
    Endpoint("brittle", ("oak-updated",), "none", Mood(flaky=0.03, unavailable=0), retries=1),
)
_NOT_IN_PARTIAL = ("birch-trashed", "flaky")


def tasks(
    edition: Edition, api_url: str, subscriptions: Mapping[Feed, str], receiver: Receiver
) -> dict[str, Any]:
    """The accounts and endpoints of a configuration file."""
    omitted = _NOT_IN_PARTIAL if edition == "partial" else ()
    retuned = edition == "retuned"
    accounts: dict[str, Any] = {}
    for feed in FEEDS:
        blank = {"api_url": api_url, "token": feed.token, "limits": UNLIMITED, "feeds": {}}
        if feed.name not in omitted:
            accounts.setdefault(feed.account, blank)["feeds"][feed.name] = {
                "token": feed.token,
                "snapshot": "never",  # the checker knows only the ledger's events
                "repeat_window": {"ids": 3_000 if retuned else 2_000},
                **(
                    {"subscription_id": subscriptions[feed]}
                    if feed in GIVEN
                    else {"event_types": [feed.event_type]}
                ),
            }
    endpoints = {
        endpoint.name: receiver.endpoint(
            endpoint.name,
            feeds=list(endpoint.feeds),
            ordering=endpoint.ordering,
            concurrency=4 if retuned else 16,
            retry_schedule=["200ms"] * endpoint.retries,
        )
        for endpoint in ENDPOINTS
        if endpoint.name not in omitted
    }
    return {"accounts": accounts, "endpoints": endpoints}
