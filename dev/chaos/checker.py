"""Compares Kafka and the receiver's log with the simulator's ledgers. It asks no replica."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from dev.audit import Verdict, committed, judge, judge_webhooks
from dev.chaos.cast import BUSY, ENDPOINTS, EVENTS_TOPIC, EXPIRING, FEEDS, LETTERS_TOPIC, Endpoint
from dev.chaos.faults import EXPIRY
from dev.chaos.scene import Scene
from dev.receiver import Arrival


class Published(NamedTuple):
    id: str
    sequence: int
    is_gap: bool = False
    time: float = 0.0


@dataclass
class Findings:
    events: int = 0
    kafka: Counter[str] = field(default_factory=Counter)  # each count is damage
    expiring: Counter[str] = field(default_factory=Counter)  # likewise
    gaps: int = 0
    excused: int = 0
    longest_silence: float = 0.0
    webhooks: dict[str, Counter[str]] = field(default_factory=dict)
    stalled: list[str] = field(default_factory=list)
    mishaps: list[str] = field(default_factory=list)

    @property
    def sound(self) -> bool:
        harm = ("lost", "out_of_order", "unexpected")
        return not (
            self.kafka.total()
            or self.expiring.total()
            or any(counts[what] for counts in self.webhooks.values() for what in harm)
            or self.stalled
            or self.mishaps
        )

    def __str__(self) -> str:
        return "\n".join(
            [
                f"Events: {self.events:,} on {len(FEEDS)} feeds",
                f"Kafka: {_listed(self.kafka)}",
                f"Kafka, the feed with 410s: {_listed(self.expiring)}; "
                f"{self.gaps} gaps cover {self.excused:,} events",
                *(f"Webhooks, {name}: {_listed(each)}" for name, each in self.webhooks.items()),
                f"Longest silence of a feed: {self.longest_silence:.0f} s",
                f"Stalled: {', '.join(self.stalled) or 'nothing'}",
                *self.mishaps,
            ]
        )


def examine(scene: Scene) -> Findings:
    findings = Findings(mishaps=[each for replica in scene.replicas for each in replica.mishaps])
    log, ledgers = _read_log(scene.cluster.bootstrap), {}
    for feed, (subscription, *others) in scene.subscriptions().items():
        if others:
            findings.mishaps.append(f"{feed.name} was subscribed {1 + len(others)} times")
        sent = ledgers[feed.name] = scene.simulator.ledger(subscription)
        records = log[feed.name]
        if feed == EXPIRING:
            counts = findings.expiring
            verdict, findings.excused = judge_with_gaps(sent, records)
            findings.gaps = sum(record.is_gap for record in records)
            counts["needless gaps"] = max(0, findings.gaps - scene.faults[EXPIRY.name])
        else:
            counts = findings.kafka
            verdict = judge(sent, (record.id for record in records))
        counts.update(asdict(verdict), sequence_breaks=sequence_breaks(records))
        findings.events += len(sent)
        if feed in BUSY:
            silences = (later.time - earlier.time for earlier, later in pairwise(records))
            findings.longest_silence = max([findings.longest_silence, *silences])
        if sent and all(record.id != sent[-1] for record in reversed(records)):
            findings.stalled.append(feed.name)

    letters = {_text(letter.key()) for letter in committed(scene.cluster.bootstrap, LETTERS_TOPIC)}
    received = scene.receiver.all_arrivals()
    for endpoint in ENDPOINTS:
        counts = findings.webhooks.setdefault(endpoint.group, Counter())
        counts.update(endpoints=1)
        arrivals = received[endpoint.name]
        counts.update(unexpected=strays(endpoint, arrivals))
        delivered = {arrival.id for arrival in arrivals if 200 <= arrival.status < 300}
        for name in endpoint.feeds:
            missing = set(ledgers[name]) - delivered
            dead = {id_ for id_ in missing if f"endpoint/{endpoint.name}/{name}/{id_}" in letters}
            due = [id_ for id_ in ledgers[name] if id_ not in dead]
            counts.update(events=len(ledgers[name]), dead_letters=len(dead))
            counts.update(asdict(judge_webhooks(due, _in_lanes(endpoint, name, arrivals))))
            if (missing - dead).intersection(record.id for record in log[name]):
                findings.stalled.append(f"{endpoint.name} on {name}")
    return findings


def judge_with_gaps(sent: Sequence[str], records: Sequence[Published]) -> tuple[Verdict, int]:
    """Also gives the number of events excused: those that the feed skipped right at a gap.

    One of them may still come later, as a repeat, but only once.
    """
    place = {event_id: number for number, event_id in enumerate(sent)}
    excused: set[str] = set()
    due, after_gap = 0, False
    for record in records:
        if record.is_gap:
            after_gap = True
        elif (number := place.get(record.id, -1)) >= due:
            if after_gap:
                excused.update(sent[due:number])
            due, after_gap = number + 1, False
    received = [record.id for record in records if not record.is_gap]
    verdict = judge(
        [id_ for id_ in sent if id_ not in excused], (id_ for id_ in received if id_ not in excused)
    )
    return replace(verdict, doubled=len(received) - len(set(received))), len(excused)


def sequence_breaks(records: Iterable[Published]) -> int:
    """The places where `ce_sequence` does anything but count up from 1."""
    numbers = [0, *(record.sequence for record in records)]
    return sum(later != earlier + 1 for earlier, later in pairwise(numbers))


def strays(endpoint: Endpoint, arrivals: Iterable[Arrival]) -> int:
    """The requests with an event of a feed that is not the endpoint's, however they ended."""
    own = {f"/feeds/{feed}" for feed in endpoint.feeds}
    return sum(arrival.source not in own for arrival in arrivals)


def _read_log(bootstrap: str) -> dict[str, list[Published]]:
    log = defaultdict(list)
    for message in committed(bootstrap, EVENTS_TOPIC):
        headers = dict(message.headers() or ())
        log[_text(headers["ce_source"]).removeprefix("/feeds/")].append(
            Published(
                id=_text(message.key()),
                sequence=int(_text(headers["ce_sequence"])),
                is_gap=headers["ce_type"] == b"bridge.gap",
                time=message.timestamp()[1] / 1000,
            )
        )
    return log


def _in_lanes(endpoint: Endpoint, feed: str, arrivals: Iterable[Arrival]) -> Iterable[Arrival]:
    """One feed's arrivals, where those that must keep their order share a subject."""
    for arrival in arrivals:
        if arrival.source == f"/feeds/{feed}":
            lane = {"subject": arrival.subject, "feed": feed, "none": ""}[endpoint.ordering]
            yield arrival._replace(subject=lane)


def _text(value: object) -> str:
    assert isinstance(value, bytes)
    return value.decode()


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {what.replace('_', ' ')}" for what, count in counts.items())
