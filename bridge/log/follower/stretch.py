"""A stretch of one partition, decoded once for everyone who reads it."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence, Set
from contextlib import suppress
from functools import partial
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

import msgspec

from bridge.events import ENDPOINT_PREFIX, FOLLOWS_HEADER, REQUEST_PREFIX, Message, to_message
from bridge.log.content.records import message_of
from bridge.store.seam import Chunk, Entry, Partition
from bridge.topics import OwnTopics

Logged = tuple[int, Message]  # with its offset
Decode = Callable[[Sequence[Entry]], list[Logged]]

MESSAGE_BYTES = 600  # of the objects around a body

_USUAL_HEADERS = ("ce_type", "ce_source", "ce_account", "ce_sequence", "ce_subject")

offset_of = itemgetter(0)


class Anchor(NamedTuple):
    """A record by which a reader recognises its place: is this still the same topic?"""

    offset: int
    key: bytes  # or only its end
    time: float = 0.0  # 0 if it was stored by format 1


class Predecessor(NamedTuple):
    """A feed changed partition. What it wrote to the old one, up to `end`, comes first."""

    offset: int  # of its first event in the new partition
    time: float
    partition: Partition
    end: int


class Stretch:
    """All events from the offset `start` up to `end`."""

    __slots__ = ("_by_feed", "_keys", "_last", "end", "events", "predecessors", "size", "start")

    def __init__(self, start: int, chunk: Chunk, decode: Decode) -> None:
        entries = list(chunk.entries)
        self.start, self.end = start, chunk.position
        self.events = decode(entries)
        self.size = sum([len(each.value or b"") for each in entries]) + MESSAGE_BYTES * len(entries)
        self.predecessors = [
            predecessor
            for each in entries
            if each.headers
            and each.headers[-1][0] == FOLLOWS_HEADER
            and (predecessor := _predecessor(each))
        ]
        self._keys = {each.offset: each.key for each in entries}  # of others' records too
        self._last = last_anchor(entries)
        self._by_feed: dict[str, list[Logged]] | None = None

    def extend(self, following: "Stretch") -> None:
        self.end = following.end
        self.events += following.events
        self.size += following.size
        self.predecessors += following.predecessors
        self._keys |= following._keys
        self._last = following._last or self._last
        if self._by_feed is not None:
            _group(following.events, self._by_feed)

    def by_feed(self) -> dict[str, list[Logged]]:
        if self._by_feed is None:
            self._by_feed = _group(self.events, defaultdict(list))
        return self._by_feed

    def between(self, start: int, end: int, feeds: Set[str] | None) -> Sequence[Logged]:
        """The events of these feeds, or with None of all."""
        if feeds is None:
            events = self.events
        else:
            by_feed = self.by_feed()
            found = [by_feed[feed] for feed in by_feed.keys() & feeds]
            events = found[0] if len(found) == 1 else sorted(chain(*found), key=offset_of)
        return events[
            bisect_left(events, start, key=offset_of) : bisect_left(events, end, key=offset_of)
        ]

    def key_at(self, offset: int) -> bytes | None:
        return self._keys.get(offset)

    def has_record_between(self, start: int, end: int) -> bool:
        return any(offset in self._keys for offset in range(start, min(end, self.end)))

    def anchor_at(self, offset: int, message: Message) -> Anchor:
        return Anchor(offset, self._keys[offset], message.time)

    def last_anchor(self) -> Anchor | None:
        return self._last


def last_anchor(entries: Sequence[Entry]) -> Anchor | None:
    return Anchor(entries[-1].offset, entries[-1].key, entries[-1].time) if entries else None


def decoder_of(topic: str, own: OwnTopics) -> Callable[[Entry], Message | None]:
    return message_of if topic == own.content else _decode_event


def chunk_decoder_of(topic: str, own: OwnTopics) -> Decode:
    return partial(_decode_each, message_of) if topic == own.content else _decode_events


def _decode_event(entry: Entry) -> Message | None:
    return to_message(entry.key, entry.value, entry.headers, entry.time)


def _decode_each(
    decode: Callable[[Entry], Message | None], entries: Sequence[Entry]
) -> list[Logged]:
    return [(each.offset, message) for each in entries if (message := decode(each))]


def _decode_events(entries: Sequence[Entry]) -> list[Logged]:
    """Most records differ from the one before only in their ID, sequence and subject."""
    events: list[Logged] = []
    like: Message | None = None
    shared: object = None
    for entry in entries:
        try:
            _, _, type_, source, (fifth, sequence), _, account, (last, subject) = entry.headers
            its = type_, source, account, fifth, last
            if like and its == shared and entry.value and subject and sequence.isdigit():
                message = Message(
                    entry.key.decode(),
                    like.type,
                    like.source,
                    subject.decode(),
                    sequence.decode(),
                    entry.time,
                    entry.value,
                    None,
                    like.account,
                )
                events.append((entry.offset, message))
                continue
            is_usual = (type_[0], source[0], account[0], fifth, last) == _USUAL_HEADERS
            shared = its if is_usual else None
        except ValueError:  # other headers, or no UTF-8
            shared = None
        if like := _decode_event(entry):
            events.append((entry.offset, like))
    return events


def origin_of(message: Message) -> str:
    """Its feed. The events of an agent request belong to the feed whose event caused it."""
    if message.source.startswith(ENDPOINT_PREFIX) and message.type.startswith(REQUEST_PREFIX):
        with suppress(msgspec.DecodeError):
            return _read_request(message.body).data.feed
    return message.feed


class _Cause(msgspec.Struct):
    feed: str = ""


class _RequestEvent(msgspec.Struct):
    data: _Cause


_read_request = msgspec.json.Decoder(_RequestEvent).decode


def _group(events: Sequence[Logged], by_feed: dict[str, list[Logged]]) -> dict[str, list[Logged]]:
    source, group = "", list[Logged]()
    for event in events:
        message = event[1]
        if message.source != source:  # the events of one page follow each other
            group = by_feed[origin_of(message)]
            source = "" if message.source.startswith(ENDPOINT_PREFIX) else message.source
        group.append(event)
    return by_feed


def _predecessor(entry: Entry) -> Predecessor | None:
    try:
        topic, number, end = entry.headers[-1][1].decode().split(":")
        return Predecessor(entry.offset, entry.time, Partition(topic, int(number)), int(end))
    except ValueError:
        return None
