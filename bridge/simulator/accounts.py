"""An account's event reaches every subscription that hears its type, under one ID."""

import secrets
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from typing import NamedTuple, get_args

from .errors import MANAGE_URL, ApiError, Condition
from .events import make_event, numbered_note
from .limits import Usage
from .notes import Library, Note
from .settings import Settings
from .subscriptions import Subscription

_SETTLING_TYPES = ("note.created", "note.updated")


class Operation(NamedTuple):
    """A write that took effect, kept so that its Operation-Id can be replayed."""

    request: tuple[str, bytes]  # the path and the body
    status: int
    answer: object


class Blockable:
    """A token or an account: something that can be put in a condition that refuses calls."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.usage = Usage()
        self.subscriptions: list[Subscription] = []
        self._block: tuple[Condition, int | None, dict[str, object]] | None = None

    def block(self, condition: Condition, *, status: int | None = None, **details: object) -> None:
        """Refuse every call, and the polls now waiting, until `unblock`."""
        if condition not in get_args(Condition):
            raise ValueError(f"unknown condition {condition!r}: use one of {get_args(Condition)}")
        self._block = condition, status, self._usual_details(condition) | details
        for subscription in self.subscriptions:
            subscription.wake()

    def unblock(self) -> None:
        self._block = None

    def authorize(self) -> None:
        if self._block:
            condition, status, details = self._block
            raise ApiError(condition, details, status=status)

    def _usual_details(self, condition: Condition) -> dict[str, object]:
        match condition:
            case "invalid_token":
                return {}
            case "token_expired":
                return {"reason": "term", "manage_url": MANAGE_URL}
            case "quota_exhausted":
                today = datetime.fromtimestamp(self.settings.clock.now(), UTC).date()
                next_month = today.replace(day=1) + timedelta(days=31)
                return {"resets_at": f"{next_month:%Y-%m}-01T00:00:00Z"}
            case _:
                return {"manage_url": MANAGE_URL}


class Token(Blockable):
    def __init__(self, account: "Account", secret: str) -> None:
        super().__init__(account.settings)
        self.account = account
        self.secret = secret
        self.operations: dict[str, Operation] = {}
        self._by_id: dict[str, Subscription] = {}

    def subscribe(self, event_types: Collection[str] | None = None) -> Subscription:
        """Add a pull feed without a call. With no types given, it hears all."""
        subscription = Subscription(self.settings, event_types)
        self._by_id[subscription.id] = subscription
        self.subscriptions.append(subscription)
        self.account.subscriptions.append(subscription)
        return subscription

    def subscription(self, id: str) -> Subscription:
        if id not in self._by_id:
            raise ApiError("not_found", message="This token has no such subscription.")
        return self._by_id[id]

    def unsubscribe(self, subscription: Subscription) -> None:
        """Delete a pull feed, so that it answers 404."""
        del self._by_id[subscription.id]
        self.subscriptions.remove(subscription)
        self.account.subscriptions.remove(subscription)
        subscription.end_poll()

    def authorize(self) -> None:
        super().authorize()
        self.account.authorize()


class Account(Blockable):
    def __init__(self, settings: Settings, name: str, all_tokens: dict[str, Token]) -> None:
        super().__init__(settings)
        self.name = name
        self.emitted = 0
        self.peak_calls_at_once = 0
        self.library = Library(settings, self._announce_change)
        self._all_tokens = all_tokens

    def add_token(self, secret: str | None = None) -> Token:
        secret = secret or f"tp_{secrets.token_hex(12)}"
        if secret in self._all_tokens:
            raise ValueError("this token exists already: choose another secret")
        token = self._all_tokens[secret] = Token(self, secret)
        return token

    def emit(
        self,
        count: int = 1,
        type: str = "note.updated",
        *,
        note_id: str | None = None,
        notes: int = 1_000,
        settle: float | None = None,
    ) -> list[str]:
        """Make events about `note_id`, or about `notes` notes in turn, and return their IDs."""
        events = []
        for number in range(self.emitted, self.emitted + count):
            note, thread = numbered_note(0 if note_id else number % notes)
            if self.settings.real_notes and type.startswith("note."):
                thread = self.library.match_event(type, note_id or note, thread, number).thread.id
            events.append(make_event(type, note_id or note, thread, self.settings.padding))
        if settle is None:
            settle = self.settings.settle if type in _SETTLING_TYPES else 0
        self._announce(events, type, settle)
        return [id for id, _ in events]

    def emit_raw(self, body: bytes, *, id: str | None = None, type: str | None = None) -> None:
        """Put these bytes, unread, in the pages of the subscriptions that hear `type`, or of all.

        The ledger lists the event only if `id` is given.
        """
        self._announce([(id, body)], type, settle=0)

    def repeat(self, event_id: str) -> None:
        """Announce an event again in every subscription that holds it."""
        repeated = [subscription.repeat(event_id) for subscription in self.subscriptions]
        if not any(repeated):
            raise ValueError(f"no subscription holds event {event_id!r}: take an ID from a ledger")

    def _announce_change(self, type: str, note: Note) -> None:
        event = make_event(type, note.id, note.thread.id, self.settings.padding)
        self._announce([event], type, self.settings.settle if type in _SETTLING_TYPES else 0)

    def _announce(
        self, events: Collection[tuple[str | None, bytes]], type: str | None, settle: float
    ) -> None:
        self.emitted += len(events)
        due = self.settings.clock.now() + settle
        for subscription in self.subscriptions:
            if type is None or subscription.hears(type):
                for id, body in events:
                    subscription.append(id, body, due)
                subscription.trim()
