"""Whether an endpoint or a reader can ever receive what it asks for, given the feeds."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from fnmatch import filter as matching
from functools import cached_property
from typing import Any

import jmespath

from bridge.config.accounts import NOTE_TYPES, Feed
from bridge.config.endpoints import EndpointSettings
from bridge.config.errors import shown
from bridge.config.section import Fault
from bridge.config.selection import Selection, expression_nodes
from bridge.events import (
    CONTENT_PREFIX,
    GAP,
    NOTE_SNAPSHOT,
    OWN_PREFIX,
    REQUEST_PREFIX,
    SNAPSHOT_COMPLETED,
    SNAPSHOT_STARTED,
)

_OWN_TYPES = (GAP, SNAPSHOT_STARTED, NOTE_SNAPSHOT, SNAPSHOT_COMPLETED, "bridge.test")
# These go only to a pattern that starts with their prefix.
_PRIVATE_TYPES = {
    REQUEST_PREFIX: ("updated", "responded", "ended"),
    CONTENT_PREFIX: ("updated", "removed"),
}
_SUBJECTS = ("note", "thread")
_EVENT_FIELDS = ("id", "type", "data")
# In these nodes of a JMESPath expression, only the first child is applied to the event itself.
_CHAINS = ("subexpression", "index_expression", "pipe", "flatten")


class FeedSet:
    """The feeds that a file's endpoints and readers choose from."""

    def __init__(self, feeds: Mapping[str, Feed], *, complete: bool = True) -> None:
        """Not `complete` where customers may bring further feeds."""
        self._feeds = feeds
        self._complete = complete

    def faults(self, selection: Selection) -> Iterator[Fault]:
        unknown = [n for n, feed in enumerate(selection.feeds or ()) if feed not in self._feeds]
        if unknown and self._complete:
            for index in unknown:
                name = (selection.feeds or ())[index]
                nearest = get_close_matches(name, self._feeds, n=1, cutoff=0)
                fix = f"did you mean {nearest[0]}?" if nearest else "add the feed, or remove it"
                yield ("feeds", index), f"is not a configured feed; {fix}"
        elif selection.content_types and not unknown:
            yield from self._content_faults(selection)

    def cautions(
        self, endpoints: Mapping[str, EndpointSettings], readers: Mapping[str, Selection]
    ) -> Iterator[str]:
        for name, endpoint in endpoints.items():
            yield from endpoint.cautions(name)
        yield from self.mismatches(endpoints, readers)

    def mismatches(
        self, endpoints: Mapping[str, Selection], readers: Mapping[str, Selection]
    ) -> Iterator[str]:
        """The cautions that mean that someone will not get what they asked for."""
        for feed in self._feeds.values():
            yield from _misspelt_types(feed)
        for name, endpoint in endpoints.items():
            yield from self._never_matched(f"endpoint {name}", endpoint)
        for name, reader in readers.items():
            yield from self._never_matched(f"reader {name}", reader)

    def _never_matched(self, who: str, selection: Selection) -> Iterator[str]:
        chosen = selection.feeds
        for feed in chosen or ():
            if feed not in self._feeds:
                yield f"{who} gets feed {shown(feed, ':')} only while a customer's file has it"
        if chosen is None:
            types = self._all_types if self._complete else None
        else:
            known = all(feed in self._feeds for feed in chosen)
            types = _subscribed(self._feeds[feed] for feed in chosen) if known else None
        for pattern in selection.event_types or ():
            if fix := _why_nothing_matches(pattern, types):
                yield f"{who} will never receive {shown(pattern, '*')}: {fix}"
        if selection.filter:
            for mistake in _filter_mistakes(selection.filter, bool(selection.content_types)):
                yield f"the filter of {who} {mistake}"

    def _content_faults(self, selection: Selection) -> Iterator[Fault]:
        chosen = set(selection.feeds or ())
        mirrors = self._mirrors
        if chosen:
            accounts = {self._feeds[name].account for name in chosen}
            used = [own for each in sorted(accounts) if chosen & (own := mirrors.get(each, set()))]
            for own in used:
                if not own <= chosen:
                    names = ", ".join(sorted(own))
                    yield ("feeds",), f"list all of {names} or none: they share one mirror"
        if not (used if chosen else mirrors or not self._complete):
            yield (
                ("event_types",),
                "asks for the notes' contents, which none of its feeds reads; "
                "set mirror_notes: true on one of them",
            )

    @cached_property
    def _mirrors(self) -> Mapping[str, set[str]]:
        by_account: dict[str, set[str]] = defaultdict(set)
        for feed in self._feeds.values():
            if feed.mirror_notes:
                by_account[feed.account].add(feed.name)
        return dict(by_account)

    @cached_property
    def _all_types(self) -> Collection[str] | None:
        return _subscribed(self._feeds.values())


