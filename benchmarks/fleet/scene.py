"""Customers, their ThreadPage and their receivers, and a gateway that serves them.

Polls and webhooks use TLS; the broker does not. Each receiver has a port of its own, so no two
customers share a connection. The gateway has its defaults, but for the call budget, which is
lifted. Every figure comes from the receiver, Kafka or the operating system.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from random import Random
from typing import Any

import click
import orjson
import trustme

from benchmarks.bench import Bench, run_gateway
from benchmarks.report import GATEWAY
from benchmarks.upstream import Upstream, serving
from bridge.simulator import Account, Token
from dev import stage
from dev.audit import judge_webhooks
from dev.kafka import HOST
from dev.leash import Leashed
from dev.windows import store_windows

SETTLE_SECONDS = 3  # for the checkpoints of what has been delivered


@dataclass
class Customer:
    """Its account, feed and endpoint all have its name."""

    name: str
    token: Token
    url: str | None  # None: it has no endpoint
    remembered: str | None = None  # an ID in its repeat window that it never published
    reader: str | None = None  # its token
    audited: int = 0  # events

    @property
    def account(self) -> Account:
        return self.token.account

    @property
    def is_polled(self) -> bool:
        return self.token.subscriptions[0].waiting

    @property
    def unaudited(self) -> int:
        return self.token.subscriptions[0].heard - self.audited


@dataclass
class Fleet:
    bench: Bench
    upstream: Upstream
    receiver: stage.Receiver
    authority: str  # the path of its certificate
    ports: list[int]  # the receiver's, that no customer has yet
    settings: dict[str, Any]  # the gateway's, less what the customers add
    customers: list[Customer] = field(default_factory=list)
    senders: Sequence[Leashed] = ()

    def add(self, group: str, count: int, *, endpoints: bool = True) -> list[Customer]:
        added = []
        for name in (f"{group}-{number}" for number in range(count)):
            token = self.upstream.add_account(name).add_token()
            token.subscribe()
            url = f"https://{HOST}:{self.ports.pop()}/{name}" if endpoints else None
            added.append(Customer(name, token, url))
        self.customers += added
        return added

    def _account_of(self, customer: Customer) -> dict[str, Any]:
        return {
            "api_url": self.upstream.secure_api_url,
            "token": customer.token.secret,
            "limits": stage.UNLIMITED,
            "feeds": {customer.name: {"subscription_id": customer.token.subscriptions[0].id}},
        }

    def configuration(self, customers: Sequence[Customer]) -> dict[str, Any]:
        return self.settings | {
            "accounts": {each.name: self._account_of(each) for each in customers},
            "endpoints": {
                each.name: self.receiver.endpoint(
                    each.name, url=each.url, feeds=[each.name], start="earliest"
                )
                for each in customers
                if each.url
            },
            "readers": {
                each.name: {"token": each.reader, "feeds": [each.name]}
                for each in customers
                if each.reader
            },
        }

    @contextmanager
    def gateway(
        self, system: str = GATEWAY, customers: Sequence[Customer] = ()
    ) -> Iterator[stage.Gateway]:
        """Once it polls for all customers, or for these."""
        customers = customers or self.customers
        settings, folder = self.configuration(customers), self.bench.folder
        with run_gateway(system, folder, settings, SSL_CERT_FILE=self.authority) as gateway:
            self.senders = [gateway]
            self.until_polled(customers)
            yield gateway

    def fill_windows(self, customers: Sequence[Customer], ids: int) -> None:
        """For a gateway that has run and is stopped."""
        accounts = {each.name: each.name for each in customers}
        remembered = store_windows(self.bench.bootstrap, self.settings["name"], accounts, ids)
        for each in customers:
            each.remembered = remembered

    def repeat_remembered(self, customers: Iterable[Customer]) -> None:
        """If one of these is delivered, the next audit fails."""

        def repeat() -> None:
            for each in customers:
                event = {"id": each.remembered, "type": "note.updated"}
                each.account.emit_raw(orjson.dumps(event))

        self.upstream.call(repeat)

    def emit(self, customers: Iterable[Customer], count: int, size: int = 0) -> None:
        """So many events for each, all at once. `size` adds bytes to each event."""

        def emit() -> None:
            self.upstream.padding += size
            for each in customers:
                each.account.emit(count)
            self.upstream.padding -= size

        self.upstream.call(emit)

    def traffic(self, customers: Sequence[Customer], rate: int, seconds: float) -> dict[str, float]:
        """Events for customers taken at random. Gives the time of each announcement, by ID."""
        accounts = [each.account for each in customers]
        chosen = Random(rate).choices(accounts, k=max(2, round(rate * seconds)))
        return self.upstream.announce(chosen, rate)

    def greet(self, customers: Sequence[Customer]) -> None:
        """One event for each, so that every endpoint runs and has its connection."""
        self.upstream.announce([each.account for each in customers], rate=500)
        self.audit()

    def until_polled(self, customers: Sequence[Customer]) -> None:
        unseen = list(customers)

        def all_seen() -> bool:
            self._check_senders()
            unseen[:] = (each for each in unseen if not each.is_polled)
            return not unseen

        stage.until(all_seen, every=0.1)

    def until_delivered(self) -> None:
        owed = sum(each.unaudited for each in self._receiving())

        def is_delivered() -> bool:
            self._check_senders()
            return self.receiver.count().events >= owed

        stage.until(is_delivered, every=0.1)

    def audit(
        self, announced: Mapping[str, float] | None = None, *, repeats: bool = False
    ) -> list[float]:
        """Each endpoint must get its own events since the last audit, in order, and no others.

        Only with `repeats` may one come twice.
        Gives the delays of the `announced` events, in milliseconds.
        """
        self.until_delivered()
        arrivals, times = self.receiver.all_arrivals(), announced or {}
        self.receiver.forget()
        for each in self._receiving():
            sent = each.token.subscriptions[0].ledger[each.audited :]
            verdict = judge_webhooks(sent, arrivals[each.name])
            if not verdict.sound or (verdict.redelivered and not repeats):
                raise click.ClickException(f"the audit of {each.name} failed: {verdict}")
            each.audited += len(sent)
        arrived = (arrival for each in arrivals.values() for arrival in each)
        return [1_000 * (each.time - times[each.id]) for each in arrived if each.id in times]

    def _receiving(self) -> Iterator[Customer]:
        return (each for each in self.customers if (each.url or "").startswith("https:"))

    def _check_senders(self) -> None:
        if any(sender.status() is not None for sender in self.senders):
            logs = "".join(log.read_text()[-2_000:] for log in self.bench.folder.glob("*.log"))
            raise click.ClickException(f"a sender has ended:\n{logs}")


@contextmanager
def open_fleet(bench: Bench, endpoints: int) -> Iterator[Fleet]:
    """With room for so many endpoints."""
    folder, authority = bench.new_folder(), trustme.CA()
    trusted, certificate = str(folder / "authority.pem"), folder / "server.pem"
    authority.cert_pem.write_to_path(trusted)
    authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(certificate)
    options = f"--certificate={certificate}", f"--tls-ports={endpoints}"
    with serving(certificate) as upstream, stage.receiver(folder, *options) as receiver:
        ports = orjson.loads(stage.fetch(f"{receiver.url}/ports"))
        settings = bench.new_settings(admin_token=stage.ADMIN_TOKEN)
        yield Fleet(bench, upstream, receiver, trusted, ports, settings)
