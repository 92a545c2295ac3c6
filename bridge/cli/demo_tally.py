"""The demo's last words. Both counts are held against the simulator's ledger, not the gateway's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from bridge.cli.demo_receiver import Receiver


class Events(NamedTuple):
    sent: int
    received: int
    lost: int
    doubled: int


class Webhooks(NamedTuple):
    delivered: int
    retried: int
    lost: int
    badly_signed: int


class Tally(NamedTuple):
    events: Events
    webhooks: Webhooks

    @classmethod
    def of(cls, ledger: Collection[str], received: Counter[str], receiver: Receiver) -> Tally:
        sent, total, accepted = set(ledger), received.total(), receiver.accepted
        retried = accepted & receiver.refused
        return cls(
            Events(len(ledger), total, len(sent - received.keys()), total - len(received)),
            Webhooks(len(accepted), len(retried), len(sent - accepted), receiver.badly_signed),
        )

    @property
    def clean(self) -> bool:
        events, webhooks = self
        return not (events.lost or events.doubled or webhooks.lost or webhooks.badly_signed)

    def __str__(self) -> str:
        return f"webhooks {_listed(self.webhooks)}\n{_listed(self.events)}"


def _listed(counts: Events | Webhooks) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {n}" for name, n in counts._asdict().items())