def _misspelt_types(feed: Feed) -> Iterator[str]:
    """ThreadPage has more types than are known here, so only a near miss is worth a warning."""
    for type_ in feed.event_types:
        if type_.startswith(OWN_PREFIX):
            yield f"feed {feed.name} subscribes to {type_}, which only endpoints can ask for"
        elif nearest := _near_miss(type_):
            yield f"feed {feed.name} subscribes to {shown(type_)}; did you mean {nearest}?"


def _near_miss(type_: str) -> str | None:
    if type_ in NOTE_TYPES:
        return None
    return next(iter(get_close_matches(type_.lower(), NOTE_TYPES, n=1, cutoff=0.88)), None)


def _subscribed(feeds: Iterable[Feed]) -> Collection[str] | None:
    """None if it is not known: a subscription that was made elsewhere has types of its own."""
    types: set[str] = set()
    for feed in feeds:
        if feed.subscription_id:
            return None
        types.update(feed.event_types)
    return types


def _why_nothing_matches(pattern: str, subscribed: Collection[str] | None) -> str | None:
    for prefix, endings in _PRIVATE_TYPES.items():
        if pattern.startswith(prefix):
            types = [prefix + ending for ending in endings]
            return None if matching(types, pattern) else f"the types are {', '.join(types)}"
    if matching([*_OWN_TYPES, *(subscribed or ())], pattern):
        return None
    if pattern.startswith(OWN_PREFIX):
        own = [*_OWN_TYPES, *(f"{prefix}*" for prefix in _PRIVATE_TYPES)]
        return f"the gateway's own types are {', '.join(own)}"
    if nearest := _near_miss(pattern):
        return f"did you mean {nearest}?"
    if subscribed is None:
        return None
    return "none of its feeds subscribes to that; add it to a feed's event_types"


def _filter_mistakes(text: str, takes_content: bool) -> Iterator[str]:
    expression: Any = jmespath.compile(text).parsed
    known = {*_SUBJECTS, "notes", "threads", *(["note_id"] if takes_content else [])}
    if expression["type"] == "literal":
        yield "is one fixed value, the same for every event; remove the quotes around the whole"
    if any(field not in _EVENT_FIELDS for field in _top_fields(expression)):
        yield (
            "reads a field that events are not known to have. A path starts with id, type or data. "
            "Write text in single quotes, as in data.thread.id == 'abc': in double quotes, it "
            "names a field"
        )
    for node in expression_nodes(expression):
        match (
            node["type"],
            [(c["type"], c.get("value")) for c in node["children"] if type(c) is dict],
        ):
            case "subexpression", [("field", "data"), ("field", str(name)), *_]:
                # ThreadPage's events may have further fields, so only a near miss is reported.
                nearest = get_close_matches(name.lower(), _SUBJECTS, n=1, cutoff=0.7)
                if nearest and name not in known:
                    yield f"reads data.{shown(name)}; did you mean data.{nearest[0]}.id?"
            case "comparator", [("field", "type"), ("literal", str(type_))]:
                if meant := _near_miss(type_):
                    yield f"compares type with {shown(type_)}; did you mean {meant}?"


def _top_fields(node: Any) -> Iterator[str]:
    """The fields that an expression reads from the event itself."""
    if not isinstance(node, dict) or node["type"] == "expref":
        return
    if node["type"] == "field":
        yield node["value"]
    chained = node["type"] in _CHAINS or node["type"].endswith("projection")
    for child in node["children"][: 1 if chained else None]:
        yield from _top_fields(child)
