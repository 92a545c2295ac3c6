"""Which messages a selection takes. When in doubt it takes them: nothing is lost to an error."""

import json
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache

import jmespath
import msgspec
import structlog
from jmespath.parser import ParsedResult

from bridge.config import Selection
from bridge.events import (
    ENDPOINT_PREFIX,
    GAP,
    NOTE_SNAPSHOT,
    OWN_PREFIX,
    REQUEST_PREFIX,
    SNAPSHOT_COMPLETED,
    SNAPSHOT_STARTED,
    Message,
)

_REMEMBERED_TYPES = 1_024
_STAND_IN_FOR_UPDATES = (SNAPSHOT_STARTED, NOTE_SNAPSHOT, SNAPSHOT_COMPLETED)

log = structlog.get_logger()


class Filter:
    def __init__(
        self, selection: Selection, is_former: Callable[[str], bool] = lambda feed: False
    ) -> None:
        """`is_former` tells a feed that was listed, and has left the file. It may have been
        renamed, so its events are still owed."""
        self._is_former = is_former
        self._feeds = frozenset(selection.feeds or ())
        self._takes_type = _type_test(selection)
        self._expression = jmespath.compile(selection.filter) if selection.filter else None
        self._warned = False

    def takes(self, message: Message) -> bool:
        type_ = message.type
        if not self._takes_type(type_):
            return False
        if self._feeds and not ((feed := _origin(message)) in self._feeds or self._is_former(feed)):
            return False
        if type_ == GAP:
            return True
        return self._expression is None or self._matches(self._expression, message)

    def _matches(self, expression: ParsedResult, message: Message) -> bool:
        try:
            result = expression.search(_parse(message.body))
        except Exception as error:  # jmespath lets Python's own through, of many kinds
            if not self._warned:
                self._warned = True
                log.warning(
                    "the filter cannot judge an event, so it and all like it are taken",
                    event_id=message.id,
                    cause=type(error).__name__,  # its text would quote the event
                    advice="guard the expression, as in: data.title && contains(data.title, 'x')",
                )
            return True
        # JMESPath differs from Python in one thing: zero is true.
        return bool(result) or type(result) in (int, float)


def _origin(message: Message) -> str:
    """The events of an agent request belong to the feed whose event caused it."""
    if message.type.startswith(REQUEST_PREFIX) and message.source.startswith(ENDPOINT_PREFIX):
        with suppress(msgspec.DecodeError):
            return _read_request(message.body).data.feed
    return message.feed


class _Cause(msgspec.Struct):
    feed: str = ""


class _RequestEvent(msgspec.Struct):
    data: _Cause


_read_request = msgspec.json.Decoder(_RequestEvent).decode


def _type_test(selection: Selection) -> Callable[[str], bool]:
    @lru_cache(_REMEMBERED_TYPES)
    def takes(type_: str) -> bool:
        if type_.startswith(OWN_PREFIX) and not selection.takes_own_events:
            return False
        if type_.startswith(REQUEST_PREFIX):  # private replies: no wildcard takes them by the way
            return any(fnmatchcase(type_, pattern) for pattern in selection.request_types)
        if type_ == GAP or not (patterns := selection.event_types):
            return True
        names = (type_, "note.updated") if type_ in _STAND_IN_FOR_UPDATES else (type_,)
        return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)

    return takes


def _parse(body: bytes) -> object:
    try:
        return msgspec.json.decode(body)
    except msgspec.DecodeError:
        return json.loads(body)  # slower, but reads lone surrogates and numbers out of range
