"""Which messages a selection takes. A mistake in a filter never lets more through."""

import json
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import Literal

import jmespath
import msgspec
import structlog
from jmespath.parser import ParsedResult

from bridge.config import Selection
from bridge.events import (
    CONTENT_PREFIX,
    GAP,
    NOTE_SNAPSHOT,
    OWN_PREFIX,
    REQUEST_PREFIX,
    SNAPSHOT_COMPLETED,
    SNAPSHOT_STARTED,
    Message,
)
from bridge.log.follower import origin_of

Rule = Literal["account", "feeds", "event_types", "filter"]

_REMEMBERED_TYPES = 1_024
_STAND_IN_FOR_UPDATES = (SNAPSHOT_STARTED, NOTE_SNAPSHOT, SNAPSHOT_COMPLETED)

log = structlog.get_logger()


class Filter:
    def __init__(
        self, selection: Selection, is_former: Callable[[str], bool] = lambda feed: False
    ) -> None:
        """`is_former` tells a feed that was listed, and has left the file. It may have been
        renamed, so its events are still owed."""
        self._selection = selection
        self._is_former = is_former
        self._customer = selection.customer
        self._feeds = frozenset(selection.feeds or ())
        self._types: dict[str, bool] = {}
        self._expression = jmespath.compile(selection.filter) if selection.filter else None
        self._warned = False

    def takes(self, message: Message) -> bool:
        return self.broken_rule(message) is None

    def may_see(self, message: Message) -> bool:
        """Whether it may be handed a message that it did not ask for."""
        is_private = message.type.startswith((CONTENT_PREFIX, REQUEST_PREFIX))
        is_foreign = self._customer and message.account != self._customer
        return not is_foreign and (not is_private or self._takes_type(message.type))

    def broken_rule(self, message: Message) -> Rule | None:
        """The first rule that keeps the message out."""
        if self._customer and message.account != self._customer:
            return "account"
        if self._feeds and not (
            (feed := origin_of(message)) in self._feeds or self._is_former(feed)
        ):
            return "feeds"
        if not (self._types.get(message.type) or self._takes_type(message.type)):
            return "event_types"
        if (
            self._expression
            and message.type != GAP
            and not self._matches(self._expression, message)
        ):
            return "filter"
        return None

    def _takes_type(self, type_: str) -> bool:
        if type_ not in self._types:
            if len(self._types) >= _REMEMBERED_TYPES:
                self._types.clear()
            self._types[type_] = _takes_type(self._selection, type_)
        return self._types[type_]

    def _matches(self, expression: ParsedResult, message: Message) -> bool:
        try:
            result = expression.search(_parse(message.body))
        except Exception as error:  # jmespath lets Python's own through, of many kinds
            if not self._warned:
                self._warned = True
                log.warning(
                    "the filter cannot judge an event, so it and all like it are left out",
                    event_id=message.id,
                    cause=type(error).__name__,  # its text would quote the event
                    advice="guard the expression, as in: data.title && contains(data.title, 'x')",
                )
            return False
        # JMESPath differs from Python in one thing: zero is true.
        return bool(result) or type(result) in (int, float)


def _takes_type(selection: Selection, type_: str) -> bool:
    # Private text goes only to patterns that name it: no wildcard takes it by the way.
    if type_.startswith(CONTENT_PREFIX):
        return any(fnmatchcase(type_, pattern) for pattern in selection.content_types)
    if type_.startswith(OWN_PREFIX) and not selection.takes_own_events:
        return False
    if type_.startswith(REQUEST_PREFIX):
        return any(fnmatchcase(type_, pattern) for pattern in selection.request_types)
    if type_ == GAP or not (patterns := selection.event_types):
        return True
    names = (type_, "note.updated") if type_ in _STAND_IN_FOR_UPDATES else (type_,)
    return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)


def _parse(body: bytes) -> object:
    try:
        return msgspec.json.decode(body)
    except msgspec.DecodeError:
        return json.loads(body)  # slower, but reads lone surrogates and numbers out of range
