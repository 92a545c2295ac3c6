"""The feeds and endpoints of a campaign. Each event that is emitted belongs to exactly one feed."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, get_args

from dev.receiver import Mood
from dev.stage import UNLIMITED, Receiver

NAME = "chaos"
EVENTS_TOPIC = f"{NAME}.events"
STATE_TOPIC = f"{NAME}.state"
LETTERS_TOPIC = f"{NAME}.dead-letters"

Edition = Literal["usual", "retuned", "partial"]
Ordering = Literal["subject", "feed", "none"]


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
    ordering: Ordering
    mood: Mood
    retries: int = 10

    @property
    def group(self) -> str:
        """The name under which it is reported, with those that differ only in their number."""
        return self.name.partition("-")[0]


EXPIRING = Feed("fir", "updated")  # the only one whose cursors expire
BUSY = (
    *(
        Feed(account, kind)
        for account in ("ash", "birch", "cedar", "elm", "oak")
        for kind in ("created", "updated", "trashed")
    ),
    EXPIRING,
)
QUIET = tuple(Feed(f"customer{number}", "updated") for number in range(176))
FEEDS = (*BUSY, *QUIET)
GIVEN = tuple(feed for feed in FEEDS if feed.kind != "created")  # the gateway subscribes the rest

TROUBLED = (
    Endpoint("flaky", ("cedar-updated",), "subject", Mood(flaky=0.01, unavailable=0.05)),
    Endpoint("serial", ("elm-created",), "feed", Mood(flaky=0.001)),
    Endpoint("brittle", ("oak-updated",), "none", Mood(flaky=0.03, unavailable=0), retries=1),
)
OTHERS = (
    # These fall behind and catch up beside `healthy`, on the same feed.
    *(Endpoint(f"twin-{n}", ("ash-created",), "subject", Mood(delay=0.01 * n)) for n in range(2)),
    *(
        Endpoint(f"shared-{n}", tuple(f.name for f in QUIET[n::18]), ordering, Mood(flaky=0.01))
        for n, ordering in enumerate(6 * get_args(Ordering))
    ),
    *(Endpoint(f"own-{feed.account}", (feed.name,), "subject", Mood()) for feed in QUIET),
)
ENDPOINTS = (
    Endpoint("healthy", ("ash-created", "birch-updated"), "subject", Mood()),
    *TROUBLED,
    *OTHERS,
)
_NOT_IN_PARTIAL = ("birch-trashed", "flaky", "shared-1", "own-customer0")


class Windows(NamedTuple):
    """The sizes of the repeat windows."""

    busy: int
    quiet: int


SMALL_WINDOWS = Windows(2_000, 2_000)  # which a busy feed turns over many times
USUAL_WINDOWS = Windows(100_000, 1_000)


def tasks(
    edition: Edition,
    api_url: str,
    subscriptions: Mapping[Feed, str],
    receiver: Receiver,
    windows: Windows,
) -> dict[str, Any]:
    """The accounts and endpoints of a configuration file."""
    omitted = _NOT_IN_PARTIAL if edition == "partial" else ()
    retuned = edition == "retuned"
    accounts: dict[str, Any] = {}
    for feed in FEEDS:
        blank = {"api_url": api_url, "token": feed.token, "limits": UNLIMITED, "feeds": {}}
        ids = windows.busy + 1_000 * retuned if feed in BUSY else windows.quiet
        if feed.name not in omitted:
            accounts.setdefault(feed.account, blank)["feeds"][feed.name] = {
                "token": feed.token,
                "snapshot": "never",  # the checker knows only the ledger's events
                "repeat_window": {"ids": ids},
                **(
                    {"subscription_id": subscriptions[feed]}
                    if feed in subscriptions
                    else {"event_types": [feed.event_type]}
                ),
            }
    endpoints = {
        endpoint.name: receiver.endpoint(
            endpoint.name,
            feeds=list(endpoint.feeds),
            ordering=endpoint.ordering,
            retry_schedule=["200ms"] * endpoint.retries,
            # Half of them restart in a reload, beside the others that run on.
            **({"concurrency": 4} if retuned and (number < 4 or number % 2) else {}),
        )
        for number, endpoint in enumerate(ENDPOINTS)
        if endpoint.name not in omitted
    }
    return {"accounts": accounts, "endpoints": endpoints}
